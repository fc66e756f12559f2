// How good a model is, and what it relies on.

import { card, disclosure, field, figures, h, hint, select, table, warnings } from "../dom.js";
import * as format from "../format.js";
import { plotCard, plotFrame } from "../plot.js";

export function overviewTab(model, signal) {
  const plots = [
    plotCard(model, "importance", "The most important features", signal),
    dependenceCard(model, signal),
    model.classes && plotCard(model, "confusion", "Actual against predicted classes", signal),
    plotCard(model, model.classes ? "rounds" : "calibration", "The model's errors", signal),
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

function leaderboard(entries) {
  const labels = format.metrics(entries[0].metrics).map(([label]) => label);
  const cells = (entry) => [
    entry.rank,
    h("span", { title: JSON.stringify(entry.params) }, format.algorithm(entry.algorithm)),
    ...format.metrics(entry.metrics).map(([, value]) => value),
    entry.weight ? format.percent(entry.weight) : "",
  ];
  const headings = ["Rank", "Method", ...labels, "Share of the model"];
  return card("What was tried", table("Leaderboard", headings, entries.map(cells)));
}
