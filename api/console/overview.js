// Throughput, lag, workers and partitions.

import { cluster } from "./cluster.js";
import { fill, h } from "./dom.js";
import { plot } from "./plot.js";
import { badge, card, count, data, duration, empty, failure, table } from "./widgets.js";

export function overview(_, signal) {
  const plots = [
    plot("Throughput", { commands: "commands/s", rejections: "rejected/s" }),
    plot("Lag", { lag: "offsets behind" }),
  ];
  const [trouble, totals, workers, partitions] = [h("div"), h("div.totals"), h("div"), h("div")];
  let shown;

  function draw() {
    if (cluster.isForbidden) return fill(element, h("h1", "Overview"), forbidden());
    const { report, error, samples } = cluster;
    for (const each of plots) each.draw(samples);
    const text = JSON.stringify([error?.message, report?.workers, report?.partitions]);
    if (text === shown) return;
    shown = text;
    fill(trouble, error && failure(error));
    element.classList.toggle("stale", Boolean(error));
    if (!report) return;
    fill(totals, totalsOf(report));
    fill(workers, workersOf(report));
    fill(partitions, partitionsOf(report));
  }

  const element = h(
    "div.page",
    h("h1", "Overview"),
    trouble,
    totals,
    h(
      "div.columns",
      plots.map((each) => each.element),
    ),
    card("Workers", workers),
    card("Partitions", partitions),
  );
  cluster.addEventListener("report", draw, { signal });
  draw();
  return { element };
}

function forbidden() {
  const link = h("a", { href: "#/keys" }, "Go to its keys");
  return h("div.card", empty("This token is for some keys, and the overview is about all", link));
}

function totalsOf({ workers, partitions, totals }) {
  const ready = (all) =>
    `${all.filter(({ status }) => status === "ready").length} of ${all.length}`;
  const tile = (name, value) => h("div.card", h("span", name), h("b", value));
  return [
    tile("Workers ready", ready(workers)),
    tile("Partitions ready", ready(partitions)),
    tile("Commands since start", count(totals.commands)),
    tile("Rejected since start", count(totals.rejections)),
    tile("Parked since start", count(totals.dead_letters)),
  ];
}

function workersOf({ workers }) {
  return table(
    ["Address", "Status", "Partitions"],
    workers.map((each) => [data(each.url), badge(each.status), each.partitions.join(", ") || "–"]),
  );
}

function partitionsOf({ partitions }) {
  const numbers = ["Position", "Lag", "Commands", "Rejected", "Parked", "Restarts", "Timers late"];
  return table(
    ["Partition", "Status", "Worker", ...numbers.map((name) => `>${name}`)],
    partitions.map((each) => [
      each.partition,
      badge(each.status),
      data(each.worker ?? "–"),
      ...[each.position, each.lag, each.commands, each.rejections].map(count),
      ...[each.dead_letters, each.restarts].map(count),
      each.timers_late_ms ? duration(each.timers_late_ms) : "–",
    ]),
  );
}
