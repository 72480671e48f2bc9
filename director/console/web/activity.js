// What the sources are doing, from the statuses that this page has seen.
import { badge, bytes, card, html, rate, seconds, svg, table } from "./dom.js";

const KEPT_SAMPLES = 150;
const BEHIND_SECONDS = 5;
const STALLED_SECONDS = 30;
const histories = new Map();

export const linkTo = (source, tab = "activity") => `#/${source.tier}/${source.name}/${tab}`;

// Hosted sources, then each base followed by its local sources.
export function observe(status) {
  const hosted = status.host_sources.map((source) => ({ ...source, tier: "host" }));
  const served = status.sources.filter((source) => !source.base)
    .flatMap((base) => [base, ...status.sources.filter((source) => source.base === base.name)])
    .map((source) => ({ ...source, tier: "source", syncs: status.syncs.filter((sync) => sync.source === source.name) }));
  for (const source of [...hosted, ...served]) {
    const history = histories.get(linkTo(source)) ?? [];
    const last = history.at(-1);
    const now = { time: status.time, updates: source.updates, end: source.end, lag: source.lag_seconds, held: source.held_log_bytes };
    if (last?.updates <= now.updates) now.rate = (now.updates - last.updates) * 1000 / Math.max(now.time - last.time, 1);
    now.movedAt = last && last.end === now.end ? last.movedAt : now.time;
    source.history = [...history, now].slice(-KEPT_SAMPLES);
    histories.set(linkTo(source), source.history);
    source.now = now;
    source.state = refined(source, now);
  }
  return [...hosted, ...served];
}

// Idle has nothing to do. Stalled has, and does not move.
function refined(source, now) {
  if (!["caching", "capturing"].includes(source.state)) return source.state;
  if (now.lag > STALLED_SECONDS && now.time - now.movedAt > BEHIND_SECONDS * 1000) return "stalled";
  return now.lag > BEHIND_SECONDS ? "behind" : now.rate > 0 ? "active" : "idle";
}

function advice(source) {
  return source.fault ?? {
    stalled: "Updates are waiting and the cache does not move. Look at the log and the disk; `dbenterprise check` tests the upstream.",
    "not prepared": `Run \`dbserver prepare ${source.name}\`.`,
  }[source.state];
}

function chart(title, source, measure, format) {
  const values = source.history.map((sample) => sample[measure]).filter((value) => value !== undefined);
  const peak = Math.max(0, ...values);
  const width = Math.max(values.length - 1, 15);
  const left = width - values.length + 1;
  const points = values.map((value, i) => `${left + i},${98 - 94 * value / Math.max(peak, 1)}`).join(" ");
  const span = seconds(Math.round((source.now.time - source.history[0].time) / 1000));
  return card(title,
    html("div", { class: "figure" }, format(source.now[measure])),
    svg("svg", { class: "chart", viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none", "aria-hidden": true },
      svg("polygon", { points: `${left},100 ${points} ${width},100` }), svg("polyline", { points })),
    html("small", {}, `Peak ${format(peak)} in the last ${span}`));
}

// Each file gets the same width. A reader is at its file's middle, or at the end if it has read everything.
function auditPicture(source, places) {
  const { first_afn: first, last_afn: last } = source;
  const count = last - first + 1;
  const boxes = Math.min(count, 24);
  const percent = (share) => `${.5 + 99 * share}%`;
  const files = Array.from({ length: boxes }, (_, i) => [
    svg("rect", { class: "file", x: percent(i / boxes), y: 1, width: `${99 / boxes}%`, height: 26 }),
    svg("text", { x: percent((i + .5) / boxes), y: 18, "text-anchor": "middle" }, first + Math.floor(i * count / boxes))]);
  const marks = places.map(({ name, location, lag_bytes: lag }, i) => {
    const share = location === source.end || lag === 0 ? 1 : Math.min(Math.max((parseInt(location) - first + .5) / count, 0), 1);
    const [x, y, side] = [percent(share), 44 + 18 * i, share > .5 ? -1 : 1];
    return [svg("line", { class: "place", x1: x, x2: x, y1: 27, y2: y }), svg("circle", { class: "place", cx: x, cy: y, r: 3 }),
      svg("text", { x, y: y + 4, dx: 8 * side, "text-anchor": side < 0 ? "end" : "start" }, name)];
  });
  return svg("svg", { height: 34 + 18 * places.length, role: "img", "aria-label": `Audit files ${first} to ${last}` }, files, marks);
}

function granted(policy) {
  return Object.entries(policy).filter(([, value]) => value)
    .map(([name, value]) => `${value === true ? "" : value.toLocaleString("en")} ${name.replaceAll("_", " ")}`.trim()).join(", ");
}

export function activityOf(source) {
  const clients = source.clients.map((client) => ({ ...client, name: client.name || client.address }));
  const unnamed = clients.filter((client) => !source.readers?.some((reader) => reader.name === client.name));
  return [
    advice(source) && html("div", { class: "error" }, advice(source)),
    source.end && [
      html("div", { class: "cards" }, chart("Updates", source, "rate", rate),
        source.tier === "host" ? chart("Log held at the database", source, "held", bytes) : chart("Lag", source, "lag", seconds)),
      card(`Audit files: ${bytes(source.bytes)}, up to ${source.end}`, auditPicture(source, [...source.readers, ...unnamed].slice(0, 200)))],
    card("Clients", table(["Client", "State", "Location", "Served from", "Granted checkpoints"],
      clients.map((client) => [client.name, badge(client.state), client.location, client.served_from, granted(client.checkpoint)]),
      "None is connected.")),
    source.readers?.length > 0 && card("Named readers", table(["Reader", "Committed", "Behind", "Audit to read"],
      source.readers.map((reader) => [reader.name, reader.location, seconds(reader.lag_seconds), bytes(reader.lag_bytes)]))),
    source.syncs?.length > 0 && card("Syncs that the director runs", table(["Name", "State", "Fault"],
      source.syncs.map((sync) => [sync.name, badge(sync.state), sync.fault ?? "–"]))),
  ];
}

export function overviewOf(sources) {
  const troubles = sources.flatMap((source) => [[source.name, advice(source)], ...(source.syncs ?? []).map((sync) => [sync.name, sync.fault])]);
  return [
    troubles.map(([name, trouble]) => trouble && html("div", { class: "error" }, `${name}: ${trouble}`)),
    card("Sources", table(["Source", "Kind", "State", "Updates", "Lag", "Audit", "Clients"], sources.map((source) => [
      html("a", { href: linkTo(source) }, source.name), source.tier === "host" ? "host" : source.base ? `local, of ${source.base}` : "base",
      badge(source.state), rate(source.now.rate), seconds(source.lag_seconds), bytes(source.bytes), source.clients.length]))),
  ];
}

export const logOf = (lines) => html("section", { class: "log" }, html("h3", {}, "Log, newest first"),
  lines.map((line) => html("div", { class: { warning: "warn", error: "bad" }[line.split(" ")[1]] }, line.replace(/T(.{8})\S*/, " $1"))));
