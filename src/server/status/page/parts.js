// Each function makes the content of one part of the page, or nothing if the part has nothing to say.

import { button, element, table } from "./dom.js";
import { clock, cost, count, day, duration, hitRate, milliseconds, money, percent, prompt, words } from "./format.js";

const state = (kind, text = kind) => element(`span.state.${kind}`, text);
const note = (...text) => element("p.note", ...text);
const find = (search, text = search) => button("button.link", text, { search });
const copyable = (text) => element("div.copyable", element("pre", text), button("button", "Copy", { copy: "" }));

function more(list, name) {
  if (list.rows.length === list.matching) return null;
  const hasMore = list.rows.length < list.most;
  const shown = `Showing ${list.rows.length} of ${count(list.matching)}. `;
  return note(shown, hasMore ? button("button.link", "Show more", { more: name }) : "Search for the others.");
}

export function problems({ problems, first_call }) {
  if (problems.length === 0) return !first_call && [element("p.problem.fine", element("strong", "Nothing is wrong."))];
  return problems.map(({ severity, title, detail, search }) =>
    element(`div.problem.${severity}`, element("strong", title), element("p", detail, " ", search && find(search, "See the requests"))),
  );
}

export function firstCall({ first_call: call }) {
  if (!call) return null;
  const url = `${call.scheme}://${call.host ?? location.hostname}:${call.port}`;
  const command = [
    `curl ${url}/v1/chat/completions`,
    call.needs_key && `-H "Authorization: Bearer $TOLMACH_API_KEY"`,
    `-H "Content-Type: application/json"`,
    `-d '{"model": "echo", "messages": [{"role": "user", "content": "Hello"}]}'`,
  ];
  const urls = [["OpenAI's SDKs", `${url}/v1`], ["Anthropic's, Google's and AWS's", url]];
  return [
    element("p", "No model has answered since Tolmach started. This call needs no provider, as ", element("code", "echo"), " is built in."),
    copyable(command.filter(Boolean).join(" \\\n  ")),
    call.needs_key && note("Set TOLMACH_API_KEY to one of this proxy's client keys first."),
    element("p", "Then give your SDK this base URL, and name a real model."),
    element("dl", urls.flatMap(([sdks, url]) => [element("dt", sdks), element("dd", element("code", url))])),
  ];
}

export function routes({ routes }) {
  const member = ({ name, health, weight, is_standing_in }) =>
    element(
      `span.member.${health}`,
      element("code", name),
      " ",
      state(health),
      " ",
      weight && element("small", `weight ${weight}`),
      " ",
      is_standing_in && element("span.badge", "standing in"),
    );
  const entry = (members, index) =>
    element("li", index > 0 && element("small", "then"), members.length > 1 ? element("span.pool", element("small", "pool"), members.map(member)) : member(members[0]));
  const route = ({ names, to }) => element("div.route", element("code", names.join(", ")), element("ol", to.map(entry)));
  return routes.rows.length > 0 && [...routes.rows.map(route), more(routes, "routes")];
}

const usage = (of) => ({
  "Tokens in": ["number", (row) => count(prompt(of(row)))],
  "Tokens out": ["number", (row) => count(of(row).output)],
});

export function targets({ targets }) {
  const name = ({ name, last_failure: failure, load }) => [
    element("code", name),
    failure && note(`Last failure, ${duration(failure.seconds_ago)} ago: `, element("span.reason", failure.reason), " ", find(failure.request, "Open")),
    load && note(`${load.under_way} under way`, load.limit != null && `, with room for ${load.limit}`, load.waiting > 0 && `; ${load.waiting} in the queue`),
  ];
  return targets.rows.length > 0 && [
    table(targets.rows, {
      Target: ["name", name],
      Health: ["text", (row) => [state(row.health), row.is_cooling && note("cooling down")]],
      Answered: ["number", (row) => count(row.answered)],
      Failed: ["number", (row) => count(row.failed_attempts)],
      ...usage((row) => row),
      "Cache hits": ["number", (row) => (prompt(row) ? percent(hitRate(row)) : "–")],
      Cost: ["number", cost],
    }),
    more(targets, "targets"),
  ];
}

function outcome({ outcome, status }) {
  if (outcome === "ok") return state("healthy", "answered");
  return outcome === "cancelled" ? state("unsteady", "client left") : state("failing", status >= 400 ? `${status} ${words(outcome)}` : words(outcome));
}

