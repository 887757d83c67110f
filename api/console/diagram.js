// A graph as a drawing, with the machine's state lit. Handlers that stay put are listed inside
// their state. Of a large graph, only the states nearest to the machine's are drawn.

import { h, svg } from "./dom.js";
import { layOut } from "./layout.js";
import { count, notice } from "./widgets.js";

const STATES_MAX = 30;
const SCALE_MIN = 0.8; // a drawing that is still too wide scrolls
const LINES_MAX = 4;
const LINE_CHARS_MAX = 30;
const [NAME_CHAR, SMALL_CHAR, LINE] = [7.9, 6.7, 15]; // pixels, in the monospace of drawings.css

export function diagram(states, { state: current, status }) {
  const shown = nearest(states, current).sort((a, b) => b.start - a.start);
  const nodes = new Map(shown.map((state) => [state.name, nodeOf(state)]));
  const edges = shown.flatMap((state) => edgesOf(state, nodes));
  const { width, height } = layOut([...nodes.values()], edges);
  const top = -24; // room for the mark above the start
  const frame = { viewBox: `0 ${top} ${width} ${height - top}`, width, height: height - top };
  const drawing = svg(
    "svg",
    { ...frame, role: "img", "aria-label": `The graph, with the machine in ${current}` },
    svg("defs", arrowhead()),
    edges.map((edge) => drawEdge(edge, status === "active" && edge.from.name === current)),
    [...nodes.values()].map((node) => drawNode(node, node.name === current && status)),
  );
  const scroller = h("div.diagram", { tabindex: 0, "data-focus": "diagram" }, drawing);
  drawing.style.minWidth = `${width * SCALE_MIN}px`;
  requestAnimationFrame(() => {
    const share = nodes.get(current).x / width;
    scroller.scrollLeft = share * scroller.scrollWidth - scroller.clientWidth / 2;
  });
  const hint = `The ${shown.length} nearest of ${count(states.length)} states.`;
  return [shown.length < states.length && notice("plain", hint), scroller];
}

function nearest(states, current) {
  if (states.length <= STATES_MAX) return [...states];
  const neighbours = new Map(states.map(({ name }) => [name, []]));
  for (const { name, moves } of states) {
    for (const { target } of moves.filter(({ target }) => target !== null)) {
      neighbours.get(name).unshift(target);
      neighbours.get(target).push(name);
    }
  }
  const found = new Set([current]);
  for (const name of found) {
    for (const other of neighbours.get(name)) if (found.size < STATES_MAX) found.add(other);
  }
  return states.filter(({ name }) => found.has(name));
}

function nodeOf({ name, start, finish, moves }) {
  const staying = moves.filter(({ target }) => target === null || target === name);
  const inside = textBox(staying.map(({ trigger }) => `↻ ${trigger}`));
  const width = Math.max(64, shorten(name).length * NAME_CHAR, inside.width) + 28;
  return { name, start, finish, lines: inside.lines, width, height: 36 + inside.height };
}

function edgesOf({ name, moves }, nodes) {
  const leaving = moves.filter(({ target }) => target !== name && nodes.has(target));
  return [...Map.groupBy(leaving, ({ target }) => target)].map(([target, same]) => ({
    from: nodes.get(name),
    to: nodes.get(target),
    label: textBox(same.map(({ trigger }) => trigger)),
  }));
}

function textBox(all) {
  const more = `and ${all.length - LINES_MAX + 1} more`;
  const lines = all.length > LINES_MAX ? [...all.slice(0, LINES_MAX - 1), more] : all;
  const chars = Math.max(0, ...lines.map((line) => shorten(line).length));
  return { lines, width: chars * SMALL_CHAR + 8, height: lines.length * LINE };
}

function shorten(text) {
  return text.length > LINE_CHARS_MAX ? `${text.slice(0, LINE_CHARS_MAX - 1)}…` : text;
}

function drawNode(node, status) {
  const { name, start, finish, lines, x, y, height } = node;
  const top = y - height / 2;
  return svg(
    status ? `g.state.current.${status}` : "g.state",
    start && [svg("circle", { cx: x, cy: top - 26, r: 4 }), arrow(`M${x},${top - 24}V${top}`)],
    rectangle(node, 0),
    finish && rectangle(node, 3),
    drawText("text.name", name, x, top + 18),
    lines.map((line, n) => drawText("text", line, x, top + 36 + n * LINE)),
  );
}

function drawEdge({ stops, label, isUpward }, isOpen) {
  const [upper, lower] = [stops[0], stops.at(-1)];
  const points = [
    [port(upper, stops[1], upper.below), upper.y + upper.height / 2],
    ...stops.slice(1, -1).flatMap(({ x, y, reach }) => [
      [x, y - reach],
      [x, y + reach],
    ]),
    [port(lower, stops.at(-2), lower.above), lower.y - lower.height / 2],
  ];
  const top = label.y - (label.height - LINE) / 2;
  return svg(
    isOpen ? "g.edge.open" : "g.edge",
    arrow(curve(isUpward ? points.reverse() : points)),
    rectangle(label, 0),
    label.lines.map((line, n) => drawText("text", line, label.x, top + n * LINE)),
  );
}

/** Edges share out a node's side, in the order of where they come from. */
function port(node, stop, all) {
  const place = all.toSorted((a, b) => a.x - b.x).indexOf(stop) + 1;
  return node.x + node.width * (place / (all.length + 1) - 0.5);
}

function curve(points) {
  const bends = points.slice(1).map(([x, y], n) => {
    const middle = (points[n][1] + y) / 2;
    return `C${points[n][0]},${middle} ${x},${middle} ${x},${y}`;
  });
  return `M${points[0]}${bends.join("")}`;
}

function rectangle({ x, y, width, height }, inset) {
  const corner = { x: x - width / 2 + inset, y: y - height / 2 + inset, rx: 9 - inset };
  return svg("rect", { ...corner, width: width - 2 * inset, height: height - 2 * inset });
}

function drawText(selector, text, x, y) {
  return svg(selector, { x, y }, shorten(text), text !== shorten(text) && svg("title", text));
}

function arrow(d) {
  return svg("path", { d, "marker-end": "url(#arrowhead)" });
}

function arrowhead() {
  const size = { markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse" };
  const shape = svg("polygon", { points: "0,0.5 8,4 0,7.5" });
  return svg("marker", { id: "arrowhead", ...size, refX: 8, refY: 4, orient: "auto" }, shape);
}
