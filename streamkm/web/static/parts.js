// Small pieces of page. Users' text only ever becomes text nodes and attribute values.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false));
  return node;
}

const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const soft = (...children) => el("span", { class: "soft" }, children);
const line = (...children) => el("div", { class: "line" }, children);
const badge = (text, tone = text) => el("span", { class: `badge ${tone}` }, text);
const link = (name) => el("a", { href: `#entity=${encodeURIComponent(name)}` }, name);
const card = (title, note, ...children) =>
  el("section", { class: "card" }, line(el("h2", {}, title), typeof note === "string" ? soft(note) : note), children);
const tiles = (pairs) =>
  el("div", { class: "tiles" }, pairs.map(([label, value]) => el("div", { class: "card" }, soft(label), el("b", {}, value))));

function table(heads, rows) {
  const row = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  return el("table", {}, el("thead", {}, row("th", heads)), el("tbody", {}, rows.map((cells) => row("td", cells))));
}

function bar(share) {
  const filled = el("i", { style: `width: ${100 * share}%` });
  return [el("span", { class: "bar" }, filled), el("span", { class: "percent" }, percent(share))];
}

function number(value, digits = 3) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4)) return value.toLocaleString("en", { notation: "scientific", maximumSignificantDigits: digits });
  if (size >= 1e6) return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: digits + 1 });
  return value.toLocaleString("en", size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
}

// A format with enough digits to tell these values apart, be it only 99.96 from 99.99.
function numbers(values) {
  const known = values.filter(Number.isFinite);
  const [least, most] = [Math.min(...known), Math.max(...known)];
  const shared = most > least ? Math.floor(Math.log10(Math.max(-least, most) / (most - least))) : 0;
  return (value) => number(value, Math.min(3 + Math.max(shared, 0), 15));
}

const count = (value) => value.toLocaleString("en");
const percent = (share) => (share === null || share === undefined ? "–" : `${(100 * share).toFixed(share > 0 && share < 0.095 ? 1 : 0)}%`);
const clock = (time, parts) => new Date(1000 * time).toLocaleString([], { hourCycle: "h23", ...parts });
const moment = (time) => (time ? clock(time, { dateStyle: "medium", timeStyle: "short" }) : "–");

function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(Math.max(seconds, 0) / size)} ${unit}`;
}

function incidentList({ total, items }, none, linked) {
  if (!total) return soft(none);
  const item = (incident) =>
    el(
      "li",
      {},
      line(
        incident.kind === "new_normal" ? badge("new normal", "normal") : badge(incident.severity),
        linked(incident.entity) && link(incident.entity),
        soft(moment(incident.since), incident.until ? `, for ${duration(incident.until - incident.since)}` : ", still open"),
        el("code", { class: "soft end", title: "The incident, for streamkm mode accept or reject" }, incident.incident),
      ),
      el("p", {}, incident.summary),
    );
  const rest = total > items.length && el("li", { class: "soft" }, `and ${count(total - items.length)} earlier ones`);
  return el("ul", { class: "scroll" }, items.map(item), rest);
}
