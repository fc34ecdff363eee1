// What can be done with a whole lease.

import { element } from "../common.js";
import { call, newRequestId } from "./api.js";
import { ask, atOnce, tell } from "./forms.js";
import { disksOf, isOver, titleOf } from "./lease_words.js";
import { manages, mayChange, mayEnter, mayEnterSome } from "./session.js";
import { button, buttons, choice, field, lengthFields, lengthIn, when } from "./widgets.js";

const MOST_OCCURRENCES = 1000; // of a series, so that one page has them all

/** @param {Api.Lease} lease */
function extend(lease) {
  const request_id = newRequestId();
  const inputs = [...lengthFields("By", 1, 3600), field("Or by as much of that as fits", "max", { type: "checkbox" })];
  ask(`Extend ${titleOf(lease)}`, lease.end && `It is to end ${when(lease.end)}.`, inputs, "Extend", (values) =>
    call("PATCH", `leases/${lease.id}`, { extend_by: lengthIn(values), max: Boolean(values.max), request_id }),
  );
}

/** @param {Api.Lease} lease */
function end(lease) {
  const reach = Object.entries({ one: "This one", later: "This and later ones", series: "The whole series" });
  const fate = `Its disks are ${disksOf(lease)}.`;
  ask(
    `End ${titleOf(lease)}`,
    lease.machines && fate,
    [lease.series ? choice("Which", "which", reach) : null],
    "End it",
    ({ which = "one" }) => (which === "one" ? call("DELETE", `leases/${lease.id}`) : askToEndSeveral(lease, which)),
  );
}

/** Says what that would end, which the page of one occurrence does not show. @param {Api.Lease} lease @param {string} which */
async function askToEndSeveral(lease, which) {
  /** @type {Api.LeasePage} */
  const { leases } = await call("GET", "leases", { series: lease.series, limit: MOST_OCCURRENCES });
  const ending = leases.filter(({ id = 0 }) => which === "series" || id >= (lease.id ?? 0));
  const count = ending.length === 1 ? "1 lease" : `${ending.length} leases`;
  const running = ending.filter(({ state }) => state === "active");
  const warnings = running.map((each) => `${titleOf(each)} is running, and its VMs stop now.`);
  const explanation = `This ends ${count}. ${warnings.join(" ") || "None is running."}`;
  const cancel = () => call("POST", `leases/${lease.id}/cancel`, { [which]: true });
  return () => ask(`End ${count} of series ${lease.series}?`, explanation, [], `End ${count}`, cancel);
}

/** @param {Api.Lease} lease */
function keepDisks(lease) {
  const inputs = [field("Name for the disks", "name", { required: true }, "wide")];
  ask("Keep the disks", "A later lease that names them boots them again.", inputs, "Keep", async ({ name }) => {
    await call("POST", `leases/${lease.id}/keep-disks`, { name });
    return () => tell("The disks are kept", element("p", {}, `To boot them, give ${name} as the disks when you book.`));
  });
}

/** @param {Api.Lease} lease @param {"Add" | "Remove"} verb */
function changeSeats(lease, verb) {
  const inputs = [field("Students' user names", "names", { required: true }, "whole")];
  ask(`${verb} seats`, "This goes for the later leases of its series too.", inputs, verb, async ({ names }) => {
    const seats = names.split(/[\s,;]+/).filter(Boolean);
    /** @type {Api.Reseating} */
    const { unchanged } = await call("POST", `leases/${lease.id}/${verb.toLowerCase()}-seats`, { seats });
    const reasons = unchanged.map(({ id, reason }) => element("p", {}, `Lease ${id}: ${reason}`));
    return reasons.length > 0 && (() => tell("Some leases are not changed", ...reasons));
  });
}

/** @param {Api.Lease} lease */
export function actionsFor(lease) {
  const mayAlter = !isOver(lease) && mayChange(lease);
  const mayReseat = !isOver(lease) && lease.seats && manages(lease.project);
  const awaitsSomeone = lease.check_in && !lease.checked_in && lease.state === "active";
  const hasBooted = lease.reservations.some((step) => step.type === "vm" && step.state !== "scheduled");
  const hasUnnamedDisks = isOver(lease) ? /^lease-\d/.test(lease.kept_as ?? "") : hasBooted && !lease.disks;
  return buttons(
    awaitsSomeone &&
      mayEnterSome(lease) &&
      button(
        "Check in",
        atOnce(() => call("POST", `leases/${lease.id}/check-in`)),
        { className: "main" },
      ),
    mayAlter && button("Extend", () => extend(lease)),
    hasUnnamedDisks && mayEnter(lease) && button("Keep the disks", () => keepDisks(lease)),
    mayReseat && button("Add seats", () => changeSeats(lease, "Add")),
    mayReseat && button("Remove seats", () => changeSeats(lease, "Remove")),
    mayAlter && button("End", () => end(lease)),
  );
}
