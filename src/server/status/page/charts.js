import { element } from "./dom.js";
import { cost, count, hitRate, money, percent, words } from "./format.js";

const MINUTES = 60;

// `parts` splits some amounts into the stacked pieces of a bar, by the class that colours each.
function chart(report, title, { parts, format, figure, isRate }) {
  const height = (amounts) => Object.values(parts(amounts)).reduce((sum, part) => sum + part, 0);
  const peak = Math.max(...report.minutes.map(height));
  const bars = [...Array(MINUTES - report.minutes.length), ...report.minutes].map((amounts, index) => {
    const bar = element("div.minute");
    if (!amounts) return bar;
    bar.title = `${MINUTES - 1 - index} min ago: ${format(height(amounts))}`;
    for (const [name, value] of Object.entries(parts(amounts)).filter(([, value]) => value > 0)) {
      bar.appendChild(element(`div.${name}`)).style.height = `${(100 * value) / (isRate ? 1 : peak)}%`;
    }
    return bar;
  });
  const totals = Object.entries(parts(report.total));
  const legend = totals.filter(([, value]) => value > 0).map(([name, value]) => element(`span.${name}`, `${format(value)} ${words(name)}`));
  const scale = isRate ? "Bars run from 0 to 100%" : peak > 0 && `Tallest bar: ${format(peak)} in a minute`;
  return element(
    "section",
    element("h2", `${title} `, element("small", "last hour")),
    element("p.figure", figure ?? format(height(report.total))),
    element("div.chart", bars),
    element("p.axis", element("span", "an hour ago"), element("span", "now")),
    element("p.scale", scale),
    totals.length > 1 && element("p.legend", legend),
  );
}

export function charts(report) {
  const requests = ({ requests, errors, cancelled }) => ({ answered: requests - errors - cancelled, failed: errors, client_left: cancelled });
  const tokens = ({ input, cache_read, cache_write, output }) => ({ input, cache_read, cache_write, output });
  return report.total.requests > 0 && [
    chart(report, "Requests", { parts: requests, format: count }),
    chart(report, "Tokens", { parts: tokens, format: count }),
    chart(report, "Cost", { parts: ({ cost }) => ({ cost }), format: money, figure: cost(report.total) }),
    chart(report, "Cache hits", { parts: (amounts) => ({ cache_read: hitRate(amounts) }), format: percent, isRate: true }),
  ];
}
