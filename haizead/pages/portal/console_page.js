// A VM's console. The daemon emulates the terminal; this shows its rows and sends the keys.

import { element, quiet } from "../common.js";
import { hrefOf, setting } from "./address.js";
import { call, openScreen } from "./api.js";
import { patch } from "./patch.js";
import { button, buttons, link } from "./widgets.js";

/** @type {Record<string, string>} */
const CURSOR_KEYS = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D", Home: "H", End: "F" };
/** @type {Record<string, string>} */
const KEYS = {
  Enter: "\r",
  Backspace: "\x7f",
  Tab: "\t",
  Escape: "\x1b",
  Delete: "\x1b[3~",
  PageUp: "\x1b[5~",
  PageDown: "\x1b[6~",
};

/** What a terminal sends for it, unless it is text or the browser's. @param {KeyboardEvent} event @param {boolean} isForAnApplication */
function sequenceFor({ key, ctrlKey, shiftKey, altKey, metaKey }, isForAnApplication) {
  if (metaKey || (shiftKey && (ctrlKey || key === "Tab"))) return undefined;
  if (key in CURSOR_KEYS) return `\x1b${isForAnApplication ? "O" : "["}${CURSOR_KEYS[key]}`;
  return ctrlKey && !altKey && /^[@-_a-z]$/.test(key) ? String.fromCharCode(key.charCodeAt(0) & 31) : KEYS[key];
}

/** @param {string} id @returns {Page} */
export function consolePage(id) {
  const machine = setting("machine");
  const screen = element("div", { className: "screen", tabIndex: 0, role: "group", ariaLabel: "Screen" });
  const keyboard = element("textarea", {
    className: "keyboard",
    ariaLabel: "Type into the console",
    autocapitalize: "off",
    spellcheck: false,
  });
  const state = element("div", { className: "buttons", role: "status" });
  /** @type {WebSocket | undefined} */
  let socket;
  let isForAnApplication = false;
  /** @param {string} keys */
  const type = (keys) => socket?.readyState === WebSocket.OPEN && socket.send(keys);

  /** @param {MessageEvent<string>} message */
  function draw({ data }) {
    /** @type {{rows: Record<string, string[][]>, application_keys: boolean}} */
    const { rows, application_keys } = JSON.parse(data);
    isForAnApplication = application_keys;
    for (const [row, runs] of Object.entries(rows)) {
      while (screen.children.length <= Number(row)) screen.append(element("div"));
      patch(screen.children[Number(row)], ...runs.map(([words, className]) => element("span", { className }, words)));
    }
  }

  function connect() {
    let why = "The console cannot be opened. The lease must be active, and on real hosts.";
    patch(state, "Connecting…");
    socket = Object.assign(openScreen(Number(id), machine), {
      onmessage: draw,
      onopen() {
        why = "The console is closed.";
        patch(state, "Connected. Press Enter if you see no prompt.");
        keyboard.focus({ preventScroll: true });
      },
      onclose: (/** @type {CloseEvent} */ { reason }) =>
        patch(state, reason ? `Closed: ${reason}.` : why, button("Connect again", connect)),
    });
  }

  keyboard.onkeydown = (event) => {
    const keys = sequenceFor(event, isForAnApplication);
    if (!keys) return;
    event.preventDefault();
    type(keys);
  };
  const flush = () => {
    type(keyboard.value.replaceAll("\n", "\r"));
    keyboard.value = "";
  };
  keyboard.oninput = (event) => /** @type {InputEvent} */ (event).isComposing || flush();
  keyboard.addEventListener("compositionend", flush);
  screen.onclick = () => getSelection()?.isCollapsed && keyboard.focus({ preventScroll: true });
  const forTouch = Object.entries({
    Enter: "\r",
    Tab: "\t",
    Esc: "\x1b",
    "Ctrl-C": "\x03",
    "Ctrl-D": "\x04",
    Up: "\x1b[A",
  });
  const keys = buttons(...forTouch.map(([caption, sequence]) => button(caption, () => type(sequence))));
  const help = quiet(
    "Shift-Tab leaves the console. Ctrl-Shift-V pastes. ",
    link(`Back to lease ${Number(id)}`, hrefOf(`lease/${Number(id)}`)),
  );
  return {
    title: `Console of ${machine} in lease ${Number(id)}`,
    content: [element("section", {}, state, keys, keyboard, screen, help)],
    async refresh() {
      if (socket) return;
      await call("GET", `leases/${Number(id)}`); // a WebSocket tells a page nothing of why it was refused
      if (screen.isConnected) connect();
    },
    leave: () => socket?.close(),
  };
}
