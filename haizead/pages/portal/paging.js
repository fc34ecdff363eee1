// Long lists, a page at a time, with a search. Both are kept in the address.

import { element, figure } from "../common.js";
import { changeSettings, setting } from "./address.js";
import { button, buttons } from "./widgets.js";

export const PAGE_SIZE = 20;

/** @param {string} words @param {Record<string, (() => void) | false>} turns */
function controls(words, turns) {
  if (!Object.values(turns).some(Boolean)) return null;
  const turners = Object.entries(turns).map(([caption, turn]) =>
    button(caption, turn || (() => {}), { "aria-disabled": !turn }),
  );
  return buttons(...turners, element("span", { className: "quiet" }, words));
}

export class Pager {
  /** @param {string} name of its setting @param {() => void} onTurn */
  constructor(name, onTurn) {
    this.name = name;
    this.onTurn = onTurn;
  }

  /** Where each page that was turned to begins. */
  get starts() {
    return setting(this.name)
      .split(".")
      .map(Number)
      .filter((start) => start > 0);
  }

  get after() {
    return this.starts.at(-1) ?? 0;
  }

  /** @param {number[]} starts */
  turnTo(starts) {
    changeSettings({ [this.name]: starts.join(".") });
    this.onTurn();
  }

  /** Turns back from a page that has emptied, and says whether it has. @param {unknown[]} items */
  turnsBackFrom(items) {
    const hasEmptied = !items.length && this.after > 0;
    if (hasEmptied) this.turnTo(this.starts.slice(0, -1));
    return hasEmptied;
  }

  /** For a list that the daemon pages. @param {number | undefined} next */
  controls(next, words = `Page ${this.starts.length + 1}`) {
    return controls(words, {
      Previous: this.after > 0 && (() => this.turnTo(this.starts.slice(0, -1))),
      Next: next !== undefined && (() => this.turnTo([...this.starts, next])),
    });
  }

  /**
   * For a list that is all here.
   * @template Item @param {Item[]} items @returns {[Item[], Node | null]}
   */
  slice(items) {
    const first = this.after < items.length ? this.after : 0;
    const stop = Math.min(items.length, first + PAGE_SIZE);
    const words = `${figure(first + 1)} to ${figure(stop)} of ${figure(items.length)}`;
    return [items.slice(first, stop), this.controls(stop < items.length ? stop : undefined, words)];
  }
}

/** @param {string} name of its setting @param {string} caption @param {Pager[]} pagers which start anew */
export function searchBox(name, caption, ...pagers) {
  const input = element("input", {
    type: "search",
    ariaLabel: caption,
    placeholder: caption,
    value: setting(name),
    maxLength: 255,
  });
  input.oninput = () => {
    changeSettings({ [name]: input.value.trim() });
    for (const pager of pagers) pager.turnTo([]);
  };
  return input;
}

/** @param {string} name of a search's setting @param {unknown[]} texts */
export const isFound = (name, ...texts) => texts.join("\n").toLowerCase().includes(setting(name).toLowerCase());
