// For an admin: disks on the hosts that the store does not know.

import { element, table } from "../common.js";
import { call } from "./api.js";
import { ask } from "./forms.js";
import { amountOf, button, buttons, field, section } from "./widgets.js";

/** @param {Api.Disks} disks */
function takeBack({ name }) {
  const inputs = [
    field("New name", "new_name", { required: true }, "whole"),
    field("Project (empty for yours)", "project", {}, "wide"),
    field("User (empty for you)", "user", {}, "wide"),
  ];
  ask(`Take back ${name}`, "A lease that names them then boots them.", inputs, "Take back", (values) =>
    call("POST", `disks/${name}/adopt`, {
      new_name: values.new_name,
      project: values.project || undefined,
      user: values.user || undefined,
    }),
  );
}

/** @param {Api.Disks} disks */
const remove = ({ name }) =>
  ask(`Remove ${name}`, "What is on them is lost for good.", [], "Remove", () => call("DELETE", `disks/${name}`));

/** Nothing, if there are none. @param {import("./paging.js").Pager} pager */
export async function foundDisks(pager) {
  /** @type {Api.Disks[]} */
  const found = await call("GET", "disks", { only: "set_aside" });
  if (!found.length) return [];
  const [shown, controls] = pager.slice(found);
  const rows = shown.map((disks) => [
    disks.name,
    disks.vms,
    amountOf("disk", disks.used ?? 0),
    Object.keys(disks.hosts).join(", "),
    buttons(
      button("Take back", () => takeBack(disks)),
      button("Remove", () => remove(disks)),
    ),
  ]);
  const keys = shown.map(({ name }) => name);
  return [
    section(
      "Disks that are set aside",
      element("p", {}, "They are on the hosts, and the store does not know them. They stay until you decide."),
      table(["Name", "VMs", "Used", "Hosts", "Actions"], rows, "", keys),
      controls,
    ),
  ];
}
