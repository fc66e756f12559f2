// How good a model is, and what it relies on.

import { card, disclosure, field, figures, h, hint, select, table, warnings } from "../dom.js";
import * as format from "../format.js";
import { plotCard, plotFrame } from "../plot.js";

export function overviewTab(model, signal) {
  const plots = [
    plotCard(model, "importance", "The most important features", signal),
    dependenceCard(model, signal),
    model.classes && plotCard(model, "confusion", "Actual against predicted classes", signal),
    !model.classes && plotCard(model, "calibration", "Predicted against actual values", signal),
    plotCard(model, "rounds", "The errors after each round", signal),
  ];
  return [
    card(
      null,
      figures(format.metrics(model.metrics)),
      hint(`Measured on ${format.SOURCES[model.metrics?.source] ?? "unknown rows"}.`),
      warnings(model.warnings),
      disclosure("Parameters", h("pre", { class: "code" }, JSON.stringify(model.params, null, 2))),
    ),
    model.leaderboard && leaderboard(model.leaderboard),
    h("div", { class: "halves" }, plots),
  ];
}

function dependenceCard(model, signal) {
  const frame = plotFrame(model, signal);
  const load = () =>
    frame.load("dependence", "The mean prediction by one feature", { feature: feature.value });
  const feature = select({ onchange: load }, format.featureChoices(model));
  load();
  return card(null, frame.element, field("Feature", feature));
}

/** The parameters that set a trial apart from others of its method. */
function ownParams({ algorithm, params }, entries) {
  const others = entries.filter((other) => other.algorithm === algorithm);
  const text = (values, name) => `${name} ${JSON.stringify(values[name])}`;
  return Object.keys(params)
    .filter((name) => others.some((other) => text(other.params, name) !== text(params, name)))
    .map((name) => text(params, name))
    .join(", ");
}

function leaderboard(entries) {
  const labels = format.metrics(entries[0].metrics).map(([label]) => label);
  const cells = (entry) => [
    entry.rank,
    format.algorithm(entry.algorithm),
    ...format.metrics(entry.metrics).map(([, value]) => value),
    entry.weight ? format.number(entry.weight) : "",
    h("span", { class: "hint" }, ownParams(entry, entries)),
  ];
  const headings = ["Rank", "Method", ...labels, "Weight", "Parameters"];
  return card("What was tried", table("Leaderboard", headings, entries.map(cells)));
}
