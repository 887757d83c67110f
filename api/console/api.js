// The worker's HTTP API. Addresses are relative, so a proxy may serve the console under any path.

import { parse } from "./json.js";
import { pause, whileVisible } from "./timing.js";

const TOKEN = "foldbox.token";
const ANSWER_MS_MAX = 40_000;
const SILENCE_MS_MAX = 15_000; // even a quiet watch sends a mark every few seconds
const RECONNECT_MS = 1000;

/** The token lasts as long as the tab, and travels only in a header. */
export const session = Object.assign(new EventTarget(), {
  token: () => sessionStorage.getItem(TOKEN),
  signIn: (token) => sessionStorage.setItem(TOKEN, token),
  signOut: () => sessionStorage.removeItem(TOKEN),
});

/** `outcome` is "rejected" or "unavailable" if nothing was written, and else "unknown". */
export class Failure extends Error {
  constructor({ outcome, code, message }) {
    super(message);
    Object.assign(this, { outcome, code });
  }
}

/** The answer to a read, or null if the key holds nothing. */
export async function read(path, parameters, signal) {
  const { ok, body } = await exchange(address(path, parameters), { signal });
  if (ok) return body;
  if (body.code === "holds_nothing") return null;
  throw new Failure(body);
}

/** The result of a command, or an array of them, whatever the verdict. */
export async function submit(commands) {
  const { body } = await exchange("v1/commands", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(commands),
  });
  if (Array.isArray(body) || "key" in body) return body;
  throw new Failure(body);
}

/**
 * Follow a key until `signal` aborts. `opened` is called whenever the stream (re)starts: what is
 * read from then on misses no write. A hidden tab lets go, as a browser has six connections a host.
 */
export function watch(key, signal, { opened, changed, dropped }) {
  whileVisible(signal, async (visible) => {
    while (!visible.aborted) {
      try {
        let isOpen = false;
        for await (const { name, data } of events({ key, initial: false }, visible)) {
          if (name === "failure") throw new Failure(data);
          if (name === "change") changed(data);
          else if (!isOpen) opened();
          isOpen = true;
        }
      } catch (error) {
        if (!visible.aborted) dropped(error instanceof Failure ? error : unreachable());
      }
      await pause(RECONNECT_MS, visible);
    }
  });
}

// EventSource cannot send a header, so the stream is read by hand.
async function* events(parameters, signal) {
  const ended = new AbortController();
  const expectMore = () => setTimeout(() => ended.abort(), SILENCE_MS_MAX);
  let timer = expectMore();
  try {
    const options = { signal: AbortSignal.any([signal, ended.signal]) };
    const response = await request(address("watch", parameters), options);
    if (!response.ok) throw new Failure(await response.json());
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
      clearTimeout(timer);
      timer = expectMore();
      const blocks = (rest + chunk.value).split("\n\n");
      rest = blocks.pop();
      for (const block of blocks) {
        const [, name, data] = block.match(/^event: (\w+)\n(?:id: [^\n]*\n)?data: (.*)$/s) ?? [];
        if (name) yield { name, data: parse(data) };
      }
    }
  } finally {
    clearTimeout(timer);
    ended.abort();
  }
}

// Keys go in parameters, with "-" in the path: a browser would rewrite a segment such as "..".
function address(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return `v1/${path}?${new URLSearchParams(given)}`;
}

async function exchange(url, { signal, ...options }) {
  const limits = [signal, AbortSignal.timeout(ANSWER_MS_MAX)].filter(Boolean);
  try {
    const response = await request(url, { ...options, signal: AbortSignal.any(limits) });
    const body = parse(await response.text());
    if (response.ok || body.outcome) return { ok: response.ok, body };
  } catch {
    signal?.throwIfAborted();
  }
  throw unreachable();
}

async function request(url, { headers, ...options }) {
  const token = session.token();
  const authorization = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(url, { ...options, headers: { ...headers, ...authorization } });
  if (response.status === 401) session.dispatchEvent(new Event("refused"));
  return response;
}

function unreachable() {
  const message = "The worker does not answer. Check that it is running and can be reached.";
  return new Failure({ outcome: "unknown", code: "unreachable", message });
}
