// The report on one or more simulations, whose data is in PACKED.

import { byId, count, element, span, table } from "../common.js";
import { GRID, INK } from "../drawing.js";
import { Gantt } from "../gantt.js";

const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#555555"];
const DASHES = ["solid", "dash", "dot"];
const whole = (number) => number.toLocaleString("en");
const decimal = (digits) => (number) =>
  number.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
// Each is a caption, how it is spelled, and whether it is shown when it is zero in every run.
const FIGURES = {
  leases: ["Leases", whole, true],
  done: ["Done", whole, true],
  rejected: ["Rejected", whole],
  failed: ["Failed", whole],
  unfinished: ["Never finished", whole],
  skipped: ["Skipped", whole],
  makespan: ["Makespan", span, true],
  utilization: ["Utilization", (share) => `${(100 * share).toFixed(1)} %`, true],
  mean_wait: ["Mean wait", span],
  max_wait: ["Longest wait", span],
  mean_bounded_slowdown: ["Mean slowdown", decimal(2)],
  preemptions: ["Preemptions", whole],
  revenue: ["Revenue", decimal(2)],
  welfare: ["Welfare", decimal(2)],
  fairness_index: ["Fairness", decimal(3)],
};

// Plotly reads a little HTML in its labels.
const inert = (words) =>
  words.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;").replace(/%/g, "&#37;");

