// Building blocks. Strings become text nodes, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) node.setAttribute(name, value);
  }
  return replace(node, children);
}

export function replace(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Leaves what has not changed alone, and keeps the keyboard's place.
export function update(node, ...children) {
  const fresh = replace(node.cloneNode(), children);
  if (fresh.isEqualNode(node)) return;
  const stops = () => [...node.querySelectorAll("a, button")];
  const focused = stops().indexOf(document.activeElement);
  node.replaceChildren(...fresh.childNodes);
  stops()[focused]?.focus();
}

export const card = (title, ...children) => html("section", {}, html("h3", {}, title), children);
export const button = (label, onclick, kind) => html("button", { type: "button", class: kind, onclick }, label);
export const field = (label, input, help) =>
  html("label", { class: "field" }, label, input, help && html("small", {}, help));

export function table(headings, rows, whenEmpty) {
  if (rows.length === 0) return html("span", { class: "dim" }, whenEmpty);
  return html("table", {},
    html("tr", {}, headings.map((heading) => html("th", { scope: "col" }, heading))),
    rows.map((row) => html("tr", {}, row.map((cell) => html("td", {}, cell)))));
}

const MOODS = {
  good: ["healthy", "idle", "active", "reading", "running", "serving a mirror"],
  warn: ["paused", "behind", "waiting", "stopped", "not prepared"],
  bad: ["unhealthy", "unreachable", "fault", "stalled"],
};
export const badge = (state) =>
  html("span", { class: `state ${Object.keys(MOODS).find((mood) => MOODS[mood].includes(state)) ?? ""}` }, state);

function scaled(value, steps) {
  if (value === undefined) return "–";
  const [size, unit] = steps.findLast(([least]) => value >= least) ?? steps[0];
  return `${(value / size).toLocaleString("en", { maximumFractionDigits: 1 })} ${unit}`;
}
export const bytes = (value) => scaled(value, ["B", "KiB", "MiB", "GiB", "TiB"].map((unit, i) => [1024 ** i, unit]));
export const seconds = (value) => scaled(value, [[1, "s"], [60, "min"], [3600, "h"], [86400, "d"]]);
export const rate = (value) => scaled(value >= 10 ? Math.round(value) : value, [[1, "/ s"], [1e3, "k / s"], [1e6, "M / s"]]);
