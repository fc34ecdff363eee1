// Forms and dialogs, which show what went wrong and keep what was typed.

import { element } from "../common.js";
import { messageOf } from "./api.js";
import { refreshNow } from "./live.js";
import { button, buttons, fields } from "./widgets.js";

/** @import { Child } from "../common.js" */
/** @typedef {Record<string, string>} Values */

/** @param {HTMLFormElement} node */
export const valuesOf = (node) => /** @type {Values} */ (Object.fromEntries(new FormData(node)));

/**
 * @param {Child[]} content @param {string} caption @param {(values: Values) => Promise<unknown>} action
 * @param {Child[]} otherButtons
 */
export function form(content, caption, action, ...otherButtons) {
  const complaint = element("p", { className: "trouble", role: "alert" });
  const submit = element("button", { className: "main" }, caption);
  const node = element("form", {}, ...content, complaint, buttons(submit, ...otherButtons));
  node.onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    [complaint.textContent, submit.ariaDisabled] = ["", "true"]; // a disabled button would lose the focus
    await action(valuesOf(node)).catch((error) => {
      complaint.textContent = messageOf(error);
    });
    submit.ariaDisabled = null;
  };
  return node;
}

/** @param {string} title @param {(close: () => void) => Child[]} content */
function openDialog(title, content) {
  const dialog = element("dialog", { ariaLabel: title, onclose: () => dialog.remove() });
  dialog.append(element("h2", {}, title), element("div", {}, ...content(() => dialog.close())));
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} title @param {Child[]} content */
export const tell = (title, ...content) =>
  openDialog(title, (close) => [...content, buttons(button("Close", close, { autofocus: true }))]);

/**
 * If the action returns a function, that is called once the dialog has closed, and may open another.
 * @param {string} title @param {Child} explanation @param {Child[]} inputs @param {string} caption
 * @param {(values: Values) => Promise<unknown>} action
 */
export function ask(title, explanation, inputs, caption, action) {
  openDialog(title, (close) => {
    /** @param {Values} values */
    const act = async (values) => {
      const next = await action(values);
      close();
      refreshNow();
      if (typeof next === "function") next();
    };
    const back = button("Go back", close, { autofocus: !inputs.some(Boolean) });
    return [form([element("div", {}, explanation), fields(...inputs)], caption, act, back)];
  });
}

/** For a button that needs no question first. @param {() => Promise<unknown>} action */
export const atOnce = (action) => () =>
  action().then(refreshNow, (error) => tell("That did not work", element("p", { role: "alert" }, messageOf(error))));
