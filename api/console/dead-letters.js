// Records that could not be folded: why, what they held, and replaying or dropping them.

import { read, submit } from "./api.js";
import { fill, h } from "./dom.js";
import { panel } from "./panel.js";
import {
  badge,
  clipped,
  confirm,
  count,
  data,
  empty,
  failure,
  keyLink,
  notice,
  plural,
  time,
} from "./widgets.js";

const PAGE_LETTERS = 20;

export function deadLetters(_, signal) {
  const news = h("div", { "aria-live": "polite", tabindex: -1 });
  const list = panel(signal, {
    field: "letters",
    load: (after, current) => read("dead-letters", { after, limit: PAGE_LETTERS }, current),
    render: ({ letters }) =>
      letters.length
        ? h(
            "div.stack",
            letters.map((letter) => letterOf(letter, settled)),
          )
        : h(
            "div.card",
            empty("No dead letters", "A record that cannot be folded would wait here."),
          ),
  });

  function settled(words) {
    fill(news, notice("good", words));
    news.focus();
    list.refresh();
  }

  list.refresh();
  // Only on request: reading again by itself would throw away a correction being typed.
  const refresh = h("button", { onclick: list.refresh }, "Refresh");
  const title = h("header.title", h("h1", "Dead letters"), refresh);
  return { element: h("div.page", title, news, list.element) };
}

function letterOf(letter, settled) {
  const { id, position, key, code, message, size, whole, text } = letter;
  const editor = h("textarea", { "aria-label": "Record", rows: 4, spellcheck: "false" });
  editor.value = text ?? "";
  const unchanged = editor.value; // not `text`, since a textarea rewrites line ends
  const trouble = h("div");

  async function settle(command, describe) {
    fill(trouble);
    try {
      const result = await submit({ key: id, ...command });
      if (result.outcome === "no_change") settled(`The letter at ${position} had already gone.`);
      else if (result.outcome === "applied") settled(describe(result));
      else fill(trouble, notice("bad", `It stays here: ${result.message ?? result.outcome}`));
    } catch (error) {
      fill(trouble, failure(error));
    }
  }

  function replay() {
    const correction = editor.value === unchanged ? undefined : editor.value;
    settle({ op: "dead_letter.replay", text: correction }, ({ commands, forwarded }) => {
      const done = `Replayed ${plural(commands, "command")} from ${position}.`;
      return forwarded ? `${done} Any that fails under its key is listed here again.` : done;
    });
  }

  async function drop() {
    if (await confirm("Drop this letter?", "It can then no longer be replayed.", "Drop")) {
      settle({ op: "dead_letter.drop" }, () => `Dropped the letter at ${position}.`);
    }
  }

  const origin = h(
    "span.meta",
    h("span", position),
    h("span", `${count(size)} bytes`),
    time(letter.time),
  );
  const hint = whole ? "Correct the text, or replay it as it is." : "Only its beginning was kept.";
  return h(
    "article.card.letter",
    h("header", badge(code, "bad"), key && keyLink(key), origin),
    h("p", data(message)),
    text === null && clipped("pre.source", `Not text. In base64: ${letter.data}`),
    editor,
    trouble,
    h(
      "footer",
      h("span.meta", hint),
      h("button", { onclick: drop }, "Drop"),
      h("button.primary", { onclick: replay }, "Replay"),
    ),
  );
}
