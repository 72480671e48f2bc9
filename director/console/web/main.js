// The frame of the page: the tree, the controls, and which page is open.
import { activityOf, linkTo, logOf, observe, overviewOf } from "./activity.js";
import { call, isSignedIn, signIn, signOut } from "./api.js";
import { builderPage } from "./builder.js";
import { badge, button, html, replace, update } from "./dom.js";
import { loadSettings, PROPERTY_PAGES } from "./settings.js";

const POLL_MILLISECONDS = 2000;
const part = (id) => document.getElementById(id);
let sources = [];
let log = [];
let showLive = () => {};

function route() {
  const [, tier, name, tab] = location.hash.split("/");
  return { tier, tab, source: sources.find((source) => source.tier === tier && source.name === name) };
}

function showTree() {
  const { tier, source: open } = route();
  const link = (href, current, kind, ...label) => html("a", { href, class: kind, "aria-current": current && "page" }, label);
  const group = (title, tier) => sources.some((source) => source.tier === tier) && [html("h3", {}, title),
    sources.filter((source) => source.tier === tier)
      .map((source) => link(linkTo(source), source === open, source.base && "local", source.name, badge(source.state)))];
  update(part("tree"), link("#/", !open && tier !== "log", "", "Overview"), link("#/log", tier === "log", "", "Log"),
    group("Host", "host"), group("Base and local sources", "source"));
}

function cachingControl(source) {
  const range = html("input", { name: "range", placeholder: "Go on, or 3-5, or 3+", "aria-label": "Audit files" });
  const outcome = html("span", { role: "status" });
  const start = () => call("cache", { source: source.name, range: range.value })
    .then(() => "Started; the log tells how it goes.", (error) => error.message).then((text) => replace(outcome, text));
  return html("section", { class: "row" }, range, button("Start caching", start), outcome);
}

async function showPage() {
  const { tier, tab, source } = route();
  const opened = location.hash;
  const heading = html("div", { class: "row" });
  const live = html("div", { class: "stack" });
  const isBase = tier === "source" && !source?.base;
  const tabs = tier === "source" && source ? ["activity", ...Object.keys(PROPERTY_PAGES), ...isBase ? ["add-local-source"] : []] : [];
  showLive = () => {
    const now = route().source;
    showTree();
    update(heading, html("h2", {}, now?.name ?? (tier === "log" ? "Log" : "Overview")), now && badge(now.state),
      now?.base && html("span", { class: "dim" }, `from ${now.base}`));
    update(live, now ? tab === "activity" && activityOf(now) : tier === "log" ? logOf(log) : [overviewOf(sources), logOf(log.slice(0, 8))]);
  };
  replace(part("page"), heading, tabs.length > 0 && html("nav", { class: "tabs", "aria-label": "Pages" }, tabs.map((name) =>
    html("a", { href: linkTo(source, name), "aria-current": name === tab && "page" }, name[0].toUpperCase() + name.slice(1).replaceAll("-", " ")))),
  isBase && tab === "activity" && source?.state === "stopped" && cachingControl(source), live);
  showLive();
  if (!tabs.includes(tab) || tab === "activity") return;
  const names = sources.filter((other) => other.tier === "source").map((other) => other.name);
  const form = await loadSettings(showPage).then(() => PROPERTY_PAGES[tab]?.(source) ?? builderPage(source, names))
    .catch((error) => html("div", { class: "error" }, error.message));
  if (location.hash === opened && live.isConnected) live.replaceWith(html("div", { class: "stack" }, form));
}

function showControls(paused) {
  const order = (name) => call(name).then(refresh, (error) => replace(part("notice"), error.message));
  update(part("controls"), paused ? button("Resume", () => order("resume"), "primary") : button("Pause", () => order("pause")),
    button("Quit", () => confirm("Stop the director, its host and all serving?") && order("quit")),
    button("Sign out", () => { signOut(); location.reload(); }));
}

async function refresh() {
  try {
    if (!isSignedIn()) throw new Error("To sign in, run `dbenterprise console` on the server and open the link that it prints.");
    const [status, { lines }] = await Promise.all([call("status"), call("log")]);
    const first = sources.length === 0;
    [sources, log] = [observe(status), lines];
    document.title = `${status.healthy ? "" : "▲ "}dbenterprise on ${status.machine}`;
    update(part("machine"), status.machine);
    update(part("health"), badge(!status.healthy ? "unhealthy" : status.paused ? "paused" : "healthy"));
    update(part("notice"), status.fault);
    showControls(status.paused);
    if (first) showPage(); else showLive();
  } catch (error) {
    const away = error instanceof TypeError || error instanceof DOMException;
    update(part("health"), away && badge("unreachable"));
    update(part("notice"), away ? "The director does not answer, so what follows is old. Is `dbdirector run` running?" : error.message);
  }
}

addEventListener("hashchange", async () => {
  const wasOnTabs = document.activeElement.closest(".tabs");
  if (location.hash.startsWith("#pass=")) await signIn().then(refresh);
  if (sources.length > 0) showPage();
  if (wasOnTabs) document.querySelector(".tabs [aria-current]")?.focus();
});
await signIn();
while (true) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
}
