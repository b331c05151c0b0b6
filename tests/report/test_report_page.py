"""The report as a reader meets it, in headless Chromium."""

import re
import shutil
from pathlib import Path

import pytest
import tomlkit

import aacsel
from aacsel.data.captions import write_predictions, write_references
from aacsel.report.page.render import clips_link
from aacsel.workflows.write_report import write_report
from plugin_support import install as install
from report_samples import CLIPS, MARKUP, MODELS, write_project
from support import require

pytestmark = pytest.mark.slow
QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)
ROWS = "#clip-table tbody tr"
MENUS = ("split", "system", "filter", "order", "where")
A4_PIXELS = 718  # 210 mm, less two margins of 10 mm.
LONG = "cnn14_bart_" + "pretrained_on_wavcaps_" * 6
# By clip: its reference, and what the model `guesser` says. The others repeat the reference.
SCENES = {
    "wrong.wav": ("a door creaks", "a dog barks"),
    "dog_park-07.wav": ("leaves rustle", "a door creaks"),
    "one.wav": ("A dog barks.", "a door creaks"),
    "two.wav": ("Two dogs growl as a man's bus passes", "a door creaks"),
    "bird.wav": ("a bird sings or calls", "a door creaks"),
    "rails.wav": ("a train passes a drain", "a door creaks"),
    "wet.wav": ("rain falls on the children", "a door creaks"),
    "radio.wav": ("men are communicating in a café", "a door creaks"),
    "pet.wav": ("his cat purrs and barking follows", "a door creaks"),
    "steam.wav": ("a hiss and a cry", "狗在叫 and a"),
}
OFFICIAL = """
import numpy as np
from aacsel.api import MeanMetric, MetricComponent, Statistics, hookimpl

class StandIn:
    version = "1"
    def __init__(self, references):
        pass
    def statistics(self, captions, needed):
        rows = [[c.text.endswith("and a"), len(c.text) / 99, len(c.tokens) / 20] for c in captions]
        return Statistics(np.array(rows, float))
    def aggregate(self, totals, clips):
        return dict(zip(("fer", "spice", "meteor"), totals.T / clips))

@hookimpl
def aacsel_metrics():
    scores = ("fer", "spice", "meteor")
    target = "stand_in:StandIn"
    return [MetricComponent("stand-in", "No Java.", target, scores=scores, tier="official")]
"""
DETAILS = """
import numpy as np
from aacsel.api import MeanMetric, MetricComponent, Statistics, hookimpl

class Words:
    version = "1"
    def __init__(self, references):
        self.truth = [own[0] for own in references]
    def statistics(self, captions, needed):
        def ends(ours, theirs):
            pairs = zip(ours, theirs)
            return [[] if a.text == b.text else [" ".join(a.tokens[-2:])] for a, b in pairs]
        phrases = {"invented": ends(captions, self.truth), "missed": ends(self.truth, captions)}
        reasons = ["<i>short</i>" if len(one.tokens) < 4 else None for one in captions]
        return Statistics(np.ones((len(captions), 1)), reasons, phrases)
    def aggregate(self, totals, clips):
        return {"words": totals.T[0] / clips}

@hookimpl
def aacsel_metrics():
    return [MetricComponent("words", "The last two.", "words:Words")]
"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require(program, "Chromium is not installed. See .ci/chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield running
        running.close()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    config = write_project(folder, ensembles={"<u>pair</u>": {"strategy": "top-k", "k": 3}})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AACSEL_HOME", str(folder / "home"))
        write_report(output=folder / "alone" / "report.html", config=config, title=MARKUP)
    return folder


def write_scenes(folder, names):
    write_references(folder / "refs.csv", {clip: [text] for clip, (text, _) in SCENES.items()})
    for place, name in enumerate(names):
        said = {clip: texts[name == "guesser"] for clip, texts in SCENES.items()}
        write_predictions(folder / f"{place}.json", said)
    return {name: folder / f"{place}.json" for place, name in enumerate(names)}


def long_names(folder):
    """Also: tied systems, an ensemble that fails, and a model that has no test captions."""
    files = write_scenes(folder, [f"{LONG}1", f"{LONG}2", "guesser"])
    models = {name: {"predictions": {"validation": file.name}} for name, file in files.items()}
    models["guesser"]["predictions"]["test"] = files["guesser"].name
    ensembles = {
        f"top_{LONG}": {"strategy": "top-k", "k": 1},
        "top-two": {"strategy": "top-k", "k": 2, "by": "cider_d"},
        "nobody": {"strategy": "exclude-lowest", "n": 3},
    }
    project = {"data": {"validation": "refs.csv"}, "models": models, "ensembles": ensembles}
    (folder / "ensembles.toml").write_text(tomlkit.dumps(project))
    write_report(config=folder / "ensembles.toml", title=LONG, search=False)


def official_scores(folder):
    files = write_scenes(folder, ["echo", "guesser"])
    write_report(files, folder / "refs.csv", scorer="official", search=False)


def broken_captions(folder):
    files = write_scenes(folder, ["echo", "guesser"])
    said = {clip: text for clip, (text, _) in SCENES.items()}
    write_predictions(files["echo"], said | {"wet.wav": "a sneeze followed by a sneeze"})
    write_report(files, folder / "refs.csv", metrics="cider_d,fer,broken", search=False)


def plugin_details(folder):
    files = write_scenes(folder, ["echo", "guesser"])
    references = {clip: [text, "Wind, and a puppy."] for clip, (text, _) in SCENES.items()}
    write_references(folder / "refs.csv", references)
    write_report(files, folder / "refs.csv", metrics="cider_d,words", search=False)


def no_references(folder):
    files = write_scenes(folder, ["echo", "guesser"])
    models = {name: {"predictions": {"test": file.name}} for name, file in files.items()}
    (folder / "ensembles.toml").write_text(tomlkit.dumps({"models": models}))
    write_report(config=folder / "ensembles.toml")


@pytest.fixture(scope="module")
def reports(tmp_path_factory, project):
    """The path of the page that a function writes, which runs once."""
    written = {None: project / "alone" / "report.html"}

    def report(write):
        if write not in written:
            folder = tmp_path_factory.mktemp(write.__name__)
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("AACSEL_HOME", str(folder / "home"))
                patch.chdir(folder)
                write(folder)
            written[write] = folder / "report.html"
        return written[write]

    return report


@pytest.fixture
def page(request, browser, reports):
    """Fails the test if the page asks for anything, or logs an error."""
    write = getattr(request, "param", None)
    if write is official_scores:
        request.getfixturevalue("install")("stand_in", OFFICIAL)
    if write is plugin_details:
        request.getfixturevalue("install")("words", DETAILS)
    address, complaints = reports(write).as_uri(), []
    tab = browser.new_page()
    tab.set_default_timeout(20_000)
    tab.on("request", lambda request: complaints.append(request.url))
    tab.on("pageerror", lambda error: complaints.append(str(error)))
    tab.on("console", lambda message: complaints.append(message.text))
    tab.goto(address)
    yield tab
    tab.close()
    assert {text for text in complaints if not text.startswith("data:")} == {address}


def on_pages(*writers):
    return pytest.mark.parametrize("page", writers, indirect=True)


def listed(page):
    return [name.strip() for name in page.locator(f"{ROWS} th").all_text_contents()]


def view(page):
    controls = [page.input_value(f"#{name}") for name in (*MENUS, "search")]
    return controls, page.is_checked("#expand"), page.text_content("#clip-table")


def follow(page, action):
    """Do what changes the address, and wait until the page has taken that in."""
    page.evaluate("void (window.seen = new Promise(done => addEventListener('hashchange', done)))")
    action()
    page.evaluate("window.seen.then(() => true)")


def test_markup_in_names_and_captions_stays_text(page):
    page.check("#expand")
    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.locator("main :is(img, u, script), .name *, .references li *").count() == 0
    assert f"<i>{MARKUP}" in page.locator(ROWS).nth(1).inner_text()
    assert MARKUP.replace("zebra", "walrus") in page.locator(ROWS).nth(2).inner_text()
    assert set(MODELS) < set(page.locator("#test-board .name").all_inner_texts())
    assert set(MODELS) < set(page.locator("#agreement-plot text").all_text_contents())


def test_the_leaderboard_has_the_scores_that_score_gives_with_estimates_marked(page, project):
    files = {name: project / f"{number}-test.json" for number, name in enumerate(MODELS)}
    for system in aacsel.score(files, project / "test.csv", scorer="builtin").systems:
        row = page.locator("#test-board tbody tr").filter(
            has=page.get_by_text(system.name, exact=True)
        )
        cells = row.locator("td").all_inner_texts()
        low, high = system.intervals["spider_fl"]
        assert cells[:2] == [f"≈{system.scores['spider_fl']:.3f}", f"≈[{low:.3f}, {high:.3f}]"]
        assert f"{system.scores['cider_d']:.3f}" in cells
    assert page.locator("#test-board .tag.in-sample").count() == 0
    assert page.locator("#validation-board .tag.in-sample").count() == 3


def test_clips_are_searched_filtered_ordered_and_paged(page):
    assert page.locator(ROWS).count() == 20
    page.click("#next")
    assert page.locator(ROWS).count() == CLIPS - 20
    page.fill("#search", "WALRUS <img")
    assert page.inner_text("#count") == f"1 of {CLIPS} test clips: 1 in models' captions"
    assert page.locator("mark", has_text="walrus").first.is_visible()
    page.fill("#search", '"zebra (a" \\')
    assert page.locator(ROWS).count() == 0
    page.fill("#search", "")
    page.select_option("#system", "tuned")
    page.select_option("#filter", "Chosen caption flagged")
    assert page.locator(".chosen .flag").all_inner_texts() == ["≈unfinished ending"] * (CLIPS // 5)
    page.select_option("#filter", "All clips")
    page.select_option("#order", "Lowest score")
    facts = page.locator(".chosen + .range").all_inner_texts()
    scores = [float(text.split("≈")[1].split()[0]) for text in facts]
    assert scores == sorted(scores) != sorted(scores, reverse=True)
    page.select_option("#split", "validation")
    assert page.locator(f"{ROWS} th").first.inner_text().startswith("validation")


@on_pages(long_names)
def test_the_search_finds_whole_words_plurals_alternatives_and_phrases(page):
    page.select_option("#where", "References")
    for search, clips in {
        "dog": "one two",
        "DOGS": "one two",
        "birds": "bird",
        "buses": "two",
        "cries": "steam",
        "child": "wet",
        "leaf": "dog_park-07",
        "man": "two radio",
        "rain": "wet",
        "cat": "pet",
        "his": "pet",
        "as": "two",
        "bark*": "one pet",
        "cafe\u0301": "radio",
        "dog or bird": "one two bird",
        "dog barks OR rain falls or": "one wet",
        "dog and bus": "two",
        "or": "bird",
        "barks dog": "one",
        "“a dog barks”": "one",
        "‘dog growls’": "two",
        '"a dog': "one",
        "man’s bus": "two",
        '"barks dog"': "",
        "dog bird": "",
        "&": "",
    }.items():
        page.fill("#search", search)
        assert listed(page) == [f"{clip}.wav" for clip in clips.split()], search
    page.fill("#search", "dog growls")
    assert page.locator(".references mark").all_inner_texts() == ["dogs", "growl"]


@on_pages(long_names)
def test_references_come_first_and_an_empty_result_gets_help(page):
    page.fill("#search", "dog")
    assert listed(page) == ["one.wav", "two.wav", "dog_park-07.wav", "wrong.wav"]
    assert page.inner_text("#count").endswith(
        ": 2 in references, 1 more in clip names, 1 more in models' captions"
    )
    assert page.locator(ROWS).last.locator("mark").is_visible()
    page.select_option("#where", "Clip names")
    page.fill("#search", "dog_park-07.wav")
    assert listed(page) == ["dog_park-07.wav"] and page.is_hidden("#empty")
    page.fill("#search", "狗")
    assert "whole words" in page.inner_text("#empty")
    page.get_by_role("button", name="Show the 1 that the other choices hide").click()
    assert listed(page) == ["steam.wav"]
    page.fill("#search", "zebra")
    assert page.is_visible("#search-help") and page.is_hidden("#widen")


def test_the_address_and_back_keep_the_controls_and_the_table_together(page):
    first = view(page)
    for menu, choice in zip(
        MENUS, ("validation", "<b>bold</b>", "", "lowest", "models"), strict=True
    ):
        page.select_option(f"#{menu}", choice)
    page.fill("#search", "a* or & 100%")
    page.check("#expand")
    page.click("#next")
    assert page.inner_text("#page") == "Page 2 of 2"
    chosen, address = view(page), page.url
    for by_way_of in (None, "Fluency"):
        if by_way_of:
            follow(page, page.get_by_role("link", name="Fluency").click)
        page.goto("about:blank")
        page.go_back()
        assert view(page) == chosen != first
    page.goto("about:blank")
    page.goto(address)
    assert view(page) == chosen
    assert 0 <= page.locator("#clips").bounding_box()["y"] < 100
    follow(page, lambda: page.goto(address.partition("#")[0] + "#clips?split=x&filter=y&page=-1"))
    assert view(page) == first


def test_a_link_shows_a_set_of_clips(page):
    link = clips_link("validation", [4, 17, 999], system="tuned", label=MARKUP)
    follow(page, lambda: page.goto(page.url + link))
    assert listed(page) == ["validation 4 & co.wav", "validation 17 & co.wav"]
    assert (page.input_value("#system"), page.inner_text("#subset-label")) == ("tuned", MARKUP)
    page.click("#leave-subset")
    assert len(listed(page)) == 20 and page.is_hidden("#subset")


def test_the_chosen_system_stays_when_the_split_changes(page):
    page.select_option("#system", "tuned")
    for split in ("validation", "test"):
        page.select_option("#split", split)
        assert page.input_value("#system") == "tuned"
        assert page.locator(".chosen").first.inner_text().count("and a") == 1


@on_pages(long_names)
def test_a_system_that_lacks_a_split_is_named_and_comes_back(page):
    page.select_option("#system", "top-two")
    page.select_option("#split", "test")
    assert page.inner_text("#absent") == "top-two has no captions of the test clips."
    page.select_option("#split", "validation")
    assert page.input_value("#system") == "top-two" and page.is_hidden("#absent")


def test_each_count_of_faults_leads_to_its_clips(page):
    page.fill("#search", "zebra")
    page.select_option("#split", "validation")
    row = page.locator("#fault-counts tr", has=page.get_by_text("tuned", exact=True))
    assert row.get_by_role("link").all_inner_texts() == [f"≈{CLIPS // 5}"] * 2
    for link in row.get_by_role("link").all():
        follow(page, link.click)
        assert listed(page) == [f"test {clip} & co.wav" for clip in range(0, CLIPS, 5)]
        assert page.locator(".chosen .flag").count() == CLIPS // 5
    link.click()  # The same address again.
    assert 0 <= page.locator("#clips").bounding_box()["y"] < 100
    follow(page, page.locator("#test-board tr", has_text="tuned").get_by_role("link").click)
    assert page.input_value("#filter") == "flagged"


@on_pages(broken_captions)
def test_the_faults_are_those_of_broken_where_that_is_scored(page):
    for table in ("#fault-counts", "#validation-board"):
        page.fill("#search", "zebra")
        row = page.locator(f"{table} tr", has=page.get_by_text("echo", exact=True))
        follow(page, row.get_by_role("link").first.click)
        assert listed(page) == ["wet.wav"]
        assert page.inner_text(".chosen .flag") == "≈repeated event"


@on_pages(long_names)
def test_each_error_by_sound_leads_to_its_clips(page):
    assert page.locator(".of-system:visible .name").inner_text() == page.input_value("#errors-of")
    page.select_option("#errors-of", "guesser")

    def row(sound):
        header = page.get_by_role("rowheader", name=sound, exact=True)
        return page.locator(".of-system:visible tr", has=header)

    assert row("dog").locator("td").all_inner_texts() == [
        *("3", "0", "0%", "3", "1"),
        "creak 3, door 3",
    ]
    dogs = ["one.wav", "two.wav", "pet.wav"]
    for link, clips in zip(
        row("dog").get_by_role("link").all(), [dogs, dogs, ["wrong.wav"], dogs, dogs], strict=True
    ):
        follow(page, link.click)
        assert (listed(page), page.input_value("#system")) == (clips, "guesser")
    assert page.inner_text("#subset-label") == "door in place of dog, by guesser"
    follow(page, page.go_back)
    assert row("door").get_by_role("link").last.inner_text() == "dog 1"
    overview = page.locator("#sound-overview")
    assert overview.locator("thead th").all_inner_texts()[:2] == ["System", "Dog"]
    for system, share in (("guesser", "0%"), (f"{LONG}2", "100%")):
        link = overview.locator("tr", has=page.get_by_text(system, exact=True)).locator("a").first
        follow(page, link.click)
        assert (link.inner_text(), listed(page)) == (share, dogs)
        assert page.input_value("#system") == system


def test_errors_by_sound_are_those_of_score_on_the_test_clips(page, project):
    scored = aacsel.score(
        project / "1-test.json", project / "test.csv", metrics="rouge_l", errors=True
    )
    page.select_option("#errors-of", "<b>bold</b>")
    rows = page.locator(".of-system:visible tbody tr")
    errors = scored.systems[0].errors
    assert [text.split("\t")[:3] for text in rows.all_inner_texts()] == [
        [one.sound, str(len(one.clips)), str(len(one.named))] for one in errors
    ]
    follow(page, rows.first.get_by_title("missed").click)
    assert listed(page) == errors[0].missed != []


def open_misses(page, system):
    page.select_option("#errors-of", system)
    link = page.locator(".of-system:visible").get_by_title("missed").first
    follow(page, link.click)
    return link


def test_a_list_of_errors_says_whose_they_are(page):
    open_misses(page, "<b>bold</b>")
    page.select_option("#system", "good")
    assert page.inner_text("#subset-label").endswith(", missed by <b>bold</b>")
    assert page.inner_text("#filter option:checked") == "The whole list"
    page.click("#leave-subset")
    assert page.inner_text("#filter option:checked") == "All clips"


def test_the_system_under_errors_is_in_the_address(page):
    page.select_option("#errors-of", "tuned")
    addresses = [page.url]
    open_misses(page, "tuned")
    addresses.append(page.url)
    follow(page, page.get_by_role("link", name="Wording", exact=True).click)
    for address in (*addresses, page.url):
        page.goto("about:blank")
        page.goto(address)
        assert page.inner_text(".of-system:visible .name") == "tuned"
        assert page.input_value("#errors-of") == "tuned"


def test_back_returns_to_the_count_that_was_clicked(page):
    page.fill("#search", "dog")
    link = page.locator("#sound-overview a").first
    link.scroll_into_view_if_needed()
    before = link.bounding_box()
    follow(page, link.click)
    assert page.evaluate("document.activeElement.textContent") == "Clips"
    follow(page, page.go_back)
    assert link.bounding_box() == pytest.approx(before, abs=2)
    assert page.input_value("#search") == "dog"
    assert link.evaluate("link => link === document.activeElement")


def test_the_errors_are_sorted_for_every_system(page):
    def column(place):
        return page.locator(f".of-system:visible tbody tr > :nth-child({place})").all_inner_texts()

    page.locator(".of-system:visible").get_by_role("button", name="Missed").click()
    page.select_option("#errors-of", "<b>bold</b>")
    missed = list(map(int, column(5)))
    assert missed == sorted(missed, reverse=True) != sorted(missed)
    page.locator(".of-system:visible").get_by_role("button", name="Sound").click()
    assert column(1) == sorted(column(1))


def test_the_keyboard_is_near_the_menu_of_errors_and_the_search(page):
    def tabs_to(section, control):
        follow(page, lambda: page.get_by_role("link", name=section, exact=True).press("Enter"))
        for count in range(1, 500):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.id") == control:
                return count
        return None

    assert (tabs_to("Clips", "search"), tabs_to("Errors", "errors-of")) == (1, 3)
    for key in ("Shift+Tab", "ArrowRight", "ArrowDown", "ArrowDown"):
        page.keyboard.press(key)
    reached = page.locator("#sound-overview tbody tr").nth(1).locator("a").nth(1)
    assert reached.evaluate("link => link === document.activeElement")


def test_the_leaderboard_marks_the_headline_and_gives_zero_no_sign(page):
    headline = page.locator(".summary .name").last.inner_text()
    assert page.locator("#test-board tr:has(.headline) .name").all_inner_texts() == [headline]
    text = page.text_content("main")
    assert "0.000" in text and not re.search(r"[−+]0\.000(?!\d)", text)


@on_pages(plugin_details)
def test_a_metrics_details_are_listed_marked_and_filtered(page):
    page.select_option("#system", "guesser")
    page.fill("#search", "door")
    row = page.locator(ROWS, has_text="one.wav")
    assert row.locator("td > .detail").all_inner_texts() == [
        *("words reason: <i>short</i>", "invented: door creaks", "missed: dog barks"),
    ]
    assert row.locator(".chosen .invented").all_inner_texts() == ["door creaks"]
    assert row.locator(".chosen .invented mark").all_inner_texts() == ["door"]
    assert row.locator(".references .missed").all_inner_texts() == ["dog barks", "puppy"]
    assert row.locator(".references li").first.inner_text() == "A dog barks."
    assert "may still be real" in page.inner_text("#marks")
    page.fill("#search", "")
    page.select_option("#filter", "has:missed")
    assert len(listed(page)) == len(SCENES)
    page.select_option("#system", "echo")
    assert listed(page) == []


def test_a_clip_plays_on_while_the_table_changes(page):
    page.click("h1")
    player = page.query_selector("audio")
    player.evaluate("a => { a.loop = true; return a.play() }")
    page.check("#expand")
    page.select_option("#system", "tuned")
    assert page.locator(".said li:visible").count() == 20 * len(MODELS)
    assert player.evaluate(
        """a => new Promise(done => {
            a.ontimeupdate = () => done(a.isConnected && !a.paused);
            if (a.paused) done(false);
        })"""
    )


@on_pages(long_names)
def test_ties_intervals_reasons_and_a_failed_ensemble_are_put_in_words(page):
    assert page.locator(".ties").all_inner_texts() == [
        f"Tied with {LONG}2",
        f"Tied with top_{LONG}",
    ]
    assert "95% interval" in page.inner_text(".summary")
    assert "Brackets are 95% intervals" in page.inner_text("#leaderboard")
    reasons = page.text_content("#ensembles")
    assert "ranks 3 of 3 on CIDEr-D" in reasons and f"on SPIDEr-FL (tied with {LONG}1" in reasons
    assert re.search("Could not be chosen. .* on SPIDEr and on SPIDEr-FL", reasons)
    assert not re.search("spider|cider", reasons)


@on_pages(official_scores)
def test_official_scores_carry_no_mark(page):
    page.check("#expand")
    assert "≈" not in page.text_content("main")
    assert "METEOR" in page.inner_text("#validation-board thead")
    assert page.locator(".ties").count() == 0
    follow(page, page.locator("#fault-counts").get_by_role("link").last.click)
    assert listed(page) == ["steam.wav"]


@on_pages(no_references)
def test_captions_without_references_are_searched(page):
    assert page.locator("nav a").all_inner_texts() == ["Wording", "Agreement", "Clips"]
    assert "References" not in page.inner_text("#where")
    page.fill("#search", "dogs")
    assert listed(page) == ["dog_park-07.wav", "one.wav", "two.wav", "wrong.wav"]


def cut_off(page, selector):
    """The text of what passes the edge of the window, or is hidden by a box that it is in."""
    return page.eval_on_selector_all(
        selector,
        """all => all.filter(e => e.checkVisibility()).filter(e => {
            const [own, box] = [e, e.closest(".card, nav") ?? document.body].map(
                node => node.getBoundingClientRect());
            return own.left < 0 || own.right > Math.min(box.right, innerWidth) + 0.5
                || e.scrollWidth > e.clientWidth + 1 || e.scrollHeight > e.clientHeight + 4;
        }).map(e => e.textContent)""",
    )


@on_pages(None, long_names, official_scores, no_references)
def test_nothing_is_cut_on_paper(page):
    page.set_viewport_size({"width": A4_PIXELS, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    tables = page.locator(":not(.of-system[hidden]) > .scroll").count()
    assert page.locator(".scroll table:visible").count() == tables > 0
    assert cut_off(page, "h1, p, dd, li, th, td, .scroll") == []
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator("figure details[open]").count() == 0


@on_pages(None, long_names, official_scores, no_references)
def test_on_a_phone_everything_is_in_sight_or_says_that_it_scrolls(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert cut_off(page, "nav :is(a, button), h1, p, dd, #controls label, #clip-table td") == []
    for box in page.locator(".scroll:visible").all():
        wide, hint = box.evaluate(
            "e => [e.scrollWidth > e.clientWidth + 1, e.previousSibling.checkVisibility()]"
        )
        assert wide == hint


@on_pages(None, long_names)
def test_the_focus_stays_clear_of_the_pinned_column(page):
    page.set_viewport_size({"width": 375, "height": 700})
    board = page.locator(".board").first
    buttons = board.get_by_role("button").count()
    board.get_by_role("button").first.focus()
    for key in ["Tab"] * (buttons - 1) + ["Shift+Tab"] * (buttons - 1):
        page.keyboard.press(key)
        focus, pinned = (
            page.locator(":focus").bounding_box(),
            board.locator("th").first.bounding_box(),
        )
        assert pinned["x"] + pinned["width"] <= focus["x"] <= 375 - focus["width"]


def test_the_embedded_audio_plays(page):
    assert page.locator("audio").count() == 3
    page.click("h1")  # Browsers play only after a gesture.
    seconds = page.locator("audio").first.evaluate(
        "async a => { await a.play(); return a.duration }"
    )
    assert seconds == pytest.approx(1, abs=0.15)


def test_the_keyboard_sorts_opens_and_saves(page):
    page.locator("#test-board").get_by_role("button", name="FER").press("Enter")
    assert page.locator("#test-board .name").last.inner_text() == "tuned"
    page.keyboard.press("Space")
    assert page.locator("#test-board .name").first.inner_text() == "tuned"
    page.locator(f"{ROWS} summary").first.press("Enter")
    assert page.locator(".said li:visible").count() == len(MODELS)
    with page.expect_download() as saved:
        page.locator("#ratio-sweep-plot").get_by_role("link", name="PDF").press("Enter")
    assert Path(saved.value.path()).read_bytes().startswith(b"%PDF")


def luminance(colour):
    channels = [float(value) / 255 for value in colour[4:-1].split(",")]
    linear = [c / 12.92 if c < 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def test_text_and_plots_are_legible_in_both_themes_and_fit_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    grounds = []
    for _ in range(2):
        card = page.eval_on_selector(".card", "e => getComputedStyle(e).backgroundColor")
        colours = page.eval_on_selector_all(
            "main :is(td, p, a, .tag, text)",
            "all => all.map(e => getComputedStyle(e)[e.tagName == 'text' ? 'fill' : 'color'])",
        )
        grounds.append(luminance(card))
        for colour in set(colours):
            darker, lighter = sorted([luminance(colour), grounds[-1]])
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, (colour, card)
        page.click("#theme")
    assert grounds[0] > 0.9 > 0.1 > grounds[1]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
