// One key: a tab for each table in which it holds something, and its history.
//
// The watch only says which table has changed. The open tab then reads its own page again, which
// need not be the first, at most a few times a second however busy the key is.

import { read, watch } from "./api.js";
import { fill, h, link } from "./dom.js";
import { historyTab } from "./history.js";
import { logsTab } from "./logs.js";
import { machineTab } from "./machine.js";
import { every, succession, throttled } from "./timing.js";
import { boxTab, recordsTab, setTab } from "./values.js";
import { badge, data, failure, notice } from "./widgets.js";

// A tab takes (key, signal), and gives its `element` and a function to `refresh` it.
export const TABLES = new Map([
  ["machines", { label: "Machine", open: machineTab }],
  ["boxes", { label: "Box", open: boxTab }],
  ["sets", { label: "Set", open: setTab, probe: { limit: 1 } }],
  ["records", { label: "Records", open: recordsTab, probe: { limit: 1 } }],
  ["logs", { label: "Logs", open: logsTab, probe: { limit: 1 } }],
]);
const TABS = new Map([...TABLES, ["history", { label: "History", open: historyTab }]]);
const REFRESH_MS = 250;
const HISTORY_MS = 3000; // a command that changes nothing is in the history, but in no watch

export function keyView(key, signal) {
  const [status, trouble, body] = [h("span", { role: "status" }), h("div"), h("div")];
  const tabs = h("nav.tabs", { "aria-label": "What the key holds" });
  const nextSignal = succession(signal);
  const holds = new Map();
  let place, linkTo, open;

  async function opened() {
    holds.clear();
    try {
      await Promise.all([...TABLES].map(probe));
    } catch (error) {
      return signal.aborted || dropped(error, opened);
    }
    fill(status, badge("live"));
    open?.refresh();
    draw();
  }

  async function probe([table, { probe }]) {
    const answer = await read(`${table}/-`, { key, ...probe }, signal);
    if (!holds.has(table)) holds.set(table, answer !== null); // the watch's word is newer
  }

  function changed({ table, value }) {
    const isNews = holds.get(table) !== (value !== null);
    holds.set(table, value !== null);
    if (open?.name === table || open?.name === "history") open.refresh();
    if (isNews) draw();
  }

  function dropped(error, retry) {
    fill(status, badge("not live", "warn"));
    if (trouble.textContent !== error.message) fill(trouble, failure(error, retry));
  }

  function draw() {
    if (holds.size < TABLES.size) return;
    const names = [...TABS.keys()].filter((name) => name === "history" || holds.get(name));
    const name = [place.tab, place.table, ...names].find((each) => names.includes(each));
    fill(trouble, names.length === 1 && notice("plain", "This key holds nothing now."));
    fill(
      tabs,
      names.map((each) => tabLink(each, each === name)),
    );
    if (open?.name !== name) openTab(name);
  }

  function tabLink(tab, isOpen) {
    const attributes = { href: linkTo({ tab }), "aria-current": isOpen, "data-focus": tab };
    return h("a", attributes, TABS.get(tab).label);
  }

  function openTab(name) {
    const current = nextSignal();
    const tab = TABS.get(name).open(key, current);
    open = { name, refresh: throttled(REFRESH_MS, current, tab.refresh) };
    fill(body, tab.element);
    if (name === "history") every(HISTORY_MS, current, open.refresh);
    else open.refresh();
  }

  function update(...given) {
    [place, linkTo] = given;
    draw();
  }

  watch(key, signal, { opened, changed, dropped });
  const send = h("a.button", { href: link("send", { key }) }, "Send a command");
  const title = h("header.title", h("h1", data(key)), status, send);
  return { element: h("div.page", title, trouble, tabs, body), update };
}
