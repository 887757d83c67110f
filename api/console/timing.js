// Repeated work. All of it ends when its signal aborts, and rests while the tab is hidden.

/** Resolves after `ms`, or as soon as `signal` aborts. */
export function pause(ms, signal) {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal.addEventListener("abort", end);
  });
}

/** Start `task` each time the tab shows, with a signal that aborts when it hides. */
export function whileVisible(signal, task) {
  const next = succession(signal);
  const start = () => {
    const visible = next();
    if (!document.hidden) task(visible);
  };
  document.addEventListener("visibilitychange", start, { signal });
  start();
}

export function every(ms, signal, task) {
  whileVisible(signal, async (visible) => {
    while (!visible.aborted) {
      await task();
      await pause(ms, visible);
    }
  });
}

/** A source of signals, each of which aborts the one before. */
export function succession(signal) {
  let latest;
  return () => {
    latest?.abort();
    latest = new AbortController();
    return AbortSignal.any([signal, latest.signal]);
  };
}

/** Run `task` at once, then at most once in `ms`. The last call is always followed by a run. */
export function throttled(ms, signal, task) {
  let isWanted = false;
  let isRunning = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    while (isWanted && !signal.aborted) {
      isWanted = false;
      await task();
      await pause(ms, signal);
    }
    isRunning = false;
  };
}
