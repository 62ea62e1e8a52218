// The list of runs, and several of them on one chart.

import { api, poll } from "./api.js";
import { curveChart, curveTitle, sparkline } from "./charts.js";
import { badge, count, empty, fill, h, isGoing, number, progress, rate } from "./dom.js";

const PAGE = 25, MOST_COMPARED = 6;

export function runsView(main, signal) {
  const picked = new Set(), rows = new Map();
  let runs = [], shown = PAGE;
  const filter = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter runs", oninput: draw });
  const compare = h("button", { onclick: () => (location.hash = `/compare/${[...picked].join("/")}`) }, "Compare");
  const more = h("button", { onclick: () => draw((shown += 4 * PAGE)) }, "Show more");
  const titles = ["Run", "Status", "Steps", "Rate", "Curve", "Score"];
  const body = h("tbody"), nothing = h("p", { class: "soft empty" }, "No run matches.");
  const table = h("div", { class: "card", hidden: true },
    h("table", {},
      h("thead", {}, h("tr", {}, h("th", { "aria-label": "Compare" }),
        titles.map((title, k) => h("th", { class: k > 2 && "wide" }, title)))),
      body),
    nothing, more);
  const welcome = empty("No runs yet", "A run learns a policy for one environment.", h("a", { href: "#/new" }, "Start the first one"));
  welcome.hidden = true;
  fill(main, h("div", { class: "row apart" }, h("h1", {}, "Runs"), h("div", { class: "row" }, filter, compare)), welcome, table);

  // A row keeps its link and its box from one refresh to the next, so the keyboard keeps its place.
  function newRow({ name, environment, algorithm }) {
    const toggle = ({ target }) => draw(target.checked ? picked.add(name) : picked.delete(name));
    return h("tr", {},
      h("td", {}, h("input", { type: "checkbox", "aria-label": `Compare ${name}`, onchange: toggle })),
      h("td", {}, h("a", { href: `#/run/${name}` }, name), h("small", {}, `${environment} · ${algorithm ?? "unknown"}`)),
      titles.slice(1).map((_, k) => h("td", { class: k > 1 && "wide" })));
  }

  function rowOf(run) {
    if (!rows.has(run.name)) rows.set(run.name, newRow(run));
    const row = rows.get(run.name), [, , status, steps, speed, curve, score] = row.cells;
    if (row.dataset.state !== `${run.status} ${run.steps}`) {
      row.dataset.state = `${run.status} ${run.steps}`;
      fill(status, badge(run.status));
      fill(steps, count(run.steps), isGoing(run) && progress(run));
      fill(speed, rate(run));
      fill(score, number(run.mean_return));
      api(`runs/${run.name}`).then((whole) => fill(curve, sparkline(whole)), () => {});
    }
    return row;
  }

  function draw() {
    const words = filter.value.toLowerCase();
    const matching = runs.filter((run) => `${run.name} ${run.environment} ${run.status}`.toLowerCase().includes(words));
    const wanted = matching.slice(0, shown).map(rowOf);
    if (wanted.length !== body.rows.length || wanted.some((row, k) => row !== body.rows[k])) fill(body, wanted);
    [welcome.hidden, table.hidden] = [runs.length > 0, runs.length === 0];
    [nothing.hidden, more.hidden] = [matching.length > 0, matching.length <= shown];
    compare.disabled = picked.size < 2 || picked.size > MOST_COMPARED;
    compare.title = `Tick from 2 to ${MOST_COMPARED} runs`;
  }

  poll(signal, 1500, async () => draw((runs = await api("runs"))));
}

export function compareView(main, signal, ...names) {
  const title = h("h2"), chart = h("div"), scores = names.map(() => h("span", { class: "soft" }));
  const legend = names.map((name, k) => h("span", {}, h("a", { class: `series-${k}`, href: `#/run/${name}` }, `━ ${name} `), scores[k]));
  fill(main, h("h1", {}, "Compare"), h("section", { class: "card stack" }, title, chart, h("div", { class: "row" }, legend)));
  poll(signal, 1500, async () => {
    const runs = await Promise.all(names.map((name) => api(`runs/${name}`)));
    fill(title, curveTitle(runs));
    fill(chart, curveChart(runs, chart.clientWidth));
    runs.forEach((run, k) => fill(scores[k], run.mean_return == null ? run.status : `scored ${number(run.mean_return)}`));
  });
}
