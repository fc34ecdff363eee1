"use strict";
// Users' text only ever enters a page through these, as text nodes.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function svgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function table(header, rows, ifEmpty) {
  if (!rows.length) return element("p", { className: "quiet" }, ifEmpty);
  const line = (cells, tag) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell ?? "")));
  const body = rows.map((cells) => line(cells, "td"));
  return element("table", {}, element("thead", {}, line(header, "th")), element("tbody", {}, ...body));
}

function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

function span(seconds, mostUnits = 2) {
  let left = Math.round(Math.abs(seconds));
  const parts = [];
  for (const [unit, size] of [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]]) {
    if (left >= size || parts.length) parts.push(left >= size ? Math.floor(left / size) + unit : "");
    left %= size;
  }
  return (seconds < 0 ? "−" : "") + (parts.slice(0, mostUnits).filter(Boolean).join(" ") || "0");
}

function localTime(seconds, parts = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" }) {
  return new Date(seconds * 1000).toLocaleString(undefined, { hourCycle: "h23", ...parts });
}

const exactTime = (seconds) => localTime(seconds, { dateStyle: "medium", timeStyle: "medium" });
