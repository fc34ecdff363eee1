// The live calendar.

const POLL_MS = 2000, MOST_LISTED = 100;
const REST_FACTOR = 4; // a calendar that is slow to draw is asked for less often
const seconds = (iso) => Date.parse(iso) / 1000;
const titleOf = (lease) => lease.name || `Lease ${lease.id}`;
const lastRun = (lease) => lease.reservations?.findLast((step) => step.type === "vm");
const goesOn = (lease) => lastRun(lease)?.preempted_by && !["done", "cancelled", "failed"].includes(lease.state);
let plan = null, leases = new Map(), chosen = null, version = "", isAsking = false, timer = null, followsNow = true;

const chart = new Gantt(byId("chart"), {
  origin: 0,
  homeCaption: "Now",
  home() {
    const now = Math.floor(Date.now() / 60000) * 60;
    return { start: now - 3600, end: now + 23 * 3600 };
  },
  labelOf: ([id, what]) => (leases.get(id)?.kind === what ? titleOf(leases.get(id)) : what === "out" ? "out of use" : ""),
  describe: ([id]) => (leases.has(id) ? [titleOf(leases.get(id)), factsOf(leases.get(id))] : []),
  onClick: ([id]) => id && choose(id),
  onView(view) {
    const home = this.home();
    followsNow = view.start === home.start && view.end === home.end;
    version = "";
    if (!isAsking) refresh();
  },
});

function factsOf(lease) {
  return [lease.name && `Lease ${lease.id}`, lease.kind, lease.state, count(lease.vms, "VM"), lease.project ?? "another project's"]
    .filter((fact) => fact && fact !== "default")
    .join(" · ");
}

// One question at a time: a view that has changed meanwhile is asked for next.
async function refresh() {
  const began = performance.now(), iso = (time) => new Date(1000 * Math.max(0, Math.round(time))).toISOString();
  clearTimeout(timer);
  const home = chart.options.home();
  if (followsNow && home.start !== chart.view.start) {
    chart.look(home, false);
    version = "";
  }
  const { start, end } = chart.view, hasMoved = () => start !== chart.view.start || end !== chart.view.end;
  const query = new URLSearchParams({ start: iso(start), end: iso(Math.max(1, end)), version });
  isAsking = true;
  let status = `Live, in ${Intl.DateTimeFormat().resolvedOptions().timeZone} time`, isTrouble = false;
  try {
    // Named in full, since fetch refuses an address that has a password in it.
    const response = await fetch(`${location.origin}${location.pathname}.json?${query}`);
    if (!response.ok) throw new Error(await response.text());
    const answer = await response.json();
    version = hasMoved() ? "" : answer.version;
    if (answer.plan) take(answer.plan);
    if (plan.band > 1) status += `; hosts are drawn ${plan.band} to a row`;
    if (plan.is_cut) status += `; only the first ${count(plan.leases.length, "lease")} are shown`;
  } catch (error) {
    [status, isTrouble] = [`Not up to date: ${error instanceof TypeError ? "the daemon does not answer" : error.message}`, true];
  }
  Object.assign(byId("status"), { textContent: status, className: isTrouble ? "trouble" : "quiet" });
  isAsking = false;
  timer = setTimeout(refresh, hasMoved() ? 0 : Math.max(POLL_MS, REST_FACTOR * (performance.now() - began)));
}

function take(fresh) {
  plan = fresh;
  leases = new Map([...plan.leases, ...plan.queue].map((lease) => [lease.id, lease]));
  chart.show({ hosts: plan.hosts, band: plan.band, bars: plan.bars, free: plan.free, now: seconds(plan.now) });
  const when = (iso) => (iso ? localTime(seconds(iso)) : "");
  byId("period").textContent = `${count(plan.hosts.length, "host")}, ${when(plan.start)} to ${when(plan.end)}`;
  const link = (lease) => element("button", { className: "link", onclick: () => choose(lease.id) }, titleOf(lease));
  const own = plan.leases.filter((lease) => lease.project);
  const listed = own.slice(0, MOST_LISTED).map((each) => [link(each), each.kind, each.state, each.vms, when(each.start), goesOn(each) ? "open" : when(each.end)]);
  byId("leases").replaceChildren(
    table(["Lease", "Kind", "State", "VMs", "Start", "End"], listed, "None of yours. Ask for one with “haizea request”."),
    own.length > MOST_LISTED ? element("p", { className: "quiet" }, `and ${own.length - MOST_LISTED} more`) : "",
  );
  const waiting = plan.queue.map((each) => [link(each), each.vms, span(each.duration), when(each.expected_start), each.reason]);
  byId("queue").replaceChildren(table(["Lease", "VMs", "Duration", "Expected start", "Why it waits"], waiting, "Nothing is waiting."));
  showChosen();
}

function choose(id) {
  chosen = id;
  showChosen();
  byId("lease").scrollIntoView({ block: "nearest", behavior: "smooth" });
}

function showChosen() {
  const lease = leases.get(chosen), panel = byId("lease");
  panel.hidden = !lease;
  if (!lease) return;
  const steps = (lease.reservations ?? []).map((step) => [
    step.type === "vm" ? (step.lost ? "lost work" : "work") : step.type,
    step.state,
    exactTime(seconds(step.start)),
    span(seconds(step.end) - seconds(step.start)),
    Object.keys(step.hosts).join(", "),
  ]);
  const ifEmpty = lease.project ? "Nothing is planned for it yet." : "Only its project sees more.";
  panel.replaceChildren(
    element("h2", {}, titleOf(lease)),
    element("p", { className: "quiet" }, factsOf(lease)),
    element("p", {}, lease.reason ?? ""),
    element("p", {}, goesOn(lease) ? `It gives way to lease ${lastRun(lease).preempted_by}, and goes on when there is room.` : ""),
    element("div", { className: "scrolls" }, table(["Step", "State", "Start", "Length", "Hosts"], steps, ifEmpty)),
  );
}

refresh();
