// Places a directed graph in layers, top to bottom, after Sugiyama.
//
// 1. Edges that close a cycle are turned round, and each node goes below all that lead to it.
// 2. Nodes take the even layers. An edge gets a stop in each layer that it crosses, and one of
//    them holds its label, so that neither lines nor labels run over anything.
// 3. A few sweeps order each layer by where its neighbours are, and pull it towards them.

const [GAP_X, GAP_Y, MARGIN] = [22, 30, 16];
const SWEEPS = 9;

/**
 * Nodes are `{width, height}`, the root first. Edges are `{from, to, label}`, where the label has a
 * size too. Every node and label gets the `x` and `y` of its centre, and every edge its `stops`
 * from the upper node to the lower, and `isUpward`. Gives the size of the whole.
 */
export function layOut(nodes, edges) {
  rank(nodes, edges);
  const layers = layersOf(nodes, edges);
  layers.forEach((layer) => spread(layer, () => 0));
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const [side, order] = sweep % 2 ? ["below", layers.toReversed()] : ["above", layers];
    for (const layer of order) spread(layer, (box) => mean(box[side].map(({ x }) => x)) ?? box.x);
  }
  return frame(layers);
}

function rank(nodes, edges) {
  const [seen, onPath, finished] = [new Set(), new Set(), []];
  const visit = (node) => {
    if (seen.has(node)) return;
    seen.add(node);
    onPath.add(node);
    for (const edge of edges.filter(({ from }) => from === node)) {
      edge.isUpward = onPath.has(edge.to);
      visit(edge.to);
    }
    onPath.delete(node);
    finished.push(Object.assign(node, { layer: 0 }));
  };
  nodes.forEach(visit);
  for (const node of finished.reverse()) {
    for (const [upper, lower] of edges.map(endsOf)) {
      if (upper === node) lower.layer = Math.max(lower.layer, upper.layer + 2);
    }
  }
}

function endsOf({ from, to, isUpward }) {
  return isUpward ? [to, from] : [from, to];
}

function layersOf(nodes, edges) {
  const layers = [];
  const add = (box, layer) => {
    (layers[layer] ??= []).push(Object.assign(box, { above: [], below: [] }));
    return box;
  };
  for (const node of nodes) add(node, node.layer);
  for (const edge of edges) {
    const [upper, lower] = endsOf(edge);
    const labelled = edge.isUpward ? lower.layer - 1 : upper.layer + 1;
    edge.stops = [upper];
    for (let layer = upper.layer + 1; layer < lower.layer; layer++) {
      edge.stops.push(add(layer === labelled ? edge.label : { width: 0, height: 0 }, layer));
    }
    edge.stops.push(lower);
    edge.stops.reduce((above, below) => {
      above.below.push(below);
      below.above.push(above);
      return below;
    });
  }
  return layers;
}

/** Put each box as near to where it wants to be as its neighbours in the layer allow. */
function spread(layer, wanted) {
  for (const box of layer) box.x = wanted(box);
  layer.sort((a, b) => a.x - b.x);
  const room = (n) => (layer[n].width + layer[n + 1].width) / 2 + GAP_X;
  const [right, left] = [layer.map(({ x }) => x), layer.map(({ x }) => x)];
  for (let n = 1; n < layer.length; n++) right[n] = Math.max(right[n], right[n - 1] + room(n - 1));
  for (let n = layer.length - 2; n >= 0; n--) left[n] = Math.min(left[n], left[n + 1] - room(n));
  layer.forEach((box, n) => (box.x = (left[n] + right[n]) / 2));
}

function frame(layers) {
  const boxes = layers.flat();
  const left = boxes.reduce((least, box) => Math.min(least, box.x - box.width / 2), Infinity);
  const right = boxes.reduce((most, box) => Math.max(most, box.x + box.width / 2), -Infinity);
  let top = MARGIN;
  for (const layer of layers) {
    const reach = Math.max(...layer.map(({ height }) => height)) / 2;
    for (const box of layer)
      Object.assign(box, { x: box.x - left + MARGIN, y: top + reach, reach });
    top += 2 * reach + GAP_Y;
  }
  return { width: right - left + 2 * MARGIN, height: top - GAP_Y + MARGIN };
}

function mean(numbers) {
  return numbers.length ? numbers.reduce((a, b) => a + b) / numbers.length : undefined;
}
