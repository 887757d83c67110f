// A part of the page that shows one read, a page at a time. Only that page is ever held, so a
// million rows cost what fifty do.

import { fill, h } from "./dom.js";
import { succession } from "./timing.js";
import { failure } from "./widgets.js";

/**
 * `load(after, signal)` gives an answer, and `render(answer, isFirstPage)` its elements.
 * A paged answer has `next`, and its items under the name `field`.
 */
export function panel(signal, { load, render, field, labels = ["Previous", "Next"] }) {
  const body = h("div", h("p.loading", "Loading…"));
  const back = h("button", { onclick: () => turn(cursors.slice(0, -1)) }, labels[0]);
  const forth = h("button", { onclick: () => next && turn([...cursors, next]) }, labels[1]);
  const number = h("span");
  const pager = h("nav.pager", { hidden: true, "aria-label": "Pages" }, back, number, forth);
  const nextSignal = succession(signal);
  let cursors = [null];
  let next = null;
  let shown;

  function turn(trail) {
    if (!trail.length) return;
    [cursors, next] = [trail, null];
    refresh().then(() => body.scrollIntoView({ block: "nearest" }));
  }

  async function loadPage(current) {
    let answer = await load(cursors.at(-1), current);
    while (answer?.next && !Object.keys(answer[field]).length) {
      answer = await load(answer.next, current); // a page may be empty and not be the last
    }
    return answer;
  }

  async function refresh() {
    const current = nextSignal();
    try {
      show(await loadPage(current));
    } catch (error) {
      if (current.aborted) return;
      shown = undefined;
      fill(body, failure(error, refresh));
    }
  }

  function show(answer) {
    next = answer?.next ?? null;
    pager.hidden = cursors.length === 1 && !next;
    back.ariaDisabled = cursors.length === 1; // unlike `disabled`, this keeps the focus
    forth.ariaDisabled = !next;
    fill(number, `Page ${cursors.length}`);
    // Drawing the same again would lose the reader's selection.
    const text = JSON.stringify(answer);
    if (text !== shown) fill(body, render(answer, cursors.length === 1));
    shown = text;
  }

  function restart() {
    [cursors, shown] = [[null], undefined];
    return refresh();
  }

  return { element: h("div.panel", body, pager), refresh, restart };
}