function request(row) {
  const attempt = (step) =>
    element(
      "li",
      element("code", step.target),
      " ",
      outcome(step),
      element("small", ` after ${milliseconds(step.milliseconds)}`, step.waited_milliseconds > 0 && `, and ${milliseconds(step.waited_milliseconds)} in the queue`),
      step.reason && element("p.reason", step.reason),
      step.provider_id && note("The provider's id: ", element("code", step.provider_id)),
    );
  const steps = element("ol", row.steps.map(attempt));
  steps.start = row.attempts - row.steps.length + 1;
  const facts = Object.entries({
    Id: element("code", row.id),
    "Client's id": row.client_id && element("code", row.client_id),
    Call: `${words(row.operation)}, from a ${row.protocol} client`,
    Team: row.team,
    Cause: row.cause && element("span.reason", row.cause),
    "First token": row.first_token_milliseconds != null && milliseconds(row.first_token_milliseconds),
    Tokens: row.tokens_in + row.tokens_out > 0 && `${count(row.tokens_in)} in, ${count(row.tokens_out)} out`,
    Degradations: row.degradations,
    Repaired: row.repairs.join(", "),
    Attempts: row.attempts > 0 ? steps : "None. No provider was called.",
  });
  const summary = element(
    "summary",
    element("time", clock(row.time)),
    element("span.outcome", outcome(row), row.attempts > 1 && element("small", ` ${row.attempts} attempts`)),
    element("code.model", row.model ?? "–"),
    element("span.key", row.key ?? "–"),
    element("span.number.took", milliseconds(row.milliseconds)),
    element("span.number.paid", cost(row)),
    element("code.id", row.id),
  );
  const known = facts.filter(([, value]) => value);
  return element("details", summary, element("dl", known.flatMap(([name, value]) => [element("dt", name), element("dd", value)])));
}

export function requests({ requests }, opensLone) {
  if (requests.kept === 0) return null;
  if (requests.matching === 0) return [note(`None of the ${count(requests.kept)} requests that this process still has matches. The log has them all.`)];
  const rows = requests.rows.map(request);
  rows[0].open = opensLone && rows.length === 1;
  const headings = { time: "Ended", outcome: "Outcome", model: "Model", key: "Key", "number.took": "Took", "number.paid": "Cost", id: "Id" };
  const head = element("div.columns", Object.entries(headings).map(([kind, text]) => element(`span.${kind}`, text)));
  return [head, ...rows, more(requests, "requests")];
}

function budget({ budget }) {
  if (!budget) return "–";
  const share = budget.usd > 0 ? Math.min(1, budget.spent_usd / budget.usd) : 1;
  const bar = element("div");
  bar.style.width = `${100 * share}%`;
  const level = share >= 1 ? "failing" : share >= 0.9 ? "unsteady" : "healthy";
  return [`${money(budget.spent_usd)} of ${money(budget.usd)} a ${budget.per}`, element(`div.meter.${level}`, bar)];
}

function spenders(report, kind, heading) {
  const { source, error } = report.ledger;
  const name = ({ name, team, refused }) => [
    name === "" ? element("em", "unnamed key") : element("code", name),
    team && element("small", ` in ${team}`),
    refused && note(state("failing", "refused"), ` ${duration(refused.seconds_ago)} ago: ${refused.reason} `, find(refused.request, "Open")),
  ];
  const left = ({ budget }) => (budget ? [money(Math.max(0, budget.usd - budget.spent_usd)), note(`until ${day(budget.resets)}`)] : "–");
  const period = source === "process" ? "Since start" : "This month";
  const isKnown = source !== null;
  const used = {
    [period]: ["number", (row) => cost(row.used)],
    Calls: ["number", (row) => count(row.used.requests)],
    ...usage((row) => row.used),
  };
  return [
    table(report[kind].rows, { [heading]: ["name", name], Budget: ["budget", budget], Left: ["number", left], ...(isKnown && used) }),
    more(report[kind], kind),
    !isKnown && note(error ?? "The ledger is being read."),
  ];
}

export const teams = (report) => report.teams.rows.length > 0 && spenders(report, "teams", "Team");

export function keys(report) {
  const { source, total } = report.ledger;
  if (report.keys.all === 0) return null;
  if (report.keys.matching === 0) return [note("No key matches.")];
  const origin = source === "process" ? "since this process started. Add a [store] to keep it." : "this month (UTC), from the ledger of all replicas.";
  return [...spenders(report, "keys", "Key"), source !== null && note(`All keys: ${cost(total).replace("–", money(0))} ${origin}`)];
}

export function repairs({ repairs }) {
  const repair = ({ target, field, config, seconds_left }) =>
    element("div.repair", element("p", element("code", target), " refused ", element("code", field), ". ", element("small", `Forgotten in ${duration(seconds_left)}.`)), copyable(config));
  const advice = note("Tolmach mends these before it sends. To keep one across restarts and reloads, add its lines to the config.");
  return repairs.rows.length > 0 && [advice, ...repairs.rows.map(repair), more(repairs, "repairs")];
}

function counts(named, label) {
  const rows = Object.entries(named).sort(([, a], [, b]) => b.count - a.count);
  return rows.length > 0 && rows.map(([name, row]) => element("p.count", label(name), element("span.number", count(row.count))));
}

export const errors = (report) => counts(report.errors, (name) => find(name, words(name)));
export const degradations = (report) => counts(report.degradations, (name) => element("code", name));
