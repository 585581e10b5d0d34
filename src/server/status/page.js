// Names come from clients, so everything reaches the page as text nodes.

const MINUTES = 60;
const REFRESH_MS = 5000;
const TOKEN_TYPES = ["input", "cache_read", "cache_write", "output"];

const formatter = (options) => new Intl.NumberFormat("en-US", options).format;
const count = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const percent = formatter({ style: "percent" });
const dollars = formatter({ style: "currency", currency: "USD" });
const cents = formatter({ style: "currency", currency: "USD", maximumSignificantDigits: 2 });
const money = (usd) => (usd > 0 && usd < 0.01 ? cents(usd) : dollars(usd));

const sum = (numbers) => numbers.reduce((total, number) => total + (number ?? 0), 0);
const prompt = (amounts) => sum([amounts.input, amounts.cache_read, amounts.cache_write]);
const hitRate = (amounts) => (amounts.cache_read ?? 0) / (prompt(amounts) || 1);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function fill(id, ...children) {
  document.querySelector(`#${id} > div`).replaceChildren(...children);
}

// `parts` splits some amounts into the stacked pieces of a bar, by the class that colours each.
function chart(id, report, { parts, format, top }) {
  const height = (amounts) => sum(Object.values(parts(amounts)));
  const minutes = [...Array(MINUTES - report.minutes.length).fill({}), ...report.minutes];
  const peak = top ?? Math.max(...minutes.map(height));
  const bars = minutes.map((amounts, index) => {
    const pieces = Object.entries(parts(amounts)).filter(([, value]) => value > 0);
    const bar = element("div", "minute");
    bar.title = `${MINUTES - 1 - index} min ago: ${format(height(amounts))}`;
    for (const [name, value] of pieces) {
      bar.appendChild(element("div", name)).style.height = `${(100 * value) / peak}%`;
    }
    return bar;
  });
  const names = Object.keys(parts({}));
  const legend = names.map((name) => element("span", name, name.replace("_", " ")));
  fill(
    id,
    element("p", "figure", format(height(report.total))),
    element("p", "axis", top ? format(top) : `${format(peak)} a minute`),
    element("div", "chart", ...bars),
    element("p", "axis", element("span", "", "an hour ago"), element("span", "", "now")),
    element("p", "legend", ...(names.length > 1 ? legend : [])),
  );
}

// `columns` maps each heading to the content of its cell.
function table(id, named, heading, columns) {
  const weight = ([, row]) => row.count ?? row.requests ?? row.cost ?? 0;
  const rows = Object.entries(named).sort((a, b) => weight(b) - weight(a));
  if (rows.length === 0) return fill(id, element("p", "empty", "None in the last hour."));
  const line = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const cells = (row) => Object.values(columns).map((cell) => cell(row));
  const head = element("thead", "", line("th", [heading, ...Object.keys(columns)]));
  const body = element("tbody", "", ...rows.map(([name, row]) => line("td", [name, ...cells(row)])));
  fill(id, element("table", "", head, body));
}

function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

function render(report) {
  document.querySelector("#process").textContent =
    `version ${report.version} · up ${duration(report.uptime_seconds)} · ${report.in_flight} in flight`;

  chart("requests", report, {
    parts: ({ requests = 0, errors = 0 }) => ({ served: requests - errors, errors }),
    format: count,
  });
  chart("tokens", report, {
    parts: (amounts) => Object.fromEntries(TOKEN_TYPES.map((type) => [type, amounts[type]])),
    format: count,
  });
  chart("cost", report, { parts: ({ cost }) => ({ cost }), format: money });
  chart("cache", report, { parts: (amounts) => ({ cache_read: hitRate(amounts) }), format: percent, top: 1 });

  const usage = {
    "Tokens in": (row) => count(prompt(row)),
    "Tokens out": (row) => count(row.output ?? 0),
    "Cache hits": (row) => (prompt(row) ? percent(hitRate(row)) : "–"),
    Cost: (row) => (row.cost ? money(row.cost) : "–"),
  };
  table("targets", report.targets, "Provider and model", {
    Health: (row) => element("span", `state ${row.health}`, row.health),
    Requests: (row) => count(row.requests ?? 0),
    "Failed attempts": (row) => count(row.failed_attempts ?? 0),
    ...usage,
  });
  table("keys", report.keys, "Name", usage);
  document.querySelector("#keys").hidden = Object.keys(report.keys).length === 0;

  const times = { Count: (row) => count(row.count) };
  table("errors", report.errors, "Kind", times);
  table("failed_attempts", report.failed_attempts, "Kind", times);
  table("degradations", report.degradations, "Field and action", times);
}

async function refresh() {
  const connection = document.querySelector("#connection");
  try {
    // `fetch` refuses a relative address when the page's own holds a password.
    const response = await fetch(new URL("status.json", location.origin + location.pathname));
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    render(await response.json());
    connection.className = "state healthy";
    connection.textContent = "live";
  } catch (error) {
    connection.className = "state failing";
    connection.textContent = `not updating: ${error.message}`;
  }
  setTimeout(refresh, REFRESH_MS);
}

refresh();
