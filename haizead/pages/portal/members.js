// Adding and removing a project's users.

import { count, download, element, quiet, table } from "../common.js";
import { call } from "./api.js";
import { ask, tellOnce } from "./forms.js";
import { button, buttons, choice, field } from "./widgets.js";

/** @param {Api.User[]} users */
function showTokens(users) {
  const rows = users.flatMap(({ name, token }) => (token ? [[name, token]] : []));
  if (!rows.length) return;
  // A user's name begins with a letter or a digit and has no comma or quote, so a spreadsheet reads it as it is.
  const save = () => download("tokens.csv", "text/csv", [["name", "token"], ...rows, []].join("\r\n"));
  const shown = rows.map(([name, token]) => [name, element("code", {}, token)]);
  tellOnce(
    "Their tokens",
    quiet("Give each their own. They are not shown again."),
    buttons(button("Save as CSV", save)),
    table(["User", "Token"], shown),
  );
}

/** @param {string} project @param {Api.User[]} members */
export function addUser(project, members) {
  const inputs = [
    field("User name", "name", { required: true }),
    choice("Role", "role", [["member"], ["student"], ["manager"]]),
    field("Mail address", "email", { type: "email" }, "wide"),
  ];
  ask(`Add a user to ${project}`, "", inputs, "Add", async ({ name, role, email }) => {
    const add = async () => {
      /** @type {Api.User} */
      const user = await call("POST", "users", { name, projects: { [project]: role }, email: email || undefined });
      return () => showTokens([user]);
    };
    const old = members.find((user) => user.name.toLowerCase() === name.trim().toLowerCase())?.projects[project];
    return old && old !== role
      ? () => ask(`Make ${name} a ${role}?`, `They are a ${old} now.`, [], "Change it", add)
      : add();
  });
}

/** @param {Blob} file @returns {Promise<unknown>} */
const textOf = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    Object.assign(reader, { onload: () => resolve(reader.result), onerror: () => reject(reader.error) }).readAsText(
      file,
    );
  });

/** @param {string} project */
export function addRoster(project) {
  const input = field("Roster", "file", { type: "file", accept: ".csv,.tsv,.txt", required: true }, "whole");
  ask(
    `Add a roster to ${project}`,
    "A CSV file with a column of user names, and perhaps of mail addresses.",
    [input],
    "Read it",
    async () => {
      const fields = { project, roster: await textOf(input.querySelector("input")?.files?.[0] ?? new Blob()) };
      /** @type {Api.User[]} */
      const users = await call("POST", "rosters", { ...fields, dry_run: true });
      const rows = users.map((user) => [user.name, user.projects[project], user.email, user.new ? "new" : "known"]);
      return () =>
        ask(
          `Add ${count(users.length, "user")}?`,
          table(["User", "Role", "Mail", "Account"], rows),
          [],
          "Add them",
          async () => {
            /** @type {Api.User[]} */
            const added = await call("POST", "rosters", fields);
            return () => showTokens(added);
          },
        );
    },
  );
}

/** @param {string} project @param {string} name */
export function removeUser(project, name) {
  ask(`Remove ${name} from ${project}`, "They lose their access and their coming seats at once.", [], "Remove", () =>
    call("DELETE", `users/${encodeURIComponent(name)}`, { projects: project }),
  );
}
