// A list of leases that the daemon pages.

import { element } from "../common.js";
import { call } from "./api.js";
import { leaseTable, withPlaces } from "./lease_words.js";
import { refreshNow } from "./live.js";
import { PAGE_SIZE, Pager } from "./paging.js";
import { patch } from "./patch.js";

export class LeaseList {
  node = element("div");

  /** @param {string} name of its page's setting */
  constructor(name) {
    this.pager = new Pager(name, refreshNow);
  }

  /** @param {Record<string, unknown>} filter @param {string} ifEmpty */
  async load(filter, ifEmpty) {
    /** @type {Api.LeasePage} */
    const page = await call("GET", "leases", { ...filter, after: this.pager.after, limit: PAGE_SIZE });
    if (this.pager.turnsBackFrom(page.leases)) return;
    patch(this.node, leaseTable(await withPlaces(page.leases), ifEmpty), this.pager.controls(page.next));
  }
}
