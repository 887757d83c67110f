// JSON that loses nothing. A number that JavaScript would write differently, such as
// 9007199254740993 or 1.0, is kept as its own text, and JSON.stringify writes that text back.

export const isSupported = "rawJSON" in JSON;

export function parse(text) {
  return JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value,
  );
}

export function isObject(value) {
  return value instanceof Object && !Array.isArray(value);
}

/** Indented, except that whatever fits in `columns` stays on one line. */
export function format(value, columns = 64, indent = "") {
  const isArray = Array.isArray(value);
  if (!isArray && !isObject(value)) return JSON.stringify(value);
  const inner = `${indent}  `;
  const items = Object.entries(value).map(
    ([name, item]) => (isArray ? "" : `${JSON.stringify(name)}: `) + format(item, columns, inner),
  );
  const [open, close] = isArray ? "[]" : "{}";
  const line = open + items.join(", ") + close;
  if (indent.length + line.length <= columns || !items.length) return line;
  return `${open}\n${inner}${items.join(`,\n${inner}`)}\n${indent}${close}`;
}
