// Draws bars of [lease, what, start, end, top, bottom] as an SVG figure.

const LOOKS = {
  "best-effort": ["#6fb1e0", "#4e9bd4", "#93c6ea"],
  reservation: ["#d55e00", "#e2711d"],
  immediate: ["#cc79a7", "#d98fb8"],
  deadline: ["#1b9e77", "#3fb38f"],
  lost: ["#c4c9d1"],
  suspend: ["#f5c400"],
  resume: ["#6a3d9a"],
  migrate: ["#111111"],
  transfer: ["#8c6d31"],
  boot: ["#b2df8a"],
  shutdown: ["#737d8c"],
  out: ["#e6d9d9"],
};
const CAPTIONS = { lost: "lost work", out: "out of use", transfer: "image transfer", migrate: "migration" };
const TICK_STEPS = [1, 5, 15, 30, 60, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200].concat(
  [1, 2, 5, 7, 14, 30, 60, 180, 365, 1825, 7300].map((days) => days * 86400),
);
const MOST_SHAPES = 4000; // beyond which bars are painted as pixels
const INK = "#1c2430", QUIET = "#5b6675", GRID = "#e8ecf1", LETTER_WIDTH = 6.9, FREE_HEIGHT = 64;

const colourOf = ([lease, what]) => LOOKS[what][lease % LOOKS[what].length];
const text = (x, y, words, more) => svgElement("text", { x, y, fill: QUIET, ...more }, words);
const rule = (x1, y1, x2, y2, stroke = GRID) => svgElement("line", { x1, y1, x2, y2, stroke });
const tenths = (number) => Math.round(number * 10) / 10;

class Frame {
  constructor(width, hosts, view) {
    Object.assign(this, { view, hosts, fullWidth: width, top: 24 });
    const longestName = hosts.reduce((most, name) => Math.max(most, name.length), 6);
    this.left = Math.round(Math.min(width / 4, 12 + LETTER_WIDTH * longestName));
    this.width = Math.max(50, width - this.left - 6);
    this.height = Math.max(120, Math.min(440, 72 * hosts.length));
  }

  x(time) { return this.left + (this.width * (time - this.view.start)) / (this.view.end - this.view.start); }
  y(row) { return this.top + (this.height * (row - this.view.top)) / (this.view.bottom - this.view.top); }
  time(x) { return this.view.start + ((x - this.left) / this.width) * (this.view.end - this.view.start); }
  row(y) { return this.view.top + ((y - this.top) / this.height) * (this.view.bottom - this.view.top); }

  shows(bar) {
    const view = this.view;
    return bar[3] > view.start && bar[2] < view.end && bar[5] > view.top && bar[4] < view.bottom;
  }

  box(bar) {
    const x = Math.max(this.left, this.x(bar[2])), y = Math.max(this.top, this.y(bar[4]));
    const right = Math.min(this.left + this.width, this.x(bar[3]));
    return { x, y, width: right - x, height: Math.min(this.top + this.height, this.y(bar[5])) - y };
  }
}

// `origin` is the moment that times count from, if they are to be shown as dates.
function timeAxis(frame, origin, bottom) {
  const { start, end } = frame.view, nodes = [];
  const least = ((end - start) * (frame.width < 500 ? 60 : 85)) / frame.width;
  const step = TICK_STEPS.find((each) => each >= least) ?? Math.ceil(least / 86400) * 86400;
  const offset = (time) => (origin === undefined ? 0 : origin - 60 * new Date((origin + time) * 1000).getTimezoneOffset());
  for (let clock = Math.floor((start + offset(start)) / step) * step; clock - offset(end) < end; clock += step) {
    const time = clock - offset(clock - offset(start)), x = tenths(frame.x(time));
    if (time < start || time >= end) continue;
    const parts = clock % 86400 ? { timeStyle: step < 60 ? "medium" : "short" } : { month: "short", day: "numeric" };
    const label = origin === undefined ? span(time, 4) : localTime(origin + time, parts);
    nodes.push(rule(x, frame.top - 5, x, bottom, "#1c243018"));
    if (x + LETTER_WIDTH * label.length < frame.fullWidth) nodes.push(text(x, frame.top - 9, label));
  }
  return nodes;
}

