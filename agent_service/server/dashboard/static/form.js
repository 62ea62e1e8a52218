// The form for a new run, built from the environment's own options.

import { api } from "./api.js";
import { fill, h } from "./dom.js";

const USUAL = [
  { name: "steps", help: "Steps to learn from, over all copies." },
  { name: "seed", default: 0, help: "The same seed and settings give the same weights." },
  { name: "copies", help: "Copies of the environment." },
  { name: "gamma", help: "The discount, from 0 to 1." },
  { name: "alpha", help: "The step size." },
  { name: "epsilon", help: "The chance of a random action." },
];

let fields = 0;

function field(label, help, control) {
  control.id = `field-${++fields}`;
  control.setAttribute("aria-describedby", `${control.id}-help`);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, h("small", { id: `${control.id}-help` }, help));
}

const choice = (name, values, usual) =>
  h("select", { name }, h("option", { value: "" }, usual), values.map((value) => h("option", {}, value)));

function fieldFor({ name, default: usual, help, is_file: isFile }) {
  const control = typeof usual === "boolean"
    ? choice(name, [String(!usual)], String(usual))
    : h("input", { name, type: isFile ? "file" : "text", placeholder: usual ?? "automatic", autocomplete: "off" });
  return field(name.replaceAll("_", " "), help, control);
}

const controls = (box) => [...box.querySelectorAll("input, select")].filter((control) => control.value.trim());
const typed = (box) => Object.fromEntries(controls(box).filter((c) => !c.files).map((c) => [c.name, c.value.trim()]));

async function uploads(box) {
  const read = (file) => new Promise((resolve, reject) => {
    const onload = ({ target }) => resolve({ name: file.name, content: target.result.split(",")[1] ?? "" });
    Object.assign(new FileReader(), { onload, onerror: () => reject(new Error(`${file.name} cannot be read`)) }).readAsDataURL(file);
  });
  return Object.fromEntries(await Promise.all(controls(box).filter((c) => c.files).map(async (c) => [c.name, await read(c.files[0])])));
}

export async function formView(main, signal) {
  const { environments, algorithms } = await api("environments");
  if (signal.aborted) return;
  const environment = h("select", { onchange: showOptions }, environments.map(({ name }) => h("option", {}, name)));
  const name = h("input", { placeholder: "automatic", autocomplete: "off" });
  const first = field("Environment", "", environment), options = h("div", { class: "fields" });
  const algorithm = field("algorithm", "Left alone, it follows from the spaces and the budget.", choice("algorithm", algorithms, "automatic"));
  const settings = h("div", { class: "fields" }, algorithm, USUAL.map(fieldFor));
  const problem = h("p", { class: "error", role: "alert", hidden: true }), submit = h("button", { class: "primary" }, "Start");
  const report = (error) => Object.assign(problem, { hidden: !error, textContent: error?.message ?? "" });

  async function showOptions() {
    const wanted = environment.value;
    fill(first.lastChild, environments.find((each) => each.name === wanted).summary);
    report(null);
    const listed = await api(`environments/${encodeURIComponent(wanted)}`).catch((error) => report(error) && []);
    if (environment.value === wanted) fill(options, listed.length ? listed.map(fieldFor) : h("p", { class: "soft" }, "It has none."));
  }

  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      const order = { environment: environment.value, name: name.value.trim(), options: typed(options), settings: typed(settings) };
      location.hash = `/run/${(await api("runs", "POST", { ...order, files: await uploads(options) })).name}`;
    } catch (error) {
      report(error).scrollIntoView({ block: "nearest" });
    }
    submit.disabled = false;
  }

  fill(main, h("h1", {}, "New run"), h("form", { class: "stack", onsubmit },
    h("section", { class: "card fields" }, first, field("Name", "Letters, digits, _, - and .", name)),
    h("section", { class: "card stack" }, h("h2", {}, "Its options"), options),
    h("section", { class: "card stack" }, h("h2", {}, "The learner"), settings),
    problem, h("div", {}, submit)));
  await showOptions();
}
