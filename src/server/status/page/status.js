import { charts } from "./charts.js";
import { fill } from "./dom.js";
import { clock, duration } from "./format.js";
import * as parts from "./parts.js";

const REFRESH_MS = 3000;
// A frozen process still takes connections, so only a time limit can tell.
const PATIENCE_MS = 4000;
const TYPING_MS = 150;
const MORE_ROWS = 40;

const byId = (id) => document.getElementById(id);
const fields = { request: byId("request-search"), outcome: byId("request-outcome"), key: byId("key-search") };
// How many rows each list has been asked for, and the parts that the reader has asked to change.
const lengths = {};
const askedFor = new Set();
let latest, heardAt, timer, running;

function render(report) {
  const process = `version ${report.version} · up ${duration(report.uptime_seconds)} · ${report.in_flight} in flight`;
  const contents = {
    process: [process],
    problems: parts.problems(report),
    "first-call": parts.firstCall(report),
    charts: charts(report),
    routes: parts.routes(report),
    targets: parts.targets(report),
    requests: parts.requests(report, askedFor.has("requests") && fields.request.value !== ""),
    teams: parts.teams(report),
    keys: parts.keys(report),
    repairs: parts.repairs(report),
    errors: parts.errors(report),
    degradations: parts.degradations(report),
  };
  for (const [id, content] of Object.entries(contents)) fill(id, content, askedFor.delete(id));
}

function showState(kind, text, outage) {
  const connection = byId("connection");
  connection.className = `state ${kind}`;
  if (connection.textContent !== text) connection.textContent = text;
  document.title = kind === "healthy" ? "Tolmach" : `Tolmach: ${text}`;
  byId("outage").hidden = !outage;
  if (outage && byId("outage").textContent !== outage) byId("outage").textContent = outage;
  document.body.classList.toggle("stale", Boolean(outage));
}

function stateOf({ is_draining, problems }) {
  const number = (count, noun) => `${count} ${noun}${count > 1 ? "s" : ""}`;
  const errors = problems.filter(({ severity }) => severity === "error").length;
  if (is_draining) return ["unsteady", "shutting down"];
  if (problems.length === 0) return ["healthy", "live"];
  const counts = [[errors, "problem"], [problems.length - errors, "warning"]].filter(([count]) => count > 0);
  return [errors > 0 ? "failing" : "unsteady", counts.map(([count, noun]) => number(count, noun)).join(", ")];
}

const searches = () => Object.entries(fields).map(([name, field]) => [name, field.value]).filter(([, value]) => value);

async function refresh() {
  const own = (running = new AbortController());
  const patience = setTimeout(() => own.abort(), PATIENCE_MS);
  // `fetch` refuses a relative address when the page's own holds a password.
  const url = new URL("status.json", location.origin + location.pathname);
  url.search = new URLSearchParams([...searches(), ...Object.entries(lengths)]);
  try {
    const response = await fetch(url, { signal: own.signal });
    if (!response.ok) throw new Error(`It answers with status ${response.status}.`);
    [latest, heardAt] = [await response.json(), Date.now()];
    if (own !== running) return;
    render(latest);
    showState(...stateOf(latest));
  } catch (error) {
    if (own !== running) return;
    const why = { AbortError: "It takes connections but does not answer.", TypeError: "It cannot be reached." }[error.name];
    const age = heardAt ? ` What follows is from ${clock(heardAt)}.` : "";
    showState("failing", "not answering", `Tolmach may be down. ${why ?? error.message}${age}`);
  } finally {
    clearTimeout(patience);
  }
  timer = setTimeout(refresh, REFRESH_MS);
}

function ask(...ids) {
  ids.forEach((id) => askedFor.add(id));
  running?.abort();
  running = null;
  clearTimeout(timer);
  timer = setTimeout(refresh, TYPING_MS);
  // So that a search can be sent to a colleague as a link.
  history.replaceState(null, "", `#${new URLSearchParams(searches())}`);
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, field] of Object.entries(fields)) field.value = given.get(name) ?? "";
  ["requests", "keys", "teams"].forEach((id) => askedFor.add(id));
}

async function copy(button) {
  const text = button.previousElementSibling;
  // The clipboard's API needs HTTPS or loopback. Elsewhere the text is left selected.
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(text);
    if (document.execCommand("copy")) button.textContent = "Copied";
  }
}

document.addEventListener("click", ({ target }) => {
  const { search, more, copy: isCopy } = target.dataset ?? {};
  if (isCopy !== undefined) copy(target);
  if (more) {
    lengths[more] = latest[more].rows.length + MORE_ROWS;
    ask(more);
  }
  if (search) {
    [fields.request.value, fields.outcome.value] = [search, ""];
    ask("requests");
    byId("requests").scrollIntoView();
  }
});
fields.request.addEventListener("input", () => ask("requests"));
fields.outcome.addEventListener("input", () => ask("requests"));
fields.key.addEventListener("input", () => ask("keys", "teams"));
addEventListener("hashchange", () => {
  readAddress();
  ask();
});

readAddress();
refresh();
