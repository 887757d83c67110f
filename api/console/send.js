// The form that sends commands.
//
// A command with no `id` is given one. Until a verdict comes, the same text keeps the same ids, so
// sending it again after a lost answer cannot apply it twice.

import { submit } from "./api.js";
import { fill, h } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { format, isObject, parse } from "./json.js";
import {
  badge,
  card,
  confirm,
  data,
  empty,
  failure,
  json,
  keyLink,
  notice,
  plural,
} from "./widgets.js";

const FINAL_OPS = new Set(["erase", "log.free", "graph.remove", "machine.abort", "machine.remove"]);
const RESULTS_SHOWN = 20;

// These outlive the view, so that a look at a key loses nothing.
const unanswered = new Map();
let draft;
let results = [];

export function send({ command, key }) {
  const editor = h("textarea", {
    "aria-label": "Command",
    rows: 14,
    spellcheck: "false",
    oninput: () => (draft = editor.value),
    onkeydown(event) {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    },
  });
  const options = [...EXAMPLES.keys()].map((op) => h("option", op));
  const onchange = () => write(example(choice.value, attempt(editor.value)?.key));
  const prompt = h("option", { selected: true, disabled: true }, "Start from an example");
  const choice = h("select", { "aria-label": "Example", onchange }, prompt, options);
  const button = h("button.primary", "Send");
  const [trouble, answers] = [h("div"), h("div", { "aria-live": "polite" }, resultsList())];

  function write(value) {
    editor.value = draft = format(value);
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (button.ariaDisabled) return;
    button.ariaDisabled = true;
    fill(trouble);
    try {
      await deliver(editor.value);
      fill(answers, resultsList());
    } catch (error) {
      fill(trouble, explain(error));
    }
    button.ariaDisabled = null;
  }

  if (attempt(command)) write(attempt(command));
  else if (key || draft === undefined) write(example("set.add", key));
  else editor.value = draft;

  const hint = h("span.meta", "One command or an array. Ctrl+Enter sends.");
  const header = h("header", h("h2", "Command"), choice);
  const form = h("form.card", { onsubmit }, header, editor, trouble, h("footer", hint, button));
  const columns = h("div.columns", form, card("Results", answers));
  return { element: h("div.page", h("h1", "Send a command"), columns) };
}

function example(op, key) {
  return { op, key: key ?? "order-1", ...EXAMPLES.get(op) };
}

function attempt(text) {
  try {
    return parse(text);
  } catch {
    return null;
  }
}

async function deliver(text) {
  const commands = unanswered.get(text) ?? [parse(text)].flat().map(withId);
  if (!(await isMeant(commands))) return;
  unanswered.set(text, commands);
  const answers = await submit(commands);
  unanswered.delete(text);
  const sent = answers.map((result, n) => ({ op: commands[n]?.op, result }));
  results = [sent, ...results].slice(0, RESULTS_SHOWN);
}

function withId(command) {
  if (!isObject(command)) return command;
  const random = crypto.getRandomValues(new BigUint64Array(2));
  return { ...command, id: command.id ?? [...random].map((part) => part.toString(36)).join("") };
}

function isMeant(commands) {
  const inner = (command) => [command, ...[command?.commands ?? []].flat().flatMap(inner)];
  const final = commands.flatMap((outer) =>
    inner(outer)
      .filter((each) => FINAL_OPS.has(each?.op))
      .map(({ op }) => [op, outer.key]),
  );
  if (!final.length) return true;
  const [[op, key]] = final;
  const others = final.length > 1 && `, and ${plural(final.length - 1, "more such command")}`;
  return confirm("This cannot be undone", [data(op), " on ", data(`${key}`), others], "Send");
}

function explain(error) {
  if (error instanceof SyntaxError) return notice("bad", `This is not JSON: ${error.message}`);
  if (error.outcome !== "unknown") return failure(error);
  const advice = "It may have been applied. Sending it again unchanged is safe.";
  return notice("bad", `${error.message} ${advice}`);
}

function resultsList() {
  if (!results.length) return empty("Nothing sent yet", "Each verdict shows here, newest first.");
  return h("ol.rows.history", results.map(batchOf));
}

/** Of a long array, only what was refused is listed. */
function batchOf(sent) {
  if (sent.length <= RESULTS_SHOWN) return sent.map(resultOf);
  const refused = sent.filter(({ result }) => ["rejected", "conflict"].includes(result.outcome));
  const summary = `${plural(sent.length, "command")} sent, ${refused.length} refused`;
  return [h("li", h("b", summary)), refused.slice(0, RESULTS_SHOWN).map(resultOf)];
}

function resultOf({ op, result: { outcome, key, message, ...rest } }) {
  const name = typeof op === "string" && h("b", data(op));
  const header = h("header", name, badge(outcome), key && keyLink(key));
  return h("li", header, message && h("p", data(message)), json(rest, 64));
}
