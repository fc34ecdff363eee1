// A project's budgets.

import { element, figure, table } from "../common.js";
import { call } from "./api.js";
import { when } from "./widgets.js";

/** Its own, and those of the projects above it that the user sees. @param {string} project */
export async function budgetTable(project, ifNone = "") {
  /** @type {Api.Usage} */
  const { projects } = await call("GET", "usage", { start: "now", end: "now" });
  const rows = [];
  const named = (/** @type {string | undefined} */ name) => projects.find((each) => each.project === name);
  for (let use = named(project); use; use = named(use.parent)) {
    const { cpu_hours, charges, until } = use.budget ?? {};
    for (const [what, allowance] of Object.entries({ "core-hours": cpu_hours, charges })) {
      if (!allowance) continue;
      const { limit, spent, booked, left } = allowance;
      const meter = element("meter", {
        max: limit,
        value: spent + booked,
        high: 0.9 * limit,
        ariaLabel: `${what} spent or booked`,
      });
      const caption = `${use.project}: ${figure(limit)} ${what}${until ? `, until ${when(until)}` : ""}`;
      rows.push([caption, figure(spent), figure(booked), element("span", {}, `${figure(left)} `, meter)]);
    }
  }
  return table(["Budget", "Spent", "Booked", "Left"], rows, ifNone);
}
