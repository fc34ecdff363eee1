// A chart of hosts over time that can be zoomed, pointed at and saved.

class Gantt {
  // The options: describe(bar), labelOf(bar), home(), and perhaps onView(view), onClick(bar), origin, homeCaption.
  constructor(container, options) {
    Object.assign(this, { options, data: { hosts: [], bars: [] } });
    const button = (caption, title, onclick) => element("button", { title, ariaLabel: title, onclick }, caption);
    const tools = element(
      "div",
      { className: "tools" },
      button("←", "Earlier", () => this.move(-0.5, 1)),
      button("→", "Later", () => this.move(0.5, 1)),
      button("+", "Zoom in", () => this.move(0, 0.5)),
      button("−", "Zoom out", () => this.move(0, 2)),
      button(options.homeCaption ?? "All", "Reset the view", () => this.goHome()),
      button("Save SVG", "Save as SVG", () => this.save()),
      element("span", { className: "quiet" }, "Drag to zoom; double-click to reset."),
    );
    this.canvas = element("canvas");
    this.svg = svgElement("svg", {});
    this.box = element("div", { className: "box", hidden: true });
    this.tip = element("div", { className: "tip", hidden: true });
    this.area = element("div", { className: "gantt" }, this.canvas, this.svg, this.box);
    container.append(tools, this.area, this.tip);
    this.listen();
    this.view = options.home();
    new ResizeObserver(() => this.frame?.fullWidth !== this.area.clientWidth && this.draw()).observe(tools);
  }

  // The data: hosts, bars, and perhaps free, now and band.
  show(data) {
    if (data.hosts.length !== this.data.hosts.length) Object.assign(this.view, { top: 0, bottom: data.hosts.length });
    const present = new Set(data.bars.map((bar) => bar[1]));
    this.kinds = Object.keys(LOOKS).filter((what) => present.has(what));
    this.data = data;
    this.draw();
  }

  look(changes, byUser = true) {
    Object.assign(this.view, changes);
    this.draw();
    if (byUser) this.options.onView?.(this.view);
  }

  goHome() {
    this.look({ ...this.options.home(), top: 0, bottom: this.data.hosts.length });
  }

  move(by, scale) {
    const { start, end } = this.view, middle = (start + end) / 2 + by * (end - start);
    const half = Math.max(5, Math.min(2e9, (scale * (end - start)) / 2));
    this.look({ start: middle - half, end: middle + half });
  }

  draw() {
    const { hosts, bars, free, now } = this.data;
    if (!hosts.length) return;
    const frame = (this.frame = new Frame(this.area.clientWidth, hosts, this.view));
    const visible = (this.visible = bars.filter((bar) => frame.shows(bar))), isPainted = visible.length > MOST_SHAPES;
    const freeTop = frame.top + frame.height + 28, bottom = free ? freeTop + FREE_HEIGHT : frame.top + frame.height;
    const [key, height] = legend(frame, this.kinds, bottom + 12);
    const area = { x: frame.left, y: frame.top, width: frame.width, height: frame.height };
    const marks = [];
    if (now > this.view.start && now < this.view.end) marks.push(rule(frame.x(now), frame.top - 5, frame.x(now), bottom, "#b3261e"));
    if (!visible.length) {
      marks.push(text(frame.left + frame.width / 2, frame.top + frame.height / 2 - 6, "Nothing is booked here.", { "text-anchor": "middle" }));
    }
    const size = { width: frame.fullWidth, height, viewBox: `0 0 ${frame.fullWidth} ${height}` };
    const svg = svgElement(
      "svg",
      { ...size, "font-family": "Helvetica, Arial, sans-serif", "font-size": 12, role: "img", "aria-label": "Hosts over time" },
      ...hostAxis(frame),
      ...(free ? freeCapacity(frame, free, freeTop) : []),
      ...timeAxis(frame, this.options.origin, bottom),
      ...(isPainted ? [] : shapes(frame, visible, this.options.labelOf)),
      svgElement("rect", { ...area, fill: "none", stroke: "#c3cbd6" }),
      ...marks,
      ...key,
    );
    this.svg.replaceWith(svg);
    this.svg = svg;
    this.canvas.hidden = !isPainted;
    this.canvas.style.cssText = `left: ${area.x}px; top: ${area.y}px; width: ${area.width}px; height: ${area.height}px`;
    if (isPainted) paint(this.canvas, frame, visible);
  }

