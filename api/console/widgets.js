// The small parts that every view is made of.

import { fill, h, link } from "./dom.js";
import { format } from "./json.js";

const TONES = new Map([
  ...["ready", "applied", "finished", "live"].map((word) => [word, "good"]),
  ...["active", "duplicate"].map((word) => [word, "accent"]),
  ...["conflict", "restoring", "joining", "stopping", "unassigned"].map((word) => [word, "warn"]),
  ...["rejected", "failed", "unreachable", "stalled", "stopped"].map((word) => [word, "bad"]),
]);
const SHOWN_CHARS = 2000;
const JSON_TOKEN = /("(?:[^"\\]|\\.)*"?:?|-?\d[\d.eE+-]*|true|false|null)/;

export function badge(text, tone = TONES.get(text.split(":")[0]) ?? "plain") {
  return h(`span.badge.${tone}`, text);
}

export function card(title, ...children) {
  return h("section.card", h("header", h("h2", title)), children);
}

export function empty(title, ...advice) {
  return h("div.empty", h("strong", title), h("p", advice));
}

export function notice(tone, ...children) {
  return h(`div.notice.${tone}`, { role: tone === "bad" ? "alert" : "note" }, children);
}

export function failure(error, retry) {
  const again = retry && h("button", { onclick: retry, "data-focus": "retry" }, "Try again");
  return notice("bad", h("span.sentence", error.message), again);
}

/** A heading that starts with ">" is for a column of numbers. */
export function table(headings, rows) {
  const cell = (tag, column, content) =>
    h(headings[column].startsWith(">") ? `${tag}.number` : tag, content);
  const head = headings.map((text, column) => cell("th", column, text.replace(">", "")));
  const body = rows.map((row) =>
    h(
      "tr",
      row.map((content, column) => cell("td", column, content)),
    ),
  );
  return h("div.scroll", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** Pairs of a name and a value. Those with no value are left out. */
export function facts(pairs) {
  const given = Object.entries(pairs).filter(([, value]) => value != null && value !== false);
  return h(
    "dl",
    given.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/** Text from the store. Its spaces show, and its direction cannot leak into what follows. */
export function data(text) {
  return h("bdi.data", text);
}

export function keyLink(key) {
  return h("a", { href: link("keys", { key }), "data-focus": `key ${key}` }, data(key));
}

/** A link to the form, filled in with `command`. */
export function commandLink(label, command, selector = "a.button") {
  const href = link("send", { command: JSON.stringify(command) });
  return h(selector, { href, "data-focus": href }, label);
}

export function json(value, columns = 100) {
  return clipped("pre.json", format(value, columns), colour);
}

/** The beginning of a text, and a button for the rest. */
export function clipped(selector, text, decorate = (start) => start) {
  const element = h(selector, decorate(text.slice(0, SHOWN_CHARS)));
  if (text.length > SHOWN_CHARS) {
    const label = `Show all ${count(text.length)} characters`;
    element.append("… ", h("button", { onclick: () => fill(element, text) }, label));
  }
  return element;
}

function colour(text) {
  const kind = (token) => (token.endsWith(":") ? "name" : token[0] === '"' ? "string" : "literal");
  return text.split(JSON_TOKEN).map((part, n) => (n % 2 ? h(`span.${kind(part)}`, part) : part));
}

export function count(number) {
  return number?.toLocaleString("en") ?? "–";
}

export function plural(number, one, many = `${one}s`) {
  return `${count(number)} ${number === 1 ? one : many}`;
}

export function duration(ms) {
  const units = [
    [86_400_000, "d"],
    [3_600_000, "h"],
    [60_000, "min"],
    [1000, "s"],
    [1, "ms"],
  ];
  const first = units.findIndex(([size]) => ms >= size);
  if (first < 0) return "0 ms";
  const [[size, unit], [small, smallUnit] = []] = units.slice(first);
  const rest = size > 1000 ? ` ${Math.floor((ms % size) / small)} ${smallUnit}` : "";
  return `${Math.floor(ms / size)} ${unit}${rest}`;
}

/** A time in the reader's zone, with UTC and milliseconds in its tooltip. */
export function time(ms) {
  const date = new Date(typeof ms === "number" ? ms : NaN);
  if (Number.isNaN(date.getTime())) return JSON.stringify(ms);
  const exact = date.toISOString();
  const local = date.toLocaleString("sv"); // the locale that writes 2026-01-31 23:59:59
  return h("time", { datetime: exact, title: `${exact} (${ms})` }, local);
}

/** Ask before doing what cannot be undone. Resolves to whether to go on. */
export function confirm(question, detail, action) {
  const buttons = [h("button", "Cancel"), h("button.danger", { value: "yes" }, action)];
  const form = h("form.actions", { method: "dialog" }, buttons);
  const dialog = h("dialog", { "aria-label": question }, h("h2", question), h("p", detail), form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
