// A plot of the last two minutes. Its legend gives the latest values, or those under the pointer.

import { WINDOW_MS } from "./cluster.js";
import { fill, h, svg } from "./dom.js";
import { count } from "./widgets.js";

const GAP_MS = 5000;
const compact = new Intl.NumberFormat("en", { notation: "compact" });

/** `series` maps a field of the samples to its label. */
export function plot(title, series) {
  const [legend, scale] = [h("div.legend"), h("div.scale")];
  const shape = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" };
  const canvas = svg("svg", { ...shape, "aria-label": title, onpointermove, onpointerleave });
  const axis = h(
    "div.axis",
    ["2 min ago", "1 min ago", "now"].map((text) => h("span", text)),
  );
  const fields = Object.keys(series);
  let samples = [];
  let pointer = null;

  function onpointermove(event) {
    const { left, width } = canvas.getBoundingClientRect();
    pointer = ((event.clientX - left) / width) * 100;
    draw(samples);
  }

  function onpointerleave() {
    pointer = null;
    draw(samples);
  }

  function draw(latest) {
    samples = latest;
    const now = performance.now();
    const top = ceiling(samples.flatMap((sample) => fields.map((field) => sample[field])));
    const x = (sample) => 100 - ((now - sample.time) / WINDOW_MS) * 100;
    const chosen = samples.findLast((sample) => pointer === null || x(sample) <= pointer);
    const traces = fields.map((field) => {
      const point = (sample) => [x(sample), 100 - (sample[field] / top) * 100];
      return svg(
        `g.${field}`,
        unbroken(samples).map((run) => trace(run.map(point))),
      );
    });
    const cursor = pointer !== null && chosen && svg("path.cursor", { d: `M${x(chosen)},0V100` });
    fill(canvas, svg("path.grid", { d: "M0,0H100M0,50H100M0,100H100" }), traces.reverse(), cursor);
    fill(
      scale,
      [top, top / 2, 0].map((value) => h("span", compact.format(value))),
    );
    const value = (field) => h("b", count(chosen && Math.round(chosen[field])));
    fill(
      legend,
      fields.map((field) => h(`span.${field}`, value(field), ` ${series[field]}`)),
    );
  }

  const header = h("header", h("h2", title), legend);
  return { element: h("section.card", header, h("div.plot", scale, canvas, axis)), draw };
}

function trace(points) {
  const line = `M${points.join("L")}`;
  const area = `${line}V100H${points[0][0]}Z`;
  return [svg("path.area", { d: area }), svg("path.line", { d: line })];
}

/** The samples, split wherever some are missing. */
function unbroken(samples) {
  const runs = [];
  for (const [n, sample] of samples.entries()) {
    if (!n || sample.time - samples[n - 1].time > GAP_MS) runs.push([]);
    runs.at(-1).push(sample);
  }
  return runs;
}

/** A round number that no value exceeds, and whose half is round too. */
function ceiling(values) {
  const highest = Math.max(10, ...values);
  const unit = 10 ** Math.floor(Math.log10(highest));
  return unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= highest);
}
