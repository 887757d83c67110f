// A machine: where it stands in its graph, what it waits for, and its data.

import { read } from "./api.js";
import { cluster } from "./cluster.js";
import { diagram } from "./diagram.js";
import { fill, h } from "./dom.js";
import { panel } from "./panel.js";
import { every } from "./timing.js";
import {
  badge,
  card,
  commandLink,
  data,
  duration,
  empty,
  facts,
  json,
  keyLink,
  notice,
  plural,
  table,
  time,
} from "./widgets.js";

export function machineTab(key, signal) {
  const source = h("pre.source");
  const disclosure = h("details.card", h("summary", "Source"), source); // kept, so it stays open
  let graph;

  async function load(_, current) {
    const machine = await read("machines/-/details", { key }, current);
    if (machine && (graph?.name !== machine.graph || graph.version !== machine.version)) {
      graph = await graphOf(machine, current);
    }
    return machine;
  }

  function render(machine) {
    if (!machine) return null;
    const drawing = graph.states ? diagram(graph.states, machine) : empty("No diagram", graph.why);
    fill(source, graph.source);
    return h(
      "div.stack",
      fault("bad", machine.error),
      fault("warn", machine.warning),
      h(
        "div.machine",
        card([data(machine.graph), h("small", ` version ${machine.version}`)], drawing),
        h(
          "div.stack",
          standing(key, machine),
          waits(machine),
          card("Context", json(machine.ctx, 44)),
        ),
      ),
      graph.states && disclosure,
    );
  }

  const tab = panel(signal, { load, render });
  every(500, signal, () => tab.element.querySelectorAll("[data-due]").forEach(countDown));
  return tab;
}

// A graph may have been removed, or have a name outside the token's prefix.
async function graphOf({ graph: name, version }, signal) {
  try {
    const graph = await read("graphs/-", { key: name, version }, signal);
    return graph ?? { why: "This version of the graph has been removed." };
  } catch (error) {
    if (error.outcome !== "rejected") throw error;
    return { why: error.message };
  }
}

function fault(tone, trouble) {
  const { message, line, time: at } = trouble ?? {};
  return message && notice(tone, h("span", data(message), line && ` (line ${line})`), time(at));
}

function standing(key, { state, status, since, parent, queued, triggers }) {
  const trigger = (name) => commandLink(data(name), { op: "machine.trigger", key, trigger: name });
  const actions = {
    active: triggers.map(trigger),
    failed: [commandLink("Resume", { op: "machine.resume", key })],
  }[status];
  return card(
    "Now",
    facts({
      State: h("b", data(state)),
      Status: badge(status),
      Since: time(since),
      Parent: parent && keyLink(parent),
      Inbox: queued > 0 && plural(queued, "trigger"),
      Send: actions?.length > 0 && h("div.actions", actions),
    }),
  );
}

function waits({ timers, calls }) {
  const timerRows = Object.entries(timers)
    .sort(([, a], [, b]) => a - b)
    .map(([name, due]) => [data(name), time(due), countDown(h("span", { "data-due": due }))]);
  const callRows = calls.map((call) => [data(call.action), time(call.since)]);
  const none = h("p.loading", "None is set.");
  return [
    card("Timers", timerRows.length ? table(["Name", "Due", ">Left"], timerRows) : none),
    callRows.length > 0 && card("Calls under way", table(["Action", "Since"], callRows)),
  ];
}

// By the worker's clock, since that is the one that fires the timer.
function countDown(element) {
  const { report } = cluster;
  const now = report ? report.time + performance.now() - report.received : Date.now();
  const left = element.dataset.due - now;
  fill(element, left > 0 ? duration(Math.ceil(left / 1000) * 1000) : "due");
  return element;
}
