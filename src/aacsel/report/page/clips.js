// The Clips section. The address's state decides both the controls and the table.

const ROWS_PER_PAGE = 20;
const NAMES_LISTED = 3;

/** One split's clips, with what can be asked of them. A menu's choices are lists of {key, text}. */
class Split {
  constructor(data) {
    Object.assign(this, data);
    for (const system of this.systems) system.flags = new Map(system.flags);
    this.models = this.systems.filter((system) => !system.ensemble);
  }

  /** Where a search may look, in the order in which its hits are listed. */
  places(chosen) {
    const said = (systems) => (clip) => systems.map((system) => this.texts[system.said[clip]]);
    return [
      this.references && { key: "references", text: "References", texts: (clip) => this.references[clip] },
      { key: "names", text: "Clip names", texts: (clip) => [this.clips[clip]] },
      { key: "chosen", text: "Chosen captions", texts: said([chosen]) },
      { key: "models", text: "Models' captions", texts: said(this.models) },
    ].filter(Boolean);
  }

  filters(chosen, isSubset) {
    const kinds = [...new Set(this.systems.flatMap((system) => [...system.flags.values()]))].sort();
    const filters = [{ key: "", text: isSubset ? "The whole list" : "All clips", keep: () => true }];
    if (this.audio.some(Boolean)) {
      filters.push({ key: "audio", text: "With a player", keep: (clip) => this.audio[clip] });
    }
    const groups = [["flagged", "Chosen caption", [chosen]], ["any", "Any model", this.models]];
    for (const [key, who, systems] of this.metric ? groups : []) {
      const having = (test) => (clip) => systems.some((system) => test(system.flags.get(clip)));
      filters.push({ key, text: `${who} flagged`, keep: having(Boolean) });
      for (const kind of kinds) {
        const keep = having((reason) => reason === kind);
        filters.push({ key: `${key}:${kind}`, text: `${who}: ${kind}`, keep });
      }
    }
    for (const { name, values } of chosen.details) {
      filters.push({ key: `has:${name}`, text: `Chosen caption: ${spelt(name)}`, keep: (clip) => values[clip]?.length });
    }
    return filters;
  }

  orders(chosen, isSearch) {
    const orders = [{ key: "", text: isSearch ? "Best match" : "As listed" }];
    const baseline = this.systems[this.baseline];
    const gain = (clip) => chosen.scores[clip] - baseline.scores[clip];
    if (chosen.scores) {
      orders.push({ key: "highest", text: "Highest score", rank: (clip) => -chosen.scores[clip] });
      orders.push({ key: "lowest", text: "Lowest score", rank: (clip) => chosen.scores[clip] });
    }
    if (baseline && baseline !== chosen) {
      orders.push({ key: "gain", text: "Gain over the baseline", rank: (clip) => -gain(clip) });
      orders.push({ key: "loss", text: "Loss to the baseline", rank: gain });
    }
    return orders;
  }

  score(system, clip) {
    return system.scores && (this.estimated.score ? "≈" : "") + system.scores[clip].toFixed(3);
  }

  caption(system, clip, query) {
    const text = this.texts[system.said[clip]];
    const reason = system.flags.get(clip);
    return [
      ...(text ? query.highlighted(text, phrasesOf(system, clip, false)) : [element("i", "range", "empty")]),
      reason && " ",
      reason && element("span", "tag flag", (this.estimated.flag ? "≈" : "") + reason),
    ];
  }
}

const spelt = (name) => name.replaceAll("_", " ");

/** The phrases of a system's details. What is missed is marked in the references alone. */
function phrasesOf(system, clip, inReferences) {
  return system.details.flatMap(({ name, values }) => {
    const kind = name.match(/(?:^|_)(invented|missed)$/)?.[1] ?? "";
    const isHere = Array.isArray(values[clip]) && kind !== (inReferences ? "invented" : "missed");
    return isHere ? values[clip].map((phrase) => ({ phrase, className: `found ${kind}` })) : [];
  });
}

/** A line for each reason or list of phrases that a metric gives for the caption. */
function detailLines(system, clip) {
  return system.details
    .filter(({ values }) => values[clip]?.length)
    .map(({ name, values, estimated }) => {
      const title = element("b", "", `${estimated ? "≈" : ""}${spelt(name)}: `);
      return element("p", "detail", title, [values[clip]].flat().join("; "));
    });
}

