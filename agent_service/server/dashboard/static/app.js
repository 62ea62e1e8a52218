// Routes between the views, and keeps what all of them show: the devices and the theme.

import { SignInNeeded, acting, api, complain, poll, signIn } from "./api.js";
import { badge, empty, fill, h } from "./dom.js";
import { formView } from "./form.js";
import { runView } from "./run.js";
import { compareView, runsView } from "./runs.js";

const VIEWS = new Map([["run", runView], ["new", formView], ["compare", compareView]]);
const main = document.querySelector("main"), root = document.documentElement;
let showing = new AbortController();

function leave() {
  showing.abort();
  complain(null);
  return (showing = new AbortController()).signal;
}

async function route() {
  const signal = leave(), [, view, ...names] = location.hash.split("/");
  document.title = `${names[0] ?? (view === "new" ? "New run" : "Runs")} · Stepwire`;
  watchDevices(signal);
  try {
    await (VIEWS.get(view) ?? runsView)(main, signal, ...names.map(encodeURIComponent));
    main.focus({ preventScroll: true });
  } catch (error) {
    if (error instanceof SignInNeeded) return signInView();
    if (!signal.aborted) fill(main, empty("This cannot be shown", error.message, h("a", { href: "#/" }, "Back to the runs")));
  }
}

function signInView() {
  leave();
  const secret = h("input", { id: "token", type: "password", required: true, autocomplete: "current-password" });
  const problem = h("p", { class: "error", role: "alert", hidden: true });
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(secret.value.trim()).then(route, ({ message }) => Object.assign(problem, { hidden: false, textContent: message }));
  };
  fill(main, h("h1", {}, "Sign in"), h("form", { class: "card stack", onsubmit },
    h("div", { class: "field" }, h("label", { for: "token" }, "Token"), secret,
      h("small", {}, "Under Compose, this prints it: docker-compose exec agent cat /secrets/token")),
    problem, h("div", {}, h("button", { class: "primary" }, "Sign in"))));
  secret.focus();
}

function watchDevices(signal) {
  let drawn;
  async function refresh() {
    const devices = await api("devices");
    if (drawn !== (drawn = JSON.stringify(devices))) fill(document.querySelector("#devices"), devices.map(card));
  }
  function card({ name, at, control, in_use: inUse, moving, failure }) {
    const order = (what) => acting(async () => {
      const failed = (await api("devices", "POST", { name, at, order: what })).find((each) => each.failure);
      await refresh();
      if (failed) throw new Error(`${name}: ${failed.failure}`);
    });
    return h("section", { class: "card row apart", "aria-label": `Device ${name}` },
      h("div", { class: "row" }, h("h2", {}, name), badge(control),
        h("span", { class: "soft" }, `a real device at ${at}: ${moving ? "moving" : inUse ? "at rest" : "not in use"}`)),
      failure && h("p", { class: "error", role: "alert" }, `It may be moving: ${failure}`),
      h("div", { class: "row" },
        control !== "released" && h("button", { onclick: order("release") }, "Release"),
        h("button", { class: "danger", onclick: order("stop") }, "Stop the device")));
  }
  poll(signal, 2000, refresh);
}

if (localStorage.theme) root.dataset.theme = localStorage.theme;
document.querySelector("#theme").addEventListener("click", () => {
  const isDark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
});

async function open() {
  if (location.hash.startsWith("#code=")) {
    await signIn(location.hash.slice("#code=".length)).catch(() => {}); // a used link leads to the form
    history.replaceState(null, "", location.pathname);
  }
  await route();
}

addEventListener("hashchange", open);
addEventListener("signedout", signInView);
open();