  listen() {
    const place = (event) => {
      const { left, top } = this.area.getBoundingClientRect();
      return [event.clientX - left, event.clientY - top];
    };
    let from = null;
    const isDrag = (to) => from && Math.abs(to[0] - from[0]) > 6;
    const end = () => ([from, this.box.hidden, this.tip.hidden] = [null, true, true]);
    this.area.ondblclick = () => this.goHome();
    this.area.onpointerleave = this.area.onpointercancel = end;
    this.area.onpointerdown = (event) => {
      from = this.frame && place(event);
      this.area.setPointerCapture(event.pointerId);
    };
    this.area.onpointermove = (event) => (isDrag(place(event)) ? this.showBox(from, place(event)) : this.showTip(event, this.barAt(place(event))));
    this.area.onpointerup = (event) => {
      const to = place(event), bar = this.barAt(to);
      if (isDrag(to)) this.look(this.selection(from, to));
      else if (bar) this.options.onClick?.(bar);
      end();
    };
  }

  // A drag that is nearly level selects time alone.
  selection(from, to) {
    const { frame, view } = this, [start, end] = [from[0], to[0]].sort((a, b) => a - b).map((x) => frame.time(x));
    const [top, bottom] = [from[1], to[1]].sort((a, b) => a - b).map((y) => frame.row(y));
    const rows = { top: Math.max(view.top, Math.floor(top)), bottom: Math.min(view.bottom, Math.ceil(bottom)) };
    return { start, end: Math.max(end, start + 10), ...(Math.abs(to[1] - from[1]) > 25 && rows.top < rows.bottom ? rows : {}) };
  }

  showBox(from, to) {
    const { start, end, top, bottom } = { ...this.view, ...this.selection(from, to) };
    const { x, y, width, height } = this.frame.box([0, "", start, end, top, bottom]);
    this.box.style.cssText = `left: ${x}px; top: ${y}px; width: ${width}px; height: ${height}px`;
    [this.box.hidden, this.tip.hidden] = [false, true];
  }

  barAt([x, y]) {
    const frame = this.frame;
    if (!frame || x < frame.left || y < frame.top || y > frame.top + frame.height) return undefined;
    const row = frame.row(y), within = (pixels) => {
      const [early, late] = [frame.time(x - pixels), frame.time(x + pixels)];
      return this.visible.findLast((bar) => bar[2] <= late && bar[3] >= early && bar[4] <= row && bar[5] >= row);
    };
    return within(0.5) ?? within(3);
  }

  showTip(event, bar) {
    this.tip.hidden = !bar;
    this.area.style.cursor = bar && this.options.onClick ? "pointer" : "crosshair";
    if (!bar) return;
    const { origin, describe } = this.options, when = (time) => (origin === undefined ? span(time, 4) : exactTime(origin + time));
    const { hosts } = this.data, band = bar[1] === "out" ? 1 : (this.data.band ?? 1);
    const [first, stop] = [band * Math.floor(bar[4] / band), Math.min(hosts.length, band * Math.ceil(bar[5] / band))];
    const ends = [...new Set([hosts[first], hosts[stop - 1]])];
    const step = `${CAPTIONS[bar[1]] ?? bar[1]} ${band > 1 ? "among" : "on"} ${ends.join(" to ")}`;
    this.tip.textContent = [...describe(bar), step, `${when(bar[2])} to ${when(bar[3])} (${span(bar[3] - bar[2])})`].filter(Boolean).join("\n");
    const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - this.tip.offsetWidth - 6);
    const top = event.clientY + (event.clientY + this.tip.offsetHeight + 22 > innerHeight ? -this.tip.offsetHeight - 12 : 16);
    this.tip.style.cssText = `left: ${left}px; top: ${top}px`;
  }

  save() {
    const figure = this.svg.cloneNode(true), { left, top, width, height } = this.frame;
    if (!this.canvas.hidden) figure.prepend(svgElement("image", { x: left, y: top, width, height, href: this.canvas.toDataURL() }));
    figure.prepend(svgElement("rect", { width: "100%", height: "100%", fill: "#fff" }));
    const xml = new XMLSerializer().serializeToString(figure).replace(/[\x00-\x1f]/g, " ");
    element("a", { href: URL.createObjectURL(new Blob([xml], { type: "image/svg+xml" })), download: "schedule.svg" }).click();
  }
}