async function unpack() {
  const bytes = Uint8Array.from(atob(PACKED), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function figuresOf(runs) {
  return Object.entries(FIGURES).filter(([key, [, , always]]) => always || runs.some((run) => run.summary[key]));
}

function showSummary(runs) {
  const shown = figuresOf(runs);
  const rows = runs.map((run) => [
    element("span", {}, element("span", { className: "dot", style: `background: ${run.colour}` }), run.name),
    ...shown.map(([key, [, spell]]) => (key in run.summary ? spell(run.summary[key]) : "")),
  ]);
  byId("summary").append(table(["Run", ...shown.map(([, [caption]]) => caption)], rows));
}

function showGantts(runs) {
  const start = Math.min(...runs.map((run) => run.times[0])),
    end = Math.max(start + 60, ...runs.map((run) => run.times.at(-1)));
  const charts = runs.map((run) => {
    const { facts, leases, hosts, bars } = run.gantt,
      rows = new Map(leases.map((row) => [row[0], row]));
    const leaseOf = ([id]) => Object.fromEntries(facts.map((name, place) => [name, rows.get(id)[place]]));
    const section = element("section", {}, element("h2", {}, runs.length > 1 ? `Schedule: ${run.name}` : "Schedule"));
    byId("gantts").append(section);
    const chart = new Gantt(section, {
      origin: run.summary.origin && Date.parse(run.summary.origin) / 1000,
      home: () => ({ start, end }),
      labelOf: (bar) => (leaseOf(bar).kind === bar[1] ? leaseOf(bar).name || String(bar[0]) : ""),
      describe(bar) {
        const { id, name, project, state, vms, duration, submitted, reason } = leaseOf(bar);
        const asked = `${count(vms, "VM")} for ${span(duration)}, submitted at ${span(submitted, 4)}`;
        return [
          [`Lease ${id}`, name !== String(id) && name, project !== "default" && project, state]
            .filter(Boolean)
            .join(" · "),
          asked,
          reason,
        ];
      },
      onView: ({ start, end }) => {
        for (const other of charts) other.look({ start, end }, false);
      },
    });
    chart.show({ hosts, bars });
    return chart;
  });
}

function plot(title, traces, xaxis, yaxis, ...controls) {
  const area = element("div", { className: "plot" });
  const save = () =>
    Plotly.downloadImage(area, {
      format: "svg",
      filename: title.toLowerCase().replaceAll(" ", "-"),
      width: 640,
      height: 360,
    });
  const tools = element(
    "div",
    { className: "tools" },
    element("h2", {}, title),
    ...controls,
    element("button", { onclick: save }, "Save SVG"),
  );
  byId("plots").append(element("section", {}, tools, area));
  const axis = ({ title, ...rest }) => ({
    title: { text: title },
    gridcolor: GRID,
    zeroline: false,
    automargin: true,
    ...rest,
  });
  const draw = (data, x, y) =>
    Plotly.react(
      area,
      data,
      {
        margin: { t: 8, r: 12, b: 40, l: 50 },
        font: { family: "Helvetica, Arial, sans-serif", size: 12, color: INK },
        showlegend: data.length > 1 && data.length <= 6,
        legend: { orientation: "h", y: 1, yanchor: "bottom" },
        hoverlabel: { namelength: -1 },
        xaxis: axis(x),
        yaxis: axis({ rangemode: "tozero", ...y }),
      },
      { responsive: true, displayModeBar: false },
    );
  // Drawn once the grid has all its cells, and so its widths.
  return { draw, drawn: Promise.resolve().then(() => draw(traces, xaxis, yaxis)) };
}

function unitFor(seconds) {
  return (
    [
      ["days", 86400],
      ["hours", 3600],
      ["minutes", 60],
    ].find(([, size]) => seconds >= 3 * size) ?? ["seconds", 1]
  );
}

function showCurves(runs) {
  const line = (run, x, y, shape) => ({
    x,
    y,
    name: inert(run.name),
    mode: "lines",
    line: { color: run.colour, dash: run.dash, width: 1.4, shape },
  });
  const [unit, size] = unitFor(Math.max(...runs.map((run) => run.times.at(-1) - run.times[0])));
  const overTime = (title, key, yTitle) =>
    plot(
      title,
      runs.map((run) =>
        line(
          run,
          run.times.map((time) => time / size),
          run[key],
          "hv",
        ),
      ),
      { title: unit },
      { title: yTitle },
    );
  const spread = (title, key, scale, xaxis) =>
    plot(
      title,
      runs.map((run) =>
        line(
          run,
          run[key].map(([amount]) => scale(amount)),
          run[key].map(([, share]) => share),
          "hv",
        ),
      ),
      xaxis,
      { title: "% of best-effort leases" },
    );
  const plots = [];
  if (runs.some((run) => run.times.length > 1))
    plots.push(overTime("Utilization", "utilization", "% of cores at work"));
  if (runs.some((run) => run.waits.length)) {
    const logarithmic = (marks, spell) => ({
      type: "log",
      tickvals: marks,
      ticktext: marks.map((mark) => spell(mark)),
    });
    const waits = logarithmic([1, 10, 60, 600, 3600, 21600, 86400, 604800, 2592000], (mark) =>
      mark > 1 ? span(mark) : "≤ 1s",
    );
    plots.push(
      overTime("Queue length", "queue", "leases waiting"),
      spread("Waiting time", "waits", (wait) => Math.max(1, wait), { title: "waited at most", ...waits }),
      spread("Bounded slowdown", "slowdowns", (slowdown) => slowdown, {
        title: "slowdown at most",
        ...logarithmic([1, 2, 5, 10, 100, 1e3, 1e4, 1e5], whole),
      }),
    );
  }
  if (runs.some((run) => run.summary.revenue)) plots.push(overTime("Revenue", "revenue", "earned so far"));
  return plots;
}

function showProjects(runs) {
  const used = (run, name) => run.summary.projects?.[name]?.used_share ?? 0;
  const names = [...new Set(runs.flatMap((run) => Object.keys(run.summary.projects ?? {})))];
  const shown = names.sort((a, b) => used(runs[0], b) - used(runs[0], a)).slice(0, 20),
    x = shown.map(inert);
  if (!shown.length) return [];
  const bars = runs.map((run) => ({
    type: "bar",
    name: inert(run.name),
    x,
    y: shown.map((name) => 100 * used(run, name)),
    marker: { color: run.colour },
  }));
  const due = shown.map((name) => 100 * runs.find((run) => run.summary.projects?.[name]).summary.projects[name].share);
  const marks = {
    name: "share by weight",
    x,
    y: due,
    mode: "markers",
    marker: { symbol: "diamond", color: INK, size: 8 },
  };
  const title = names.length > shown.length ? `the ${shown.length} busiest projects` : "";
  return [plot("Project shares", [...bars, marks], { title, type: "category" }, { title: "% of all use" })];
}

function showComparison(runs) {
  const options = figuresOf(runs).map(([key, [caption]]) =>
    element("option", { value: key, selected: key === "mean_wait" }, caption),
  );
  const choice = element(
    "select",
    { ariaLabel: "Figure to compare", onchange: () => comparison.draw(...chosen()) },
    ...options,
  );
  const chosen = () => {
    const [caption, spell] = FIGURES[choice.value],
      amounts = runs.map((run) => run.summary[choice.value] ?? 0);
    const [unit, size] = spell === span ? unitFor(Math.max(...amounts)) : ["", 1],
      rows = runs.map((_, row) => row);
    const names = runs.map((run) => inert(run.name));
    const bars = {
      type: "bar",
      orientation: "h",
      y: rows,
      x: amounts.map((amount) => amount / size),
      marker: { color: runs.map((run) => run.colour) },
    };
    const labels = { text: names, textposition: "auto", insidetextanchor: "start", hoverinfo: "text+x" };
    return [
      [{ ...bars, ...labels }],
      { title: unit ? `${caption}, ${unit}` : caption },
      { autorange: "reversed", visible: false },
    ];
  };
  const comparison = plot("Runs compared", ...chosen(), choice);
  return comparison;
}

unpack().then(async (runs) => {
  runs.forEach((run, place) => {
    const { leases, done, rejected, failed } = run.summary;
    run.summary.unfinished = leases - done - rejected - failed;
    run.colour = COLOURS[place % COLOURS.length];
    run.dash = DASHES[Math.floor(place / COLOURS.length) % DASHES.length];
  });
  showSummary(runs);
  if (runs[0].gantt) showGantts(runs);
  const plots = [...(runs.length > 1 ? [showComparison(runs)] : []), ...showCurves(runs), ...showProjects(runs)];
  await Promise.all(plots.map((each) => each.drawn));
  const about =
    runs.length > 1
      ? count(runs.length, "run")
      : `${count(runs[0].summary.leases, "lease")} on ${count(runs[0].gantt.hosts.length, "host")}`;
  byId("subtitle").textContent = about + (runs[0].gantt ? "" : "; a report on up to six also draws their schedules");
});
