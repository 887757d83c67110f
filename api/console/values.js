// The tabs for a box, a set and records.

import { read } from "./api.js";
import { h } from "./dom.js";
import { panel } from "./panel.js";
import { card, data, empty, facts, json, table, time } from "./widgets.js";

const PAGE_ROWS = 50;

export function boxTab(key, signal) {
  return panel(signal, {
    load: (_, current) => read("boxes/-", { key }, current),
    render(box) {
      if (!box) return null;
      const { value, last_modified: modified, conflicts } = box;
      return h(
        "div.stack",
        card("Value", json(value), facts({ "Last modified": time(modified) })),
        conflicts && card("Ops that did not fit", json(conflicts)),
      );
    },
  });
}

export function setTab(key, signal) {
  const members = pages("sets/-", "members", key, signal, (all) =>
    h(
      "ul.rows",
      all.map((member) => h("li", json(member))),
    ),
  );
  return { element: card("Members", members.element), refresh: members.refresh };
}

export function recordsTab(key, signal) {
  const rows = (headings) => (all) =>
    table(
      headings,
      Object.entries(all).map(([name, value]) => [data(name), json(value)]),
    );
  const filter = h("input", {
    type: "search",
    placeholder: "Id prefix",
    "aria-label": "Entity id prefix",
    oninput: () => entities.restart(),
  });
  const narrow = () => ({ prefix: filter.value });
  const entities = pages("records/-", "entities", key, signal, rows(["Id", "Attributes"]), narrow);
  const counters = pages(
    "records/-/counters",
    "counters",
    key,
    signal,
    rows(["Name", "Last drawn"]),
  );
  return {
    element: h(
      "div.stack",
      h("section.card", h("header", h("h2", "Entities"), filter), entities.element),
      card("Counters", counters.element),
    ),
    refresh: () => Promise.all([entities.refresh(), counters.refresh()]),
  };
}

function pages(path, field, key, signal, render, narrow = () => ({})) {
  return panel(signal, {
    field,
    load: (after, current) => read(path, { key, after, limit: PAGE_ROWS, ...narrow() }, current),
    render: (page) =>
      Object.keys(page?.[field] ?? {}).length ? render(page[field]) : empty(`No ${field}`),
  });
}
