// Shows the report that is in PACKED. Its table and figures are worked out already.

import { byId, count, element, exactTime, span, table } from "../common.js";
import { Gantt } from "../gantt.js";

const SAVED_WIDTH = 720;

/** @returns {Promise<StudyReport>} */
async function unpack() {
  const bytes = Uint8Array.from(atob(PACKED), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** @param {StudyReport} report */
function showSummary({ table: [header, ...rows], colours, errors }) {
  const dotted = rows.map(([name, ...cells], row) => [
    element("span", {}, element("span", { className: "dot", style: `background: ${colours[row]}` }), name),
    ...cells,
  ]);
  byId("summary").append(table(header, dotted));
  byId("summary").after(...errors.map((error) => element("p", { className: "trouble" }, `Failed: ${error}`)));
}

/** @param {Schedule} schedule @param {number | undefined} origin */
function wordsFor({ leases, outages }, origin) {
  const byNumber = new Map(leases.map((lease) => [lease.id, lease]));
  const when = (/** @type {number} */ time) => (origin === undefined ? span(time, 4) : exactTime(origin + time));
  /** @type {Pick<import("../gantt.js").GanttOptions, "labelOf" | "describe">} */
  const words = {
    labelOf: ([id, what]) =>
      what === "out" ? "out of use" : byNumber.get(id)?.kind === what ? byNumber.get(id)?.name || String(id) : "",
    describe([id, , start, , top]) {
      const lease = byNumber.get(id);
      if (!lease) {
        const here = outages.filter((each) => each.start === start && each.rows.some(([first]) => first === top));
        return here.map(
          ({ hosts, reason, end }) => `${hosts}: ${reason}, from ${when(start)}${end ? ` to ${when(end)}` : ""}`,
        );
      }
      const { name, project, state, vms, duration, submitted, reason } = lease;
      const title = [`Lease ${id}`, name !== String(id) && name, project !== "default" && project, state]
        .filter(Boolean)
        .join(" · ");
      return [title, `${count(vms, "VM")} for ${span(duration)}, submitted at ${when(submitted)}`, reason];
    },
  };
  return words;
}

/** @param {StudyReport} report */
function showSchedules({ schedules, period: [start, end] }) {
  /** @type {Gantt[]} */
  const charts = schedules.map((schedule) => {
    const section = element(
      "section",
      {},
      element("h2", {}, schedules.length > 1 ? `Schedule: ${schedule.name}` : "Schedule"),
    );
    const origin = schedule.origin ? Date.parse(schedule.origin) / 1000 : undefined;
    byId("gantts").append(section);
    const chart = new Gantt(section, {
      ...wordsFor(schedule, origin),
      origin,
      home: () => ({ start, end }),
      onView({ start, end }) {
        for (const other of charts) other.look({ start, end }, false);
      },
    });
    chart.show(schedule);
    return chart;
  });
}

/** Returns what draws it. @param {() => PlotlyFigure} chosen @param {Node[]} controls */
function addPlot(chosen, ...controls) {
  const area = element("div", { className: "plot" });
  const save = () => {
    const { title, height } = chosen().layout;
    return Plotly.downloadImage(area, {
      format: "svg",
      filename: title.text.toLowerCase().replace(/\W+/g, "-"),
      width: SAVED_WIDTH,
      height,
    });
  };
  const tools = element("div", { className: "tools" }, ...controls, element("button", { onclick: save }, "Save SVG"));
  byId("plots").append(element("section", {}, area, tools));
  return () => {
    area.style.height = `${chosen().layout.height}px`;
    return Plotly.react(area, { ...structuredClone(chosen()), config: { responsive: true, displayModeBar: false } });
  };
}

/** @param {StudyReport["compared"]} compared */
function addComparison(compared) {
  const options = Object.entries(compared).map(([value, { layout }]) =>
    element("option", { value, selected: value === "mean_wait" }, layout.title.text),
  );
  const choice = element("select", { ariaLabel: "Figure to compare" }, ...options);
  choice.onchange = addPlot(() => compared[choice.value], choice);
  return () => choice.dispatchEvent(new Event("change"));
}

unpack().then(async (report) => {
  showSummary(report);
  showSchedules(report);
  const comparison = Object.keys(report.compared).length ? [addComparison(report.compared)] : [];
  const plots = [...comparison, ...Object.values(report.figures).map((each) => addPlot(() => each))];
  await Promise.all(plots.map((draw) => draw())); // once the grid has all its cells, and so its widths
  byId("subtitle").textContent = report.about;
});
