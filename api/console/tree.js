// Where each entry of a page goes in the drawing of a log.
//
// A child with the most below it stays in its parent's lane, and comes last. Its siblings branch
// into the next lane. So a long chain never drifts sideways, and n entries take log2(n) lanes.

/**
 * Rows of `{id, entry, lane, joint, hasChildren}`. Parents must come before their children.
 * One that is not among `entries` gets a row with no `entry`.
 */
export function rowsOf(entries) {
  const [nodes, roots] = [new Map(), []];
  const add = (id, entry) => nodes.set(id, { id, entry, children: [], size: 1 }).get(id);
  for (const entry of entries) {
    if (!nodes.has(entry.parent)) roots.push(add(entry.parent));
    nodes.get(entry.parent).children.push(add(entry.id, entry));
  }
  for (const { id, parent } of entries.toReversed()) nodes.get(parent).size += nodes.get(id).size;
  return roots.flatMap((root) => place(root, 0, "start"));
}

function place({ id, entry, children }, lane, joint) {
  const row = { id, entry, lane, joint, hasChildren: children.length > 0 };
  if (!row.hasChildren) return [row];
  const trunk = children.reduce((best, child) => (child.size >= best.size ? child : best));
  const branches = children.filter((child) => child !== trunk);
  return [
    row,
    ...branches.flatMap((child) => place(child, lane + 1, "branch")),
    ...place(trunk, lane, "straight"),
  ];
}
