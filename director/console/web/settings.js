// A source's property pages. Edits wait here until Save.
import { call } from "./api.js";
import { button, card, field, html, replace } from "./dom.js";

const edits = new Map();  // By path, in the order in which they were made.
let stored = { sources: {} };
let redraw;

export async function loadSettings(afterLoading = redraw) {
  redraw = afterLoading;
  if (edits.size === 0) stored = await call("settings");
}

function valueAt(path) {
  const member = (table, key) => Object.entries(table ?? {}).find(([name]) => name.toLowerCase() === key.toLowerCase())?.[1];
  const edit = edits.get(path.join("."));
  return (edit ? edit.value : path.reduce(member, stored.sources)) ?? undefined;
}

export function stage(path, value) {
  const name = path.join(".");
  for (const other of edits.keys()) if (other === name || (value === null && other.startsWith(`${name}.`))) edits.delete(other);
  edits.set(name, { path, value });
  showPending();
}

async function finish() {
  edits.clear();
  showPending();
  await redraw();
}

async function save() {
  const list = [...edits.values()].map(({ path, value }) => ({ path: ["source", ...path], json: JSON.stringify(value) }));
  await call("save", { version: stored.version, edits: list }).then(finish, (error) => showPending(error.message));
}

// The buttons stay, so that a click that ends an edit still lands on them.
const summary = html("span", { class: "dim" });
const refusal = html("div", { class: "error", role: "alert" });
const bar = [button("Save", save, "primary"), button("Discard", finish), summary, refusal];

function showPending(error) {
  const footer = document.getElementById("pending");
  replace(summary, `Not yet in ${stored.file}: ${[...edits.keys()].join(", ")}`);
  replace(refusal, error);
  if (footer.hasChildNodes() !== edits.size > 0) replace(footer, edits.size > 0 && bar);
}
addEventListener("beforeunload", (event) => edits.size > 0 && event.preventDefault());

const lines = (text) => text.split("\n").filter((line) => line.trim());
const count = (text) => /^\d+$/.test(text) ? Number(text) : text;

function textInput(path, placeholder, parse = (text) => text, label) {
  return html("input", { name: path.slice(1).join("."), value: valueAt(path), placeholder, "aria-label": label, size: 10,
    oninput: ({ target }) => stage(path, target.value.trim() ? parse(target.value.trim()) : null) });
}

function linesInput(path) {
  return html("textarea", { name: path[1], rows: 3, spellcheck: "false",
    oninput: ({ target }) => stage(path, target.value.trim() ? lines(target.value) : null) }, [valueAt(path) ?? []].flat().join("\n"));
}

// An empty list is refused when it is saved. Leaving the setting out instead would open the whole base.
function statementFields(path) {
  const statements = [valueAt(path) ?? []].flat();
  const oninput = () => stage(path, boxes.map((box) => box.value).filter((text) => text.trim()));
  const boxes = [...statements, ""].map((text) => html("textarea", { name: "select", rows: 2, spellcheck: "false", oninput }, text));
  return boxes.map((box, i) => i < statements.length ? field(`Statement ${i + 1}`, box)
    : field("New statement", box, "One SELECT for each data set. After a change, its clients clone again."));
}

// The first choice leaves the setting out.
function choice(path, values, label) {
  return html("select", { name: path.slice(1).join("."), "aria-label": label,
    onchange: ({ target }) => stage(path, values[target.selectedIndex - 1] ?? null) },
  html("option", {}, "default"), values.map((value) => html("option", { selected: value === valueAt(path) }, String(value))));
}

function generalPage({ name, base }) {
  return card("Properties",
    base ? [
      valueAt([name, "filter"]) ? html("p", {}, `Its statements are in [filter.${valueAt([name, "filter"])}].`) : statementFields([name, "select"]),
      field("Other data sets", choice([name, "others"], ["none", "all"])),
    ] : [
      field("Upstream", textInput([name, "upstream"], "HOST:PORT")),
      field("Its source", textInput([name, "upstream_source"], name)),
      field("Its key", textInput([name, "upstream_key"], "env:NAME or file:PATH")),
    ],
    field("Clients' key", textInput([name, "key"], "env:NAME or file:PATH"), "Without one, only the owner can read it."),
    field("Allowed addresses", linesInput([name, "allow"]), "One a line, such as 10.0.0.0/8. Empty allows all."),
    base && button("Remove this source", () => stage([name], null)));
}

function cachePage({ name, base }) {
  const at = (key) => [name, "cache", key];
  const inherited = (usual) => base ? "as its base" : usual;
  const details = html("div", { hidden: !valueAt([name, "cache"]) },
    field("Parent folder", textInput(at("directory"), inherited("data/cache"))),
    field("Read from the cache", choice(at("read"), ["if-available", "only", "never"])),
    !base && [
      field("Started by", choice(at("start"), ["director", "notify", "manual"])),
      field("Wait for more audit", textInput(at("wait"), "0s")),
      field("Before-images", choice(at("before_images"), [true, false]))],
    field("Keep", textInput(at("keep"), inherited("7d")), "Such as 90m, 7d or forever."),
    field("Greatest size", textInput(at("max_size"), inherited("no limit")), "Such as 50GiB."),
    field("Remove after reads", textInput(at("remove_after_reads"), inherited("off"), count)));
  const toggle = ({ target }) => {
    details.hidden = !target.checked;
    stage([name, "cache"], target.checked ? {} : null);
  };
  return card("Cache", field("Cached", html("input", { type: "checkbox", checked: !details.hidden, onchange: toggle })), details);
}

function checkpointPage({ name, base }) {
  const row = (key, parts, input) => html("tr", {}, html("td", {}, key.replaceAll("_", " ")),
    parts.map((part) => html("td", {}, input([name, "checkpoint", key, part], `${key} ${part}`, part))));
  const grid = (title, parts, keys, input) => html("table", {},
    html("tr", {}, [title, ...parts].map((heading) => html("th", {}, heading))), keys.map((key) => row(key, parts, input)));
  const usual = { audit_blocks: 100, updates: 100000, transactions: 0, seconds: 5 };
  return [
    card("A client may ask for any threshold between min and max; 0 is off", grid("Checkpoint after", ["default", "min", "max"], Object.keys(usual),
      (path, label, part) => textInput(path, base ? "as its base" : part === "default" && usual[path[2]], count, label))),
    card("A client cannot change what is locked", grid("Checkpoint at", ["default", "locked"], ["every_quiet_point", "long_transactions"],
      (path, label) => choice(path, [true, false], label))),
  ];
}

export const PROPERTY_PAGES = { properties: generalPage, cache: cachePage, checkpoint: checkpointPage };
