// One run: its figures, its curve, its policy and its controls.

import { acting, api, poll, request } from "./api.js";
import { curveChart, curveTitle, heatMap, metricChart } from "./charts.js";
import { badge, count, fill, h, isEndless, isGoing, number, progress, rate } from "./dom.js";

const METRICS = { score: "Score of the policy", loss: "Loss", value: "Mean value", entropy: "Entropy" };

const figure = (name, ...value) => h("div", {}, h("dt", {}, name), h("dd", {}, value));

function scoreFigures({ mean_return: mean, interval, episodes, optimal_value: best, exact_value: exact, cut_short: cut, random, verdict }) {
  return [
    figure("Mean return", number(mean), interval && h("small", {}, `95%: ${interval.map(number).join(" to ")}, over ${count(episodes)}`),
      mean == null && !!cut && h("small", {}, `${count(cut)} of ${count(episodes)} episodes did not end`), verdict && h("small", {}, verdict)),
    random?.mean_return != null && figure("Random actions", number(random.mean_return)),
    best != null && figure("Exact value", number(exact), h("small", {}, `the optimum is ${number(best)}`)),
  ];
}

async function save(name) {
  const href = URL.createObjectURL(await (await request(`runs/${name}/policy.zip`)).blob());
  h("a", { href, download: `${name}.zip` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Drawing an episode takes the learner's time, so it is done once, and then when asked.
function episodeCard(name) {
  const stage = h("div", {}, h("p", { class: "soft empty" }, "Once there is a policy, it can play an episode here."));
  let seed = 0;
  async function play() {
    const src = URL.createObjectURL(await (await request(`runs/${name}/episode.gif?seed=${seed++}`)).blob());
    const onload = () => URL.revokeObjectURL(src);
    fill(stage, h("img", { class: "picture", src, alt: "The policy playing an episode", onload }));
  }
  const heading = h("div", { class: "row apart" }, h("h2", {}, "An episode"), h("button", { onclick: acting(play) }, "Play"));
  const start = () => {
    if (seed || matchMedia("(prefers-reduced-motion)").matches) return;
    play().catch((error) => fill(stage, h("p", { class: "soft empty" }, error.message)));
  };
  return { card: h("section", { class: "card stack" }, heading, stage), start };
}

export async function runView(main, signal, name) {
  const world = await api(`runs/${name}/world`).catch(async (error) => {
    await api(`runs/${name}`); // a damaged run can still be seen, and deleted
    return { options: { error: error.message } };
  });
  if (signal.aborted) return;
  let run, drawn;
  const order = (what, body) => acting(async () => refresh(await api(`runs/${name}/${what}`, "POST", body?.())));
  const isSpent = () => run.status === "finished" && !run.error;
  const stop = h("button", { onclick: order("stop") }, "Stop");
  const resume = h("button", { class: "primary", onclick: order("resume", () => ({ steps: isSpent() ? 2 * run.budget : 0 })) });
  const download = h("button", { onclick: acting(() => save(name)) }, "Download");
  const remove = h("button", { onclick: acting(async () => {
    if (!confirm(`Delete ${name} for good?`)) return;
    await api(`runs/${name}`, "DELETE");
    location.hash = "/";
  }) }, "Delete");
  const [status, summary, chart, map, settings] = [h("span", { role: "status" }), h("section", { class: "card stack" }), h("div"), h("div"), h("dl", { class: "figures small" })];
  const metrics = h("div", { class: "pair" }), title = h("h2"), about = h("span", { class: "soft" }), episode = world.film && episodeCard(name);
  const controls = h("div", { class: "row", hidden: true }, stop, resume, download, remove);
  fill(main,
    h("div", { class: "row apart" }, h("div", { class: "row" }, h("h1", {}, name), status, about), controls),
    summary,
    h("div", { class: "pair" },
      h("section", { class: "card stack" }, title, chart),
      world.grid && h("section", { class: "card stack" }, h("h2", {}, "Values and policy"), map),
      episode?.card),
    metrics,
    h("details", { class: "card" }, h("summary", {}, "Options and settings"), settings));

  async function refresh() {
    run = await api(`runs/${name}`);
    const state = [run.status, run.steps, run.error, run.mean_return, chart.clientWidth].join();
    if (state === drawn) return;
    drawn = state;
    controls.hidden = false;
    [stop.hidden, resume.hidden, remove.hidden] = [!isGoing(run), isGoing(run), isGoing(run)];
    fill(resume, isSpent() ? "Train as long again" : "Resume");
    fill(status, badge(run.status));
    fill(about, `${run.environment} · ${run.algorithm ?? "unknown"}`);
    fill(summary,
      !!run.error && h("p", { class: "error" }, run.error),
      h("dl", { class: "figures" },
        figure("Steps", count(run.steps), !isEndless(run) && h("small", {}, `of ${count(run.budget)}`)),
        figure("Rate", rate(run)), figure("Episodes", count(run.episodes)), scoreFigures(run.score)),
      isGoing(run) && progress(run));
    fill(title, curveTitle([run]), h("small", {}, " while exploring, by steps"));
    fill(chart, curveChart([run], chart.clientWidth));
    const cards = Object.keys(run.metrics).map((key) => [key, METRICS[key] ?? key, h("div")]);
    fill(metrics, cards.map(([, label, box]) => h("section", { class: "card stack" }, h("h2", {}, label), box)));
    for (const [key, label, box] of cards) fill(box, metricChart(label, run.metrics[key], box.clientWidth));
    const given = Object.entries({ ...world.options, ...run.settings, ...run.settings.hyper, hyper: null }).filter(([, value]) => value != null);
    fill(settings, given.map(([key, value]) => figure(key, String(value))));
    if (run.steps && episode && !world.grid) episode.start();
    if (run.steps && world.grid) fill(map, heatMap(await api(`runs/${name}/map`)));
  }

  poll(signal, 2000, refresh);
}
