// The frame: which view the address names, signing in, and the theme.

import { session } from "./api.js";
import { cluster } from "./cluster.js";
import { deadLetters } from "./dead-letters.js";
import { fill, h } from "./dom.js";
import { isSupported } from "./json.js";
import { keys } from "./keys.js";
import { overview } from "./overview.js";
import { send } from "./send.js";
import { succession } from "./timing.js";
import { badge, empty, notice } from "./widgets.js";

// A view takes (parameters, signal) and gives its `element`. With `update` it outlives a change of
// parameters.
const VIEWS = new Map([
  ["", overview],
  ["keys", keys],
  ["send", send],
  ["dead-letters", deadLetters],
]);
const THEMES = ["system", "light", "dark"];
const THEME = "foldbox.theme";

const main = document.querySelector("main");
const signOut = document.querySelector("#sign-out");
const health = document.querySelector("#health");
let running;

function start() {
  running = new AbortController();
  const { signal } = running;
  const nextSignal = succession(signal);
  let current = {};

  function route() {
    const [, section, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
    const parameters = Object.fromEntries(new URLSearchParams(query));
    markSection(section, parameters.key);
    if (current.section === section && current.update) return current.update(parameters);
    const isFirst = !current.element;
    current = { section, ...(VIEWS.get(section) ?? notFound)(parameters, nextSignal()) };
    fill(main, current.element);
    if (!isFirst) main.focus({ preventScroll: true });
  }

  signOut.hidden = !session.token();
  addEventListener("hashchange", route, { signal });
  cluster.addEventListener("report", showHealth, { signal });
  cluster.follow(signal);
  route();
}

function markSection(section, key) {
  document.title = "Foldbox";
  for (const tab of document.querySelectorAll(".bar nav a")) {
    tab.ariaCurrent = tab.hash === `#/${section}` ? "page" : null;
    if (tab.ariaCurrent) document.title = `${key ?? tab.textContent} · Foldbox`;
  }
}

function notFound() {
  return { element: empty("There is no such page", h("a", { href: "#/" }, "Go to the overview")) };
}

function showHealth() {
  const [text, tone] = cluster.health();
  if (health.textContent !== text) fill(health, badge(text, tone));
}

function askForToken() {
  if (running.signal.aborted) return;
  const wasRefused = Boolean(session.token());
  running.abort();
  session.signOut();
  signOut.hidden = true;
  fill(health);
  const pattern = String.raw`\s*[!-~]+\s*`;
  const input = h("input", { type: "password", required: true, pattern, autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    session.signIn(input.value.trim());
    start();
  };
  const form = h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", "Sign in"),
    h("p", "This worker takes a token. The console keeps it until you close the tab."),
    wasRefused && notice("bad", "The worker does not know that token."),
    h("label", "Token", input),
    h("button.primary", "Sign in"),
  );
  fill(main, form);
  input.focus();
}

function setUpTheme() {
  const button = document.querySelector("#theme");
  const root = document.documentElement.dataset;
  const use = (theme) => fill(button, `Theme: ${(root.theme = theme)}`);
  use(localStorage.getItem(THEME) ?? THEMES[0]);
  button.addEventListener("click", () => {
    use(THEMES[(THEMES.indexOf(root.theme) + 1) % THEMES.length]);
    localStorage.setItem(THEME, root.theme);
  });
}

setUpTheme();
session.addEventListener("refused", askForToken);
signOut.addEventListener("click", () => {
  session.signOut();
  location.reload(); // so that nothing read with the token stays in memory
});
if (isSupported) start();
else
  fill(main, empty("This browser is too old", "It would round large numbers. Please update it."));
