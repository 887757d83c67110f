// The key browser: one table's keys on the left, and the chosen key on the right.

import { read } from "./api.js";
import { fill, h, link } from "./dom.js";
import { keyView, TABLES } from "./key.js";
import { panel } from "./panel.js";
import { every, succession, throttled } from "./timing.js";
import { data, empty } from "./widgets.js";

const PAGE_KEYS = 50;
// The list is read again and again: a watch on a prefix would carry every value in a busy store.
const REFRESH_MS = 3000;

export function keys(initial, signal) {
  const search = h("input", {
    type: "search",
    placeholder: "Prefix, or a key and Enter",
    "aria-label": "Key prefix",
    "aria-keyshortcuts": "/",
    spellcheck: "false",
    oninput: () => replace({ prefix: search.value }),
  });
  const [tables, detail] = [h("nav.segments", { "aria-label": "Tables" }), h("div.detail")];
  const list = panel(signal, { field: "keys", load, render });
  const restart = throttled(150, signal, list.restart);
  const nextSignal = succession(signal);
  let place = {};
  let opened;

  const linkTo = (change) => link("keys", { ...place, ...change });

  function replace(change) {
    history.replaceState(null, "", linkTo(change));
    update({ ...place, ...change });
  }

  async function load(after, current) {
    const table = place.table ?? (await firstInUse(current));
    if (!place.table) {
      place.table = table;
      replace({});
    }
    return read(table, { prefix: place.prefix, after, limit: PAGE_KEYS }, current);
  }

  function render(page) {
    if (!page.keys.length) return nothingListed(place);
    const item = (key) => h("li", point(h("a", { "data-focus": key }, data(key))));
    return h("ul.keys", { "aria-label": "Keys" }, page.keys.map(item));
  }

  function point(anchor) {
    const key = anchor.dataset.focus;
    anchor.href = linkTo({ key, tab: place.tab === "history" ? "history" : null });
    anchor.ariaCurrent = key === place.key || null;
    return anchor;
  }

  function update(parameters) {
    const before = place;
    place = { ...parameters, table: TABLES.has(parameters.table) ? parameters.table : undefined };
    if (search.value !== (place.prefix ?? "")) search.value = place.prefix ?? "";
    fill(tables, [...TABLES.keys()].map(tableLink));
    list.element.querySelectorAll(".keys a").forEach(point);
    if (place.table !== before.table || place.prefix !== before.prefix) restart();
    if (!opened || place.key !== before.key) {
      const current = nextSignal();
      opened = place.key ? keyView(place.key, current) : nothingChosen();
      fill(detail, opened.element);
    }
    opened.update?.(place, linkTo);
  }

  function tableLink(table) {
    const href = linkTo({ table, tab: null });
    const attributes = { href, "aria-current": table === place.table, "data-focus": table };
    return h("a", attributes, table[0].toUpperCase() + table.slice(1));
  }

  function onsubmit(event) {
    event.preventDefault();
    if (search.value) location.hash = linkTo({ key: search.value });
  }

  function onkeydown(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const stops = [search, ...list.element.querySelectorAll(".keys a")];
    if (!step || !stops.includes(event.target)) return;
    event.preventDefault();
    stops[stops.indexOf(event.target) + step]?.focus();
  }

  function onSlash(event) {
    if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    search.select();
  }

  document.addEventListener("keydown", onSlash, { signal });
  update(initial);
  every(REFRESH_MS, signal, list.refresh);
  const form = h("form", { role: "search", onsubmit }, search, tables);
  return {
    element: h("div.browser", h("aside", { onkeydown }, form, list.element), detail),
    update,
  };
}

async function firstInUse(signal) {
  for (const table of TABLES.keys()) {
    const page = await read(table, { limit: 1 }, signal);
    if (page.keys.length || page.next) return table;
  }
  return "machines";
}

function nothingListed({ table, prefix }) {
  if (prefix) return empty("No match", `No key in ${table} starts with `, data(prefix), ".");
  return empty(
    `No ${table} yet`,
    h("a", { href: link("send") }, "Send a command"),
    " to make one.",
  );
}

function nothingChosen() {
  const advice = ["Its values show here as they change. Press ", h("kbd", "/"), " to search."];
  return { element: empty("Choose a key", advice) };
}
