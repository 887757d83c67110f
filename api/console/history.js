// Why a key is as it is: its commands, newest first, with their verdicts.

import { read } from "./api.js";
import { h } from "./dom.js";
import { panel } from "./panel.js";
import { badge, card, data, empty, json, notice, time } from "./widgets.js";

const PAGE_ENTRIES = 50;

export function historyTab(key, signal) {
  const commands = panel(signal, {
    field: "entries",
    labels: ["Newer", "Older"],
    load: (after, current) => read("history/-", { key, after, limit: PAGE_ENTRIES }, current),
    render(page) {
      if (!page.indexing) return entriesOf(page);
      setTimeout(commands.refresh); // each read takes the index further
      const { done: value, total: max } = page.indexing;
      return empty("Indexing the log", h("progress", { value, max, "aria-label": "Indexed" }));
    },
  });
  return { element: card("Commands, newest first", commands.element), refresh: commands.refresh };
}

function entriesOf({ entries, next, erased, trimmed }) {
  const ending = [
    erased && notice("plain", h("span", "Erased at ", time(erased.time), ". Nothing older shows.")),
    trimmed && notice("warn", `The log now starts at ${trimmed}, so older commands may be gone.`),
  ];
  const list = entries.length ? h("ol.rows.history", entries.map(entryOf)) : empty("No commands");
  return [list, !next && ending];
}

function entryOf({ position, time: at, op, actor, id, command, verdict, moves }) {
  const { outcome, ...details } = verdict ?? {};
  const origin = [actor && ["by ", data(actor)], id && ["id ", data(id)], position, time(at)];
  return h(
    "li",
    h(
      "header",
      h("b", data(op)),
      outcome && badge(outcome),
      h(
        "span.meta",
        origin.filter(Boolean).map((part) => h("span", part)),
      ),
    ),
    Object.keys(command).length > 0 && json(command),
    Object.keys(details).length > 0 && h("div.verdict", h("span", "Verdict"), json(details)),
    moves.map(moveOf),
  );
}

function moveOf({ source, target, status, trigger }) {
  const path = [source === null ? "Launched in " : [data(source), " → "], data(target)];
  const cause = trigger !== null && [" on ", data(trigger)];
  return h("p.move", path, cause, " ", status !== "active" && badge(status));
}
