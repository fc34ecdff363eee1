// For a visitor whom the daemon does not know.

import { element, quiet } from "../common.js";
import { fetchSession, storeToken } from "./api.js";
import { form } from "./forms.js";
import { field, fields } from "./widgets.js";

/** @param {string} why they were signed out, if they were @param {() => void} onSignedIn @returns {Page} */
export function signInPage(why, onSignedIn) {
  const inputs = fields(
    field("Token", "token", { type: "password", required: true, autocomplete: "current-password" }, "whole"),
    field("Stay signed in on this device", "stay", { type: "checkbox" }),
  );
  const signIn = form([inputs], "Sign in", async ({ token, stay }) => {
    if (!/^[\w-]+$/.test(token.trim())) throw new Error("a token is one word, and begins with haizea_");
    const { refusal } = await fetchSession(token.trim());
    if (refusal) throw new Error(refusal);
    storeToken(token.trim(), Boolean(stay));
    onSignedIn();
  });
  const notice = why && element("p", { className: "trouble" }, `You are not signed in: ${why}.`);
  const help = quiet("Your teacher, your project's manager or the site's operator gives you a token.");
  return { title: "Sign in", content: [element("section", { className: "narrow" }, notice, signIn, help)] };
}
