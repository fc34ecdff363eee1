// For an admin: the users and projects that have left.

import { table } from "../common.js";
import { call } from "./api.js";
import { ask } from "./forms.js";
import { button } from "./widgets.js";

/** @param {Api.Former} former */
function handBack({ id, kind, name }) {
  const warning = `The ${kind} that is named ${name} now gets this one's leases, disks and images. It cannot be undone.`;
  ask(`Hand back what ${name} had`, warning, [], "Hand back", () =>
    call("POST", `former/${encodeURIComponent(id)}/hand-back`),
  );
}

/** The latest to leave come first. @param {Api.Former[]} former @param {import("./paging.js").Pager} pager */
export function formerTable(former, pager) {
  const [shown, controls] = pager.slice([...former].reverse());
  const rows = shown.map((each) => [
    each.name,
    each.kind,
    new Date(each.left).toLocaleString(),
    button("Hand back", () => handBack(each), { ariaLabel: `Hand back what ${each.id} had` }),
  ]);
  return [
    table(
      ["Name", "Kind", "Left", "Actions"],
      rows,
      "None has left.",
      shown.map(({ id }) => id),
    ),
    controls,
  ];
}
