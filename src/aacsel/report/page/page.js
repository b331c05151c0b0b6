// What the whole page does. search.js and clips.js follow it, in one script.
// Users' text reaches the page only as text nodes, never as markup.
"use strict";

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

function setUpTheme() {
  const button = byId("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const show = (dark) => {
    document.documentElement.style.colorScheme = dark ? "dark" : "light";
    button.setAttribute("aria-pressed", dark);
  };
  button.onclick = () => show(button.getAttribute("aria-pressed") !== "true");
  system.onchange = () => show(system.matches);
  show(system.matches);
  button.hidden = false;
}

// The address holds the whole view, as in #clips?system=passt. docs/report.md lists its keys.
const address = {
  state: new URLSearchParams(),
  /** Each is called whenever the state changes. */
  views: [],

  show(section, state) {
    this.state = new URLSearchParams(state);
    const link = (section) => `#${section}${String(this.state) && `?${this.state}`}`;
    for (const view of this.views) view(this.state);
    for (const one of document.querySelectorAll("nav a")) one.href = link(one.hash.slice(1).split("?")[0]);
    // The entry is marked as visited, so that after Back the browser's own scrolling stands.
    history.replaceState("visited", "", section ? link(section) : null);
  },

  /** An empty value drops its key. */
  change(section, values) {
    const merged = Object.entries({ ...Object.fromEntries(this.state), ...values });
    this.show(section, merged.filter(([, value]) => value));
  },

  /** Returns whether the address is new, and not one that Back or a reload came to. */
  follow(isNew = !history.state) {
    const [section, ...query] = location.hash.slice(1).split("?");
    const state = new URLSearchParams(query.join("?"));
    // A link to some clips says nothing of the Errors section, which then stays as it is.
    if (isNew && !state.has("errors") && this.state.has("errors")) state.set("errors", this.state.get("errors"));
    this.show(section, state);
    if (isNew && byId(section)) goTo(byId(section), byId(section).querySelector("h2"));
    return isNew;
  },

  start() {
    let lastLink;
    addEventListener("hashchange", () => this.follow() || lastLink?.focus({ preventScroll: true }));
    addEventListener("click", ({ target }) => {
      lastLink = target.closest('a[href^="#"]') ?? lastLink;
      // A link to the view that is shown already changes no address.
      if (target.closest("a")?.href === location.href) this.follow(true);
    });
    this.follow();
  },
};

function goTo(section, focus) {
  focus?.focus({ preventScroll: true });
  section.scrollIntoView();
}

/** The tables have the same columns, and are sorted together. */
function setUpSorting(tables) {
  function sort(table, place, order) {
    const headers = [...table.tHead.rows[0].cells];
    const column = headers.slice(0, place).reduce((sum, cell) => sum + cell.colSpan, 0);
    const text = (row) => row.cells[column].dataset.value ?? row.cells[column].textContent;
    const value = (row) => parseFloat(text(row).replace(/[≈,]/g, ""));
    const sign = order === "ascending" ? 1 : -1;
    const byValue = (a, b) => isNaN(value(a)) - isNaN(value(b)) || sign * (value(a) - value(b));
    const byName = (a, b) => sign * text(a).localeCompare(text(b));
    for (const header of headers) header.removeAttribute("aria-sort");
    headers[place].setAttribute("aria-sort", order);
    table.tBodies[0].append(...[...table.tBodies[0].rows].sort(place ? byValue : byName));
  }
  for (const button of tables.flatMap((table) => [...table.querySelectorAll("thead button")])) {
    button.onclick = () => {
      const [header, reversed] = [button.parentElement, { ascending: "descending", descending: "ascending" }];
      const order = reversed[header.getAttribute("aria-sort")] ?? button.dataset.first;
      for (const table of tables) sort(table, header.cellIndex, order);
    };
  }
}

/** A table's hundreds of links and headings are one stop for Tab. Arrow keys move among them. */
function setUpArrowKeys(table) {
  const stops = (within) => [...within.querySelectorAll("a, button")];
  const keep = (current) => stops(table).forEach((stop) => (stop.tabIndex = stop === current ? 0 : -1));
  keep(stops(table)[0]);
  table.addEventListener("focusin", ({ target }) => keep(target));
  table.addEventListener("keydown", (event) => {
    const { cellIndex, parentElement: row } = event.target.closest("th, td");
    const column = [...table.rows].flatMap((other) => (other === row ? event.target : stops(other.cells[cellIndex]).slice(0, 1)));
    const moves = { ArrowLeft: [stops(row), -1], ArrowRight: [stops(row), 1], ArrowUp: [column, -1], ArrowDown: [column, 1] };
    if (!moves[event.key] || event.altKey || event.metaKey) return;
    const [line, step] = moves[event.key];
    line[line.indexOf(event.target) + step]?.focus();
    event.preventDefault();
  });
}

/** Say where a table goes on out of sight, and keep the focus clear of its pinned cells. */
function setUpScrolling(box) {
  const table = box.querySelector("table");
  const hint = element("p", "scroll-hint");
  box.before(hint);
  const update = () => {
    const [right, below] = [box.scrollWidth - box.clientWidth, box.scrollHeight - box.clientHeight];
    const hints = [right > 1 && "sideways for more columns ↔", below > 1 && "for more rows ↕"];
    hint.textContent = `Scroll the table ${hints.filter(Boolean).join(" and ")}`;
    hint.hidden = !hints.some(Boolean);
    box.classList.toggle("more-right", right - box.scrollLeft > 1);
    box.classList.toggle("more-left", box.scrollLeft > 1);
    const corner = table.tHead.rows[0].cells[0];
    box.style.scrollPaddingLeft = table.matches(".pinned") ? `${corner.offsetWidth}px` : "";
    box.style.scrollPaddingTop = `${corner.offsetHeight}px`;
  };
  const sizes = new ResizeObserver(update);
  sizes.observe(box);
  sizes.observe(table);
  box.addEventListener("scroll", update);
  table.addEventListener("focusin", ({ target }) => {
    // A browser leaves what is partly in sight where it is.
    if (target.matches(":focus-visible")) target.scrollIntoView({ block: "nearest", inline: "nearest" });
  });
}

function setUpErrors(menu) {
  const [tables, usual] = [document.querySelectorAll(".of-system"), menu.value];
  menu.onchange = () => address.change("errors", { errors: menu.value });
  menu.parentElement.hidden = tables.length < 2;
  address.views.push((state) => {
    menu.value = state.get("errors");
    if (menu.selectedIndex < 0) menu.value = usual;
    tables.forEach((table, place) => (table.hidden = place !== menu.selectedIndex));
  });
}

/** Paper cannot be clicked, so folded tables are printed open. */
function setUpPrinting() {
  let closed = [];
  addEventListener("beforeprint", () => {
    closed = document.querySelectorAll("section:not(#clips) details:not([open])");
    for (const details of closed) details.open = true;
  });
  addEventListener("afterprint", () => {
    for (const details of closed) details.open = false;
  });
}

setUpTheme();
setUpPrinting();
for (const table of document.querySelectorAll(".board, #sound-overview table, #fault-counts table")) setUpSorting([table]);
setUpSorting([...document.querySelectorAll(".of-system table")]);
document.querySelectorAll("#errors table, #fault-counts table").forEach(setUpArrowKeys);
document.querySelectorAll("#errors-of").forEach(setUpErrors);
document.querySelectorAll(".scroll").forEach(setUpScrolling);