function hostAxis(frame) {
  const { top, bottom } = frame.view, nodes = [], rowHeight = frame.height / (bottom - top);
  const fits = Math.floor((frame.left - 6) / LETTER_WIDTH);
  for (let row = top; row < bottom; row += Math.ceil(18 / rowHeight)) {
    const name = frame.hosts[row], label = name.length > fits ? `…${name.slice(1 - fits)}` : name;
    nodes.push(text(frame.left - 6, tenths(frame.y(row + 0.5) + 4), label, { "text-anchor": "end" }));
    if (rowHeight >= 18) nodes.push(rule(frame.left, frame.y(row), frame.left + frame.width, frame.y(row)));
  }
  return nodes;
}

function shapes(frame, bars, labelOf) {
  return bars.flatMap((bar) => {
    const { x, y, width, height } = frame.box(bar), isRoomy = width > 5 && height > 5;
    // What is brief is widened a little, so that a suspend can be seen in a day.
    const size = { x: tenths(x), y: tenths(y), width: tenths(Math.max(width, 0.6)), height: tenths(Math.max(height, 0.3)) };
    const outline = isRoomy ? { stroke: "#fff", "stroke-width": 0.6 } : {};
    const rectangle = svgElement("rect", { ...size, ...outline, fill: colourOf(bar), "data-lease": bar[0] });
    const label = height >= 14 && width >= 24 ? labelOf(bar) : "", fits = Math.floor((width - 7) / LETTER_WIDTH);
    if (!label) return [rectangle];
    const words = label.length > fits ? `${label.slice(0, fits - 1)}…` : label;
    const fill = ["reservation", "deadline"].includes(bar[1]) ? "#fff" : INK;
    return [rectangle, text(tenths(x + 4), tenths(y + Math.min(15, height / 2 + 4)), words, { fill, "pointer-events": "none" })];
  });
}

function paint(canvas, frame, bars) {
  const scale = 2, width = (canvas.width = frame.width * scale), height = (canvas.height = frame.height * scale);
  const context = canvas.getContext("2d"), image = context.createImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer), packed = {};
  for (const colour of Object.values(LOOKS).flat()) {
    packed[colour] = parseInt(`ff${colour.slice(5)}${colour.slice(3, 5)}${colour.slice(1, 3)}`, 16);
  }
  // A bar has the pixels whose middles it covers, so that the picture is as full as the site was.
  const pixel = (place, most) => Math.max(0, Math.min(most, Math.round(place * scale)));
  for (const bar of bars) {
    const left = pixel(frame.x(bar[2]) - frame.left, width), right = pixel(frame.x(bar[3]) - frame.left, width);
    if (left === right) continue;
    const colour = packed[colourOf(bar)], bottom = pixel(frame.y(bar[5]) - frame.top, height);
    for (let y = pixel(frame.y(bar[4]) - frame.top, height); y < bottom; y++) pixels.fill(colour, y * width + left, y * width + right);
  }
  context.putImageData(image, 0, 0);
}

// `free` is pairs of a time and the cores that are free from then on.
function freeCapacity(frame, free, top) {
  const most = Math.max(1, ...free.map(([, cores]) => cores)), bottom = top + FREE_HEIGHT, right = frame.left + frame.width;
  const x = (time) => tenths(Math.max(frame.left, Math.min(right, frame.x(time))));
  const steps = free.map(([time, cores]) => `H${x(time)}V${tenths(bottom - (FREE_HEIGHT * cores) / most)}`);
  const ending = { "text-anchor": "end" };
  return [
    svgElement("path", { d: `M${frame.left} ${bottom}${steps.join("")}H${right}V${bottom}Z`, fill: "#cdebd9", stroke: "#1b9e77" }),
    text(right, top - 6, "Free cores", { fill: INK, ...ending }),
    text(frame.left - 6, top + 9, most.toLocaleString("en"), ending),
    text(frame.left - 6, bottom, "0", ending),
  ];
}

function legend(frame, kinds, top) {
  let x = frame.left, y = top;
  const nodes = kinds.flatMap((what) => {
    const caption = CAPTIONS[what] ?? what, width = 30 + LETTER_WIDTH * caption.length;
    if (x + width > frame.fullWidth) [x, y] = [frame.left, y + 18];
    x += width;
    return [svgElement("rect", { x: x - width, y, width: 11, height: 11, rx: 2, fill: LOOKS[what][0] }), text(x - width + 16, y + 10, caption)];
  });
  return [nodes, y + 16];
}
