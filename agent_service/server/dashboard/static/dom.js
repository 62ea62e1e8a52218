// Builds elements. Whatever is given as a child becomes text, never markup.

const SVG_TAGS = new Set(["svg", "path", "line", "text"]);

export function h(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(9).filter((child) => child !== false && child != null));
  return element;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });

export const count = (value) => compact.format(value);
export const number = (value) => (value == null ? "–" : precise.format(value));
export const rate = (run) => (run.seconds ? `${count(run.steps / run.seconds)}/s` : "–");
export const badge = (status) => h("span", { class: `status ${status}` }, status);
export const isGoing = (run) => run.status === "queued" || run.status === "running";
export const isEndless = (run) => run.environment === "live";

export function progress(run) {
  return !isEndless(run) && h("progress", { max: run.budget, value: run.steps, "aria-label": "Progress" });
}

export function empty(title, ...words) {
  return h("div", { class: "card empty" }, h("h2", {}, title), words.map((each) => h("p", { class: "soft" }, each)));
}
