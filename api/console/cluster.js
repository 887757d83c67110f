// The cluster's report, read every second whichever view is open, so the plots have a past.

import { read } from "./api.js";
import { every } from "./timing.js";
import { plural } from "./widgets.js";

export const WINDOW_MS = 120_000;
const EVERY_MS = 1000;

class Cluster extends EventTarget {
  report = null;
  error = null;
  /** `{time, commands, rejections, lag}`, oldest first. The middle two are per second. */
  samples = [];
  /** Whether the token is for some keys only, and so may not see the report. */
  isForbidden = false;

  follow(signedIn) {
    const refused = new AbortController();
    const signal = AbortSignal.any([signedIn, refused.signal]);
    this.isForbidden = false;
    every(EVERY_MS, signal, async () => {
      try {
        this.#take(await read("cluster", {}, signal));
        this.error = null;
      } catch (error) {
        if (signal.aborted) return;
        this.error = error;
        this.isForbidden = error.code === "forbidden";
        if (this.isForbidden) refused.abort();
      }
      this.dispatchEvent(new Event("report"));
    });
  }

  /** A few words, and their tone. */
  health() {
    if (this.isForbidden) return ["Some keys only", "plain"];
    if (this.error) return ["No answer", "bad"];
    const waiting = this.report.partitions.filter(({ status }) => status !== "ready").length;
    return waiting ? [`${plural(waiting, "partition")} not ready`, "warn"] : ["All ready", "good"];
  }

  #take(report) {
    // This browser's clock, since one address may lead to workers whose clocks differ.
    const [before, time] = [this.report, performance.now()];
    this.report = { ...report, received: time };
    if (!before) return;
    const rate = (name) => (growth(before, report, name) * 1000) / (time - before.received);
    const { lag } = report.totals;
    this.samples.push({ time, commands: rate("commands"), rejections: rate("rejections"), lag });
    this.samples = this.samples.filter((sample) => sample.time >= time - WINDOW_MS);
  }
}

// A total starts again when its partition moves, and reads 0 while its worker is silent. So only
// partitions that stayed put and answered both times are compared.
function growth(before, after, name) {
  return after.partitions.reduce((sum, now, number) => {
    const then = before.partitions[number];
    const isComparable = then?.worker === now.worker && then.lag !== null;
    return sum + (isComparable ? Math.max(0, now[name] - then[name]) : 0);
  }, 0);
}

export const cluster = new Cluster();