function newPlayer(split, clip) {
  const player = element("audio");
  player.controls = true;
  player.preload = "metadata";
  player.src = `data:audio/mpeg;base64,${split.audio[clip]}`;
  player.setAttribute("aria-label", `Play ${split.clips[clip]}`);
  player.onplay = () => {
    for (const other of document.querySelectorAll("audio")) if (other !== player) other.pause();
  };
  return player;
}

function clipCell(split, clip, query) {
  const cell = element("th", "", query.highlighted(split.clips[clip]));
  cell.scope = "row";
  if (split.audio[clip]) {
    // A clip that stays in the table keeps its player, and so plays on.
    const id = `player-${split.name}-${clip}`;
    cell.appendChild(byId(id) ?? newPlayer(split, clip)).id = id;
  }
  return cell;
}

function captionsCell(split, clip, chosen, query, open) {
  const isSame = (model) => model.said[clip] === chosen.said[clip];
  const same = split.models.filter((m) => m !== chosen && isSame(m)).map((model) => model.name);
  const more = same.length > NAMES_LISTED ? ` and ${same.length - NAMES_LISTED} more` : "";
  const facts = [
    chosen.scores && `${split.metric} ${split.score(chosen, clip)}`,
    same.length && `same as ${same.slice(0, NAMES_LISTED).join(", ")}${more}`,
    !same.length && chosen.ensemble && "no model says just this",
  ];
  const cell = element(
    "td",
    "",
    element("p", "chosen", split.caption(chosen, clip, query)),
    detailLines(chosen, clip),
    element("p", "range", facts.filter(Boolean).join(" · ")),
  );
  if (split.models.some((model) => model !== chosen)) {
    const rows = split.models.map((model) =>
      element(
        "li",
        isSame(model) ? "same" : "",
        model.scores && element("span", "range", split.score(model, clip)),
        element(
          "div",
          "",
          split.caption(model, clip, query),
          " ",
          element("span", "range", model.name + (model.rl ? " (RL)" : "")),
          detailLines(model, clip),
        ),
      ),
    );
    const title = rows.length > 1 ? `All ${rows.length} models` : "The model";
    const list = element("ul", split.metric ? "said" : "said unscored", rows);
    cell.appendChild(element("details", "", element("summary", "", title), list)).open = open;
  }
  return cell;
}

function referencesCell(split, clip, chosen, query) {
  if (!split.references) return element("td", "range", "No references");
  const phrases = phrasesOf(chosen, clip, true).flatMap((own) => {
    const isIn = (words) => ` ${own.phrase.toLowerCase()} `.includes(` ${words} `);
    const others = split.synonyms?.[clip].filter((group) => group.some(isIn)).flat() ?? [];
    return [own, ...others.map((phrase) => ({ ...own, phrase }))];
  });
  const items = split.references[clip].map((text) => element("li", "", query.highlighted(text, phrases)));
  return element("td", "", element("ul", "references", items));
}

/** Fill a menu and return its choice: the one that is wanted, or else the usual one. */
function offer(id, choices, wanted, usual = 0) {
  const choice = choices.find(({ key }) => key === wanted) ?? choices[usual];
  const menu = byId(id);
  menu.replaceChildren(...choices.map(({ key, text }) => new Option(text, key)));
  menu.value = choice.key;
  menu.parentElement.hidden = choices.length < 2;
  return choice;
}

/** Set the controls from the state, and return what they then say. */
function setControls(splits, state) {
  const menu = (id, choices, usual) => offer(id, choices, state.get(id), usual);
  const { split } = menu("split", splits.map((split) => ({ key: split.name, text: split.name, split })));
  const systems = split.systems.map((system) => {
    const text = system.standing ? `${system.name} (${system.standing})` : system.name;
    return { key: system.name, text, system };
  });
  const chosen = menu("system", systems, split.shown).system;
  const search = state.get("search") ?? "";
  // Setting the same text would move the caret.
  if (byId("search").value !== search) byId("search").value = search;
  byId("expand").checked = state.has("expand");
  const query = new Query(search);
  const everywhere = split.places(chosen);
  const where = menu("where", [{ key: "", text: "Everything" }, ...everywhere]);
  return {
    split,
    chosen,
    query,
    everywhere,
    places: where.key ? [where] : everywhere,
    filter: menu("filter", split.filters(chosen, state.has("clips"))),
    order: menu("order", split.orders(chosen, !query.isBlank)),
    subset: state.has("clips") && new Set(state.get("clips").match(/\d+/g)?.map(Number)),
  };
}

