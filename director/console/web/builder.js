// The page that adds a local source.
import { call } from "./api.js";
import { button, card, field, html, replace, table } from "./dom.js";
import { stage } from "./settings.js";

const quoted = (name) => `"${name.replaceAll('"', '""')}"`;
const shown = (value) => value === null ? html("span", { class: "dim" }, "null") : String(value).slice(0, 200);

function picker(base, dataset) {
  const chosen = html("input", { type: "checkbox", name: dataset.dataset });
  const boxes = dataset.columns.map(({ name }) => html("input", { type: "checkbox", name, checked: true, disabled: dataset.key.includes(name) }));
  const where = html("input", { name: "where", placeholder: "Every row", spellcheck: "false" });
  const error = html("div", { class: "error", role: "alert" });
  const preview = html("div", { class: "preview" });
  const details = html("div", { hidden: true },
    html("div", { class: "row" }, boxes.map((box) => html("label", {}, box, ` ${box.name}`))),
    field("WHERE", where), error, preview);
  const head = () => `SELECT ${boxes.filter((box) => box.checked).map((box) => quoted(box.name)).join(", ")} FROM ${
    [dataset.schema, dataset.table].filter(Boolean).map(quoted).join(".")}`;
  const statement = () => where.value.trim() ? `${head()} WHERE ${where.value}` : head();

  async function look() {
    const asked = statement();
    const answer = await call("preview", { source: base, select: [asked], with_rows: true }).catch((failure) => failure);
    if (asked !== statement()) return;
    // The operator typed only the condition, so places count from there.
    const before = [...`${head()} WHERE `].length;
    replace(error, answer.message?.split("\n")[0].replace(/at character (\d+)/, (_, at) => `at character ${Math.max(at - before, 1)}`));
    where.setAttribute("aria-invalid", !answer.rows);
    const names = answer.datasets?.[0].columns.map(({ name }) => name);
    replace(preview, answer.rows && [table(names, answer.rows.map((row) => names.map((name) => shown(row[name]))), "No matching row was found."),
      !answer.complete && html("small", {}, " There may be more.")]);
  }

  let timer;
  const oninput = () => {
    details.hidden = !chosen.checked;
    clearTimeout(timer);
    if (chosen.checked) timer = setTimeout(look, 600);
  };
  const node = html("fieldset", { oninput }, html("legend", {}, html("label", {}, chosen, ` ${dataset.dataset}`)), details);
  return { node, chosen, statement };
}

export async function builderPage(base, takenNames) {
  const { datasets } = await call("preview", { source: base.name });
  const pickers = datasets.map((dataset) => picker(base.name, dataset));
  const name = html("input", { name: "name" });
  const key = html("input", { name: "key", placeholder: "env:NAME or file:PATH" });
  const cached = html("input", { type: "checkbox", checked: base.state !== "not cached", disabled: base.state === "not cached" });
  const error = html("div", { class: "error", role: "alert" });
  let staged;
  function add() {
    const select = pickers.filter(({ chosen }) => chosen.checked).map(({ statement }) => statement());
    replace(error, !/^[\w-]{1,32}$/.test(name.value) ? "A name is up to 32 letters, digits, _ or -."
      : takenNames.includes(name.value.toLowerCase()) ? "Another source has this name."
      : select.length === 0 && "Pick at least one data set.");
    if (error.hasChildNodes()) return;
    if (staged) stage([staged], null);
    staged = name.value;
    stage([staged, "base"], base.name);
    stage([staged, "select"], select);
    if (key.value) stage([staged, "key"], key.value);
    if (cached.checked) stage([staged, "cache"], {});
  }
  return [
    card("Source", field("Name", name), field("Clients' key", key, "Without one, only the owner can read it."), field("Cached", cached)),
    card("Data sets", pickers.map(({ node }) => node)), error, html("div", {}, button("Add to the edits", add, "primary")),
  ];
}
