// Elements are built only here, and a string only ever becomes a text node or an attribute's value.

/** `h("a.button", {href, onclick}, "text", child)`. Attributes are optional; null is left out. */
export function h(selector, ...rest) {
  return build((tag) => document.createElement(tag), selector, rest);
}

export function svg(selector, ...rest) {
  const create = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  return build(create, selector, rest);
}

/** Replace what `parent` holds. Focus passes to the new element with the same `data-focus`. */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  parent.replaceChildren(...present(children));
  if (!focused) return;
  const heirs = [...parent.querySelectorAll("[data-focus]")];
  const heir = heirs.find((each) => each.dataset.focus === focused.dataset.focus);
  (focused.isConnected ? focused : heir)?.focus({ preventScroll: true });
}

/** The address of a section of the console. */
export function link(section, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value);
  return `#/${section}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(rest));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false);
}
