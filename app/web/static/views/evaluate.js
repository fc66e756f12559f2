// A model's mistakes, on the rows that gave its metrics or on a labelled file, and its threshold.

import { call, path } from "../api.js";
import {
  action,
  card,
  dropZone,
  field,
  figures,
  fill,
  h,
  hint,
  show,
  stack,
  table,
  warnings,
} from "../dom.js";
import * as format from "../format.js";
import { plotCard } from "../plot.js";
import { promote } from "./versions.js";

export async function evaluateTab(model, signal, onChange) {
  const { evaluation } = await call(path("models", model.id, "diagnostics"), { signal });
  const report = stack();
  const describe = (found, source) => [
    card(
      null,
      figures(format.metrics(found.metrics)),
      hint(source),
      warnings(found.warnings ?? []),
    ),
    found.thresholds ? thresholds(model, found, signal, onChange) : perClass(found.per_class),
  ];
  const evaluate = (file) => {
    fill(report, hint("Evaluating…"));
    show(report, async () => {
      const found = await call(path("models", model.id, "evaluate"), { form: { file }, signal });
      return describe(found, `Measured on ${format.count(found.n_rows, "row")} of ${file.name}.`);
    });
  };
  const plots = [
    plotCard(model, "calibration", "Predictions against what happened", signal),
    model.classes && plotCard(model, "roc", "ROC curves", signal),
    model.classes && plotCard(model, "margins", "A histogram of the margins", signal),
  ];
  return [
    dropZone(
      "Evaluate on a file",
      `Rows that the model has not seen, with ${model.target}`,
      evaluate,
    ),
    fill(report, describe(evaluation, `Measured on ${format.SOURCES[evaluation.source]}.`)),
    h("div", { class: "halves" }, plots),
  ];
}

const rates = (one) => [one.precision, one.recall, one.f1].map(format.percent);

function perClass(classes) {
  const cells = (one) => [String(one.label), format.number(one.support), ...rates(one)];
  const headings = ["Class", "Rows", "Precision", "Recall", "F1"];
  return classes && card("By class", table("Classes", headings, classes.map(cells)));
}

function thresholds(model, found, signal, onChange) {
  const cost = (value) => h("input", { type: "number", min: 0, step: "any", value });
  const [alarm, miss] = [cost(""), cost("")];
  const [listing, outcome] = [stack(), stack()];
  const cut = h("input", { type: "number", min: 0, max: 1, step: "any", required: true });

  function draw() {
    const hasCosts = alarm.value !== "" && miss.value !== "";
    const costOf = (one) => alarm.value * one.false_positives + miss.value * one.false_negatives;
    const cuts = [...found.thresholds, found.best_threshold].sort(
      (a, b) => a.threshold - b.threshold,
    );
    const cheapest = cuts.reduce((a, b) => (costOf(b) < costOf(a) ? b : a));
    const best = hasCosts ? cheapest : found.best_threshold;
    const cells = (one) =>
      [
        format.number(one.threshold) + (one === best ? " (best)" : ""),
        ...rates(one),
        format.number(one.false_positives),
        format.number(one.false_negatives),
        hasCosts ? format.number(costOf(one)) : "–",
      ].map((text) => (one === best ? h("strong", { class: "best" }, text) : text));
    const headings = ["Threshold", "Precision", "Recall", "F1", "False alarms", "Misses", "Cost"];
    cut.value = Number(best.threshold.toPrecision(4));
    fill(listing, table("Thresholds", headings, cuts.map(cells)));
  }

  const button = h("button", { class: "primary" }, "Promote to production");
  const onsubmit = action(button, outcome, async () => {
    const said = await promote(model, "production", cut.valueAsNumber, signal);
    await onChange();
    return said;
  });
  alarm.oninput = miss.oninput = draw;
  draw();
  return card(
    "Choose a threshold",
    hint(
      `The answer is ${model.classes[1]} from this probability up. `,
      "The best row has the highest F1, or the lowest cost once you give both costs.",
    ),
    h(
      "div",
      { class: "fields" },
      field("Cost of a false alarm", alarm),
      field("Cost of a miss", miss),
    ),
    listing,
    h("form", { class: "row bottom", onsubmit }, field("Threshold", cut), button),
    outcome,
  );
}
