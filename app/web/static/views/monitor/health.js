// A monitoring report in a sentence or two.

import * as format from "../../format.js";
import { html } from "../../html.js";

const MOST_NAMED = 4;
const FEWEST_LABELS = 100; // with fewer, one bad row can make most of a loss
const LOSSES = ["pinball", "deviance", "log_loss", "rmse"];

function whatDrifted(names, prediction) {
  const others = names.length - MOST_NAMED;
  const parts = [
    ...names.slice(0, MOST_NAMED),
    others > 0 && format.count(others, "other feature"),
    prediction.drifted && "the prediction",
  ];
  return new Intl.ListFormat("en-GB").format(parts.filter(Boolean));
}

/** [kind, headline, detail]. A long window can hide a bad period, so those count too. */
function driftVerdict(report) {
  const rows = format.count(report.n_rows, "row");
  if (!report.n_rows) return ["quiet", "No traffic.", "This version scored no rows in this time."];
  if (!report.has_reference) return ["quiet", "Drift is not measured.", ""];
  if (report.drifted) {
    const names = report.features.filter((one) => one.drifted).map((one) => one.name);
    const what = whatDrifted(names, report.prediction);
    return ["error", "Drift.", `Across ${rows}, it shows in ${what}.`];
  }
  const last = report.periods.findLast((one) => one.drifted);
  if (!last) return ["done", "No drift.", `None was found in ${rows}.`];
  const what = whatDrifted(last.drifted_features, last.prediction);
  const when = `the ${report.interval} from ${format.when(last.start)}`;
  const detail = `It last showed in ${what}, in ${when}.`;
  return last === report.periods.at(-1)
    ? ["error", `Drift in the latest ${report.interval}.`, detail]
    : ["", "Drift that has passed.", detail];
}

/** Labels can show a fault that no feature does. */
function lossVerdict(model, { realised }) {
  if (!realised || realised.n_rows < FEWEST_LABELS) return null;
  const name = LOSSES.find((one) => realised[one] != null && model.metric_intervals?.[one]);
  if (!name) return null;
  // The labelled rows are a sample too, so the margin grows as they get fewer.
  const expected = model.metrics[name];
  const widening = Math.sqrt(1 + model.n_rows / realised.n_rows);
  const margin = (model.metric_intervals[name][1] - expected) * widening;
  if (realised[name] <= expected + margin) return null;
  const { label, show } = format.METRICS[name];
  const rows = format.count(realised.n_rows, "labelled row");
  const found = `${label} is ${show(realised[name])} on ${rows}`;
  return ["", "Worse than in validation.", `${found}, and was ${show(expected)}.`];
}

export function Health({ model, report }) {
  const notice = ([kind, headline, detail]) =>
    html`<p class="notice verdict ${kind}"><strong>${headline}</strong> ${detail}</p>`;
  return [lossVerdict(model, report), driftVerdict(report)].filter(Boolean).map(notice);
}
