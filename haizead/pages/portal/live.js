// Keeps one page up to date, and says so only while it is.

import { byId, span } from "../common.js";
import { Fault, messageOf } from "./api.js";
import { me, refreshSession } from "./session.js";

const POLL_MS = 2000;
const LIVE_FOR_MS = 7000;
const FRESH_FOR_MS = 30_000; // while no event comes, since estimates and times left still change
const REST_FACTOR = 2; // a page that is slow to load is asked for less often

/** @type {Watch | undefined} */
let watch;

class Watch {
  version = -1;
  loadedAt = 0;
  trueAt = 0; // when the page was last known to be right
  trouble = "";
  isBusy = false;
  isWanted = true;
  timer = 0;

  user = JSON.stringify(me);

  /** @param {() => Promise<void>} refresh @param {(refusal?: string) => void} onOtherUser @param {(words: string) => void} onFault */
  constructor(refresh, onOtherUser, onFault) {
    this.refresh = refresh;
    this.onOtherUser = onOtherUser;
    this.onFault = onFault;
  }

  async beat() {
    if (this.isBusy || watch !== this) return;
    clearTimeout(this.timer);
    const began = Date.now();
    this.isBusy = true;
    try {
      if (!document.hidden || this.isWanted) await this.catchUp(began);
    } catch (error) {
      this.trouble = messageOf(error);
      this.version = -1;
      if (error instanceof Fault && !this.trueAt) this.onFault(this.trouble);
    }
    this.isBusy = false;
    showFreshness();
    this.timer = setTimeout(
      () => this.beat(),
      this.isWanted ? 0 : Math.max(POLL_MS, REST_FACTOR * (Date.now() - began)),
    );
  }

  /** @param {number} began */
  async catchUp(began) {
    const isWanted = this.isWanted;
    this.isWanted = false;
    const { refusal, version, problem } = await refreshSession();
    if (watch !== this) return;
    if (refusal || JSON.stringify(me) !== this.user) return this.onOtherUser(refusal);
    if (isWanted || version !== this.version || began - this.loadedAt > FRESH_FOR_MS) {
      await this.refresh();
      [this.version, this.loadedAt] = [version, began];
    }
    [this.trueAt, this.trouble] = [began, problem];
  }
}

function showFreshness() {
  const age = watch?.trueAt ? Date.now() - watch.trueAt : 0;
  const isOld = age > LIVE_FOR_MS;
  const state = isOld ? "Not up to date" : watch?.trouble ? "Trouble" : watch?.trueAt ? "Live" : "Loading…";
  const words = watch ? [state, watch.trouble].filter(Boolean).join(": ") : "";
  if (byId("status").textContent !== words) byId("status").textContent = words; // it is read aloud
  byId("age").textContent = isOld ? `(as of ${span(age / 1000)} ago)` : "";
  byId("freshness").className = isOld || watch?.trouble ? "trouble" : "quiet";
}

/** @param {ConstructorParameters<typeof Watch>} parts */
export function keepFresh(...parts) {
  watch = new Watch(...parts);
  showFreshness();
  watch.beat();
}

export function stopWatching() {
  watch = undefined;
  showFreshness();
}

export function refreshNow() {
  if (!watch) return;
  watch.isWanted = true;
  watch.beat();
}

setInterval(showFreshness, 1000);
document.addEventListener("visibilitychange", () => watch?.beat());