/** The clips of a view in their order, each with the first place in which the search finds it. */
function findClips({ split, query, places, filter, order, subset }) {
  const found = [];
  for (const clip of split.clips.keys()) {
    if (!filter.keep(clip) || (subset && !subset.has(clip))) continue;
    const place = places.find(({ texts }) => !query.isBlank && texts(clip).some((t) => query.matches(t)));
    if (place || query.isBlank) found.push({ clip, place });
  }
  const rank = ({ clip, place }) => (order.rank ? order.rank(clip) : places.indexOf(place));
  return found.sort((a, b) => rank(a) - rank(b));
}

function countText({ split, places }, found) {
  const total = `${count(found.length)} of ${count(split.clips.length)} ${split.name} clips`;
  const parts = [];
  for (const place of places) {
    const hits = found.filter((hit) => hit.place === place).length;
    if (hits) parts.push(`${count(hits)} ${parts.length ? "more " : ""}in ${place.text.toLowerCase()}`);
  }
  return parts.length ? `${total}: ${parts.join(", ")}` : total;
}

/** For an empty table, offer the same search without the limits that hide its hits. */
function explainEmpty(view) {
  const unlimited = { places: view.everywhere, filter: view.split.filters(view.chosen)[0], subset: false };
  const hidden = findClips({ ...view, ...unlimited }).length;
  byId("widen").textContent = `Show the ${count(hidden)} that the other choices hide`;
  byId("widen").hidden = !hidden;
  byId("search-help").hidden = view.query.isBlank;
}

/** Draw the state's page of clips, and return its number. */
function drawClips(splits, state) {
  const view = setControls(splits, state);
  const { split, chosen, query } = view;
  const found = findClips(view);
  const pages = Math.max(1, Math.ceil(found.length / ROWS_PER_PAGE));
  const page = Math.min(Math.max(parseInt(state.get("page")) || 1, 1), pages);
  const allOpen = state.has("expand") || view.filter.key.startsWith("any");
  const rows = found.slice((page - 1) * ROWS_PER_PAGE, page * ROWS_PER_PAGE).map(({ clip, place }) => {
    const captions = captionsCell(split, clip, chosen, query, allOpen || place?.key === "models");
    return element("tr", "", clipCell(split, clip, query), captions, referencesCell(split, clip, chosen, query));
  });
  byId("clip-table").tBodies[0].replaceChildren(...rows);
  byId("clip-table").hidden = byId("pager").hidden = !found.length;
  byId("empty").hidden = found.length > 0;
  if (!found.length) explainEmpty(view);

  const wanted = state.get("system") ?? chosen.name;
  byId("absent").textContent = `${wanted} has no captions of the ${split.name} clips.`;
  byId("absent").hidden = wanted === chosen.name;
  byId("subset-label").textContent = state.get("label") ?? "a list from a link";
  byId("subset").hidden = !view.subset;
  byId("marks").hidden = !found.length || !chosen.details.some(({ name }) => name === "invented");
  const choices = [`Chosen by ${chosen.name}`, view.filter.key && view.filter.text, state.get("search")];
  byId("printed-choices").textContent = choices.filter(Boolean).join(" · ");
  byId("count").textContent = countText(view, found);
  byId("page").textContent = `Page ${page} of ${pages}`;
  byId("previous").disabled = page === 1;
  byId("next").disabled = page === pages;
  return page;
}

function setUpClips(splits) {
  let page;
  address.views.push((state) => (page = drawClips(splits, state)));
  // The table goes back to its first page, unless one is given.
  const change = (values) => address.change("clips", { page: "", ...values });
  const noSubset = { clips: "", label: "" };
  for (const id of ["where", "system", "filter", "order"]) {
    byId(id).onchange = () => change({ [id]: byId(id).value });
  }
  byId("search").oninput = () => change({ search: byId("search").value });
  byId("split").onchange = () => {
    const system = address.state.get("system") ?? byId("system").value;
    change({ split: byId("split").value, system, ...noSubset });
  };
  byId("expand").onchange = () => change({ expand: byId("expand").checked && "1", page });
  const actions = {
    previous: () => ({ page: page - 1 }),
    next: () => ({ page: page + 1 }),
    "leave-subset": () => noSubset,
    widen: () => ({ where: "", filter: "", ...noSubset }),
  };
  for (const [id, values] of Object.entries(actions)) {
    byId(id).onclick = () => {
      change(values());
      goTo(byId("clips"), byId("count"));
    };
  }
  byId("controls").hidden = false;
}

const splits = JSON.parse(byId("data").textContent).map((data) => new Split(data));
if (splits.length) setUpClips(splits);
address.start();
