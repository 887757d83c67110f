// A key's logs, and one page of the chosen log drawn as a tree.

import { read } from "./api.js";
import { fill, h } from "./dom.js";
import { panel } from "./panel.js";
import { succession } from "./timing.js";
import { rowsOf } from "./tree.js";
import { badge, card, clipped, commandLink, data, empty, plural, time } from "./widgets.js";

const PAGE_LOGS = 10;
const PAGE_ENTRIES = 100;
const MODES = [
  { name: "Whole tree", path: "subtree", labels: ["Previous", "Next"] },
  { name: "Newest branch", path: "last", labels: ["Later", "Earlier"] },
];

export function logsTab(key, signal) {
  const [modes, drawing] = [h("div.segments"), h("div")];
  const nextSignal = succession(signal);
  let [chosen, mode, tree] = [null, MODES[0], null];

  const list = panel(signal, {
    field: "logs",
    load: (after, current) => read("logs/-", { key, after, limit: PAGE_LOGS }, current),
    render(page) {
      const logs = page?.logs ?? [];
      if (logs.length && !logs.some(({ id }) => id === chosen)) choose(logs[0].id, mode);
      return h("div.logs", logs.map(logButton));
    },
  });

  function logButton({ id, tag, count, compacting_to: isCompacting }) {
    return h(
      "button",
      { "aria-pressed": `${id === chosen}`, "data-focus": id, onclick: () => choose(id, mode) },
      h("b", data(tag || "untagged")),
      h("span", plural(count, "entry", "entries")),
      isCompacting && badge("compacting", "warn"),
      h("small", data(id)),
    );
  }

  function modeButton(each) {
    const attributes = { "aria-pressed": `${each === mode}`, "data-focus": each.name };
    return h("button", { ...attributes, onclick: () => choose(chosen, each) }, each.name);
  }

  function choose(...choice) {
    [chosen, mode] = choice;
    for (const button of list.element.querySelectorAll(".logs button")) {
      button.ariaPressed = button.dataset.focus === chosen;
    }
    tree = treePanel(key, chosen, mode, nextSignal());
    fill(modes, MODES.map(modeButton));
    fill(drawing, tree.element);
    tree.refresh();
  }

  const entries = h("section.card", h("header", h("h2", "Entries"), modes), drawing);
  return {
    element: h("div.stack", card("Logs", list.element), entries),
    refresh: () => Promise.all([list.refresh(), tree?.refresh()]),
  };
}

function treePanel(key, log, { path, labels }, signal) {
  const append = (label, below, selector) =>
    commandLink(label, { op: "log.append", key, log, below, entries: [{ body: "" }] }, selector);

  function rowOf({ id, entry, ...place }) {
    if (entry) return h("li", rail(place), entryOf(entry, append("Append below", id, "a")));
    const label = id === log ? "Top of the log" : `Below ${numberOf(id)}, on another page`;
    return h("li.root", rail(place), h("div.meta", label));
  }

  return panel(signal, {
    field: "entries",
    labels,
    load: (after, current) =>
      read(`logs/-/-/${path}`, { key, log, after, limit: PAGE_ENTRIES }, current),
    render: ({ entries }) =>
      entries.length
        ? h("ol.tree", { "aria-label": "Entries" }, rowsOf(entries).map(rowOf))
        : empty("This log is empty", append("Append an entry", undefined, "a")),
  });
}

/** The lines to the left of a row: those that pass it, the one that leads to it, and its dot. */
function rail({ lane, joint, hasChildren }) {
  const passing = Array.from({ length: lane }, () => h("i.passing"));
  const own = h(`i.dot.${joint}.${hasChildren ? "parent" : "leaf"}`);
  return h("span.rail", { "aria-hidden": "true" }, passing, own);
}

function entryOf({ id, parent, tag, actor, received, body, body_b64: bytes }, action) {
  const place = parent.includes(".") ? "at the top" : `below ${numberOf(parent)}`;
  const meta = [h("b", { title: id }, numberOf(id)), h("span", place), tag && badge(tag, "plain")];
  return h(
    "div.entry",
    clipped("div.body", body ?? bytes ?? ""),
    h(
      "div.meta",
      meta,
      bytes != null && badge("base64"),
      actor && h("span", "by ", data(actor)),
      time(received),
      action,
    ),
  );
}

function numberOf(id) {
  return `#${id.split("-").at(-1)}`;
}
