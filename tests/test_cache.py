import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from aacsel.support import cache
from aacsel.support.cache import Cache
from support import damage_cache

WRITER = """
import sys
from aacsel.support import cache

def compute(questions):
    for (text,) in questions:
        if text == "20":
            print("under way", flush=True)
        yield text + "!"

cache._SECONDS_BETWEEN_SAVES = 0
questions = [(str(n),) for n in range(int(sys.argv[1]), int(sys.argv[2]))]
assert cache.Cache("tool").texts(questions, compute) == [text + "!" for (text,) in questions]
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("AACSEL_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def writer(start, stop):
    command = [sys.executable, "-c", WRITER, str(start), str(stop)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def ask(questions, tool=""):
    """The answers, and which had to be computed."""
    computed = []

    def compute(new):
        computed.extend(new)
        return ["".join(question) + "!" for question in new]

    return Cache("tool", tool).texts(questions, compute), computed


def test_each_distinct_question_is_computed_once_across_runs():
    assert ask([("a",), ("b",), ("a",)]) == (["a!", "b!", "a!"], [("a",), ("b",)])
    assert ask([("c",), ("b",)]) == (["c!", "b!"], [("c",)])


def test_entries_never_mix():
    ask([("a", "b")])
    assert ask([("ab",), ("b", "a")])[1] == [("ab",), ("b", "a")]
    assert ask([("a", "b")], tool="other")[1] == [("a", "b")]


def test_two_runs_share_the_cache():
    runs = [writer(0, 60), writer(10, 70)]
    assert [(run.communicate()[1], run.returncode) for run in runs] == [("", 0), ("", 0)]
    assert ask([(str(n),) for n in range(70)]) == ([f"{n}!" for n in range(70)], [])


def test_a_killed_run_leaves_its_work_in_a_sound_cache(caplog):
    with writer(0, 20_000) as run:
        assert run.stdout.readline() == "under way\n"
        run.kill()
    answers, computed = ask([(str(n),) for n in range(20_000)])
    assert answers == [f"{n}!" for n in range(20_000)]
    assert int(computed[0][0]) >= 20
    assert not caplog.records


def test_a_failed_run_keeps_what_it_finished():
    def compute(new):
        yield "a!"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Cache("tool").texts([("a",), ("b",)], compute)
    assert ask([("a",), ("b",)])[1] == [("b",)]


def test_a_damaged_cache_starts_afresh(home, caplog):
    ask([("a",)])
    (home / "cache/tool/values.db").write_bytes(b"not a database" * 100)
    assert ask([("a",)]) == (["a!"], [("a",)])
    assert "damaged" in caplog.text
    assert ask([("a",)]) == (["a!"], [])


def test_an_unwritable_cache_costs_one_warning(home, caplog):
    home.write_text("a file where the folder should be")
    assert ask([("a",)])[0] == ["a!"]
    (warning,) = caplog.messages
    assert "AACSEL_CACHE" in warning


@pytest.mark.parametrize("size", [100, 100_000])
def test_a_damaged_value_is_a_miss(home, size):
    Cache("tool").write({"a": b"x" * size, "b": b"y" * size})
    damage_cache(home / "cache/tool", 1)
    assert Cache("tool").read("ab") == {"b": b"y" * size}


def test_a_bounded_cache_drops_its_oldest_values(home):
    for number in range(60):
        Cache("tool", max_bytes=1_000_000).write({number: b"x" * 50_000})
    assert sum(path.stat().st_size for path in home.rglob("*.*")) < 1_100_000
    assert list(Cache("tool").read([0, 59])) == [59]


@pytest.mark.parametrize(("lock", "computed"), [("IMMEDIATE", []), ("EXCLUSIVE", [("a",)])])
def test_a_locked_cache_gives_one_reason_and_is_used_again_later(
    home, caplog, monkeypatch, lock, computed
):
    monkeypatch.setattr(cache, "_SECONDS_TO_WAIT", 0.05)
    ask([("a",)])
    with closing(sqlite3.connect(home / "cache/tool/values.db")) as other:
        other.execute(f"BEGIN {lock}")
        assert ask([("a",)]) == (["a!"], computed)
        assert bool(caplog.messages) == bool(computed)
        assert ask([("b",)])[0] == ["b!"]
    (warning,) = caplog.messages
    assert "another process has locked it" in warning
    assert [ask([("b",)])[1], ask([("b",)])[1]] == [[("b",)], []]


def test_threads_share_one_cache(caplog):
    shared = Cache("tool")

    def work(start):
        return shared.texts(range(start, start + 30), lambda new: map(str, new))

    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(work, range(0, 400, 10)))
    assert found == [list(map(str, range(start, start + 30))) for start in range(0, 400, 10)]
    assert len(Cache("tool").read(range(420))) == 420
    assert not caplog.records


def test_the_cache_can_be_moved_alone(home, tmp_path, monkeypatch):
    monkeypatch.setenv("AACSEL_CACHE", str(tmp_path / "scratch"))
    ask([("a",)])
    assert (tmp_path / "scratch/tool").is_dir() and not home.exists()
