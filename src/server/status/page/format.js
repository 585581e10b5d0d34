const formatter = (options) => new Intl.NumberFormat("en-US", options).format;
const dollars = formatter({ style: "currency", currency: "USD" });
const cents = formatter({ style: "currency", currency: "USD", maximumSignificantDigits: 2 });
const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const whole = formatter({ maximumFractionDigits: 0 });

export const count = (number) => (number < 10000 ? whole(number) : compact(number));
export const percent = formatter({ style: "percent" });
export const money = (usd) => (usd > 0 && usd < 0.095 ? cents(usd) : dollars(usd));
export const words = (name) => name.replaceAll("_", " ");
export const day = (date) => new Date(date).toLocaleDateString("en-US", { month: "short", day: "numeric", timeZone: "UTC" });
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

export function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export function milliseconds(ms) {
  if (ms < 1000) return `${ms} ms`;
  return ms < 120000 ? `${(ms / 1000).toFixed(1)} s` : duration(ms / 1000);
}

// What has no price is never shown as free.
export function cost({ cost, unpriced }) {
  if (unpriced) return cost ? `${money(cost)} + unpriced` : "unpriced";
  return cost ? money(cost) : "–";
}

export const prompt = (amounts) => amounts.input + amounts.cache_read + amounts.cache_write;
export const hitRate = (amounts) => amounts.cache_read / (prompt(amounts) || 1);
