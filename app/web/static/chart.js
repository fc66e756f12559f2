// The errors after each round, drawn here so that they can follow a training or a slider.

import { fill, h, row, svg } from "./dom.js";
import { number } from "./format.js";

export const SERIES = {
  error: "Member's own error",
  error_bound: "Error bound",
  train_error: "Training error",
  validation_error: "Validation error",
};

const HEIGHT = 180;
const MARGIN = { left: 52, right: 14, top: 10, bottom: 24 };
const MOST_POINTS = 2000;

/** `onPick` gets the round under a pressed pointer. */
export function roundsChart(model, onPick) {
  const legend = row();
  const canvas = svg("svg", { role: "img", "aria-label": "Errors after each round" });
  const cursor = svg("line", { class: "cursor", y1: MARGIN.top, y2: HEIGHT - MARGIN.bottom });
  const label = (error) => (model.classes ? `${number(100 * error)}%` : number(error));
  let rounds = [];
  let marked = null;

  const step = () =>
    (canvas.clientWidth - MARGIN.left - MARGIN.right) / Math.max(rounds.length - 1, 1);
  const x = (round) => MARGIN.left + (round - 1) * step();

  function draw(latest = rounds) {
    rounds = latest;
    const stride = Math.ceil(rounds.length / MOST_POINTS);
    const shown = rounds.filter((_, index) => index % stride === 0);
    const points = (name) => shown.filter((one) => one[name] != null);
    const names = Object.keys(SERIES).filter((name) => points(name).length);
    // The bound starts near 100%, and would flatten the errors if it set the scale.
    const scaled = names.filter((name) => name !== "error_bound");
    const levels = ticks(
      Math.max(0, ...scaled.flatMap((name) => points(name).map((p) => p[name]))),
    );
    const bottom = HEIGHT - MARGIN.bottom;
    const y = (error) => bottom - (error / levels.at(-1)) * (bottom - MARGIN.top);
    const [left, width] = [MARGIN.left, step()];
    const line = (name) => {
      const inside = points(name).filter((one) => one[name] <= levels.at(-1));
      const corners = inside.map((one) => `${left + (one.round - 1) * width},${y(one[name])}`);
      return inside.length > 0 && svg("path", { class: name, d: `M${corners.join("L")}h0` });
    };
    const counts = new Set([1, ...ticks(rounds.length)]);
    fill(
      legend,
      names.map((name) => h("span", { class: `hint key ${name}` }, SERIES[name])),
    );
    fill(
      canvas,
      levels.map((level) => [
        svg("line", { class: "grid", x1: left, x2: "100%", y1: y(level), y2: y(level) }),
        svg("text", { x: left - 6, y: y(level) + 4, "text-anchor": "end" }, label(level)),
      ]),
      [...counts]
        .filter((round) => Number.isInteger(round) && round >= 1 && round <= rounds.length)
        .map((round) =>
          svg("text", { x: x(round), y: HEIGHT - 6, "text-anchor": "middle" }, round),
        ),
      names.map(line),
      marked && cursor,
    );
    mark(marked);
  }

  function mark(round) {
    marked = round;
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, x(round));
  }

  canvas.onpointerdown = canvas.onpointermove = ({ buttons, offsetX }) => {
    if (buttons) onPick?.(1 + Math.round((offsetX - MARGIN.left) / step()));
  };
  new ResizeObserver(() => draw()).observe(canvas);
  return { element: h("div", { class: "chart" }, legend, canvas), draw, mark };
}

/** Round numbers from 0 to at least `most`. */
function ticks(most) {
  const span = most || 1;
  const power = 10 ** Math.floor(Math.log10(span / 5));
  const gap = power * [1, 2, 5, 10].find((factor) => span / (factor * power) <= 5);
  return Array.from({ length: Math.ceil(span / gap) + 1 }, (_, index) => index * gap);
}
