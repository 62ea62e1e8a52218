// Learning curves as SVG, and a policy as a heat map.

import { count, h, number } from "./dom.js";

const RETURN = 2, REWARD = 3; // columns of a curve
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];

// Returns, where every run has ended enough episodes to draw them, and otherwise rewards.
function columnFor(runs) {
  const hasReturns = ({ curve }) => 2 * curve.filter((point) => point[RETURN] != null).length >= curve.length;
  return runs.every(hasReturns) ? RETURN : REWARD;
}

export const curveTitle = (runs) => (columnFor(runs) === RETURN ? "Return an episode" : "Reward a step");

const linesOf = (runs, column = columnFor(runs)) => runs.map(({ curve }) => lineOf(curve, column));
const lineOf = (points, column) => points.filter((p) => p[column] != null).map((p) => [p[0], p[column]]);

function scales(lines, [left, right, bottom, top]) {
  const values = lines.flat().map(([, value]) => value);
  const last = Math.max(...lines.flat().map(([steps]) => steps));
  const spare = (Math.max(...values) - Math.min(...values)) * 0.05 || 1;
  const low = Math.min(...values) - spare, high = Math.max(...values) + spare;
  const x = (steps) => left + ((right - left) * steps) / last;
  const y = (value) => bottom + ((top - bottom) * (value - low)) / (high - low);
  const paths = lines.map((line, k) => {
    const d = line.map(([steps, value], at) => `${at ? "L" : "M"}${x(steps).toFixed(1)} ${y(value).toFixed(1)}`);
    return h("path", { class: `series-${k}`, d: d.join("") });
  });
  return { x, y, low, high, last, paths, values };
}

function ticks(low, high, wanted) {
  const rough = (high - low) / wanted, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, k) => (first + k) * step + 0);
}

export const curveChart = (runs, width) => lineChart(linesOf(runs), curveTitle(runs), width, 300);

// A metric's points are [steps, seconds, value].
export const metricChart = (name, points, width) => lineChart([lineOf(points, 2)], name, width, 180);

function lineChart(lines, title, width, height) {
  const [left, right, bottom] = [52, width - 20, height - 26];
  const { x, y, low, high, last, paths, values } = scales(lines, [left, right, bottom, 6]);
  if (values.length < 2) return h("p", { class: "soft empty" }, "The curve appears once there are steps to draw.");
  const label = `${title}, from ${number(values[0])} to ${number(values.at(-1))} over ${count(last)} steps`;
  return h("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label, class: "curve" },
    ticks(low, high, height / 50).map((value) => [
      h("line", { class: "rule", x1: left, x2: right, y1: y(value), y2: y(value) }),
      h("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, number(value)),
    ]),
    ticks(0, last, width / 80).map((steps) => h("text", { x: x(steps), y: height - 6, "text-anchor": "middle" }, count(steps))),
    paths);
}

export function sparkline(run) {
  return h("svg", { class: "spark", viewBox: "0 0 128 35", "aria-hidden": "true" }, scales(linesOf([run]), [1, 127, 34, 1]).paths);
}

function shade(share) {
  const at = Math.min(share * (VIRIDIS.length - 1), VIRIDIS.length - 1.001), k = Math.floor(at);
  return `rgb(${VIRIDIS[k].map((from, part) => from + (VIRIDIS[k + 1][part] - from) * (at - k))})`;
}

export function heatMap({ cells, values, arrows }) {
  const side = Math.floor(960 / Math.max(cells.length, cells[0].length));
  const known = values.flat().filter((value) => value != null);
  const low = Math.min(...known), high = Math.max(...known);
  const canvas = h("canvas", {
    class: "picture", width: side * cells[0].length, height: side * cells.length, role: "img",
    "aria-label": `The policy's moves, over values from ${number(low)} to ${number(high)}`,
  });
  const pen = Object.assign(canvas.getContext("2d"), { textAlign: "center", textBaseline: "middle" });
  const write = (text, x, y, size) => {
    pen.font = `600 ${side * size}px system-ui, sans-serif`;
    pen.fillText(text, (x + 0.5) * side, y * side);
  };
  cells.forEach((row, y) => row.forEach((cell, x) => {
    const value = values[y][x], share = (value - low) / (high - low || 1), roomy = side >= 80;
    pen.fillStyle = value == null ? "#39424e" : shade(share);
    pen.fillRect(x * side, y * side, side, side);
    pen.fillStyle = value != null && share > 0.6 ? "#10141a" : "#fff";
    if (value == null) return cell !== "#" && write(cell, x, y + 0.5, 0.35);
    if (side >= 14) write(arrows[y][x], x, y + (roomy ? 0.4 : 0.5), roomy ? 0.35 : 0.7);
    if (roomy) write(count(value), x, y + 0.76, 0.16);
  }));
  return canvas;
}
