// The parts of an evaluation's report, as tables and charts.

import { Card, Field, Hint, Select, Table } from "../components/basics.js";
import { LineChart } from "../components/charts.js";
import * as format from "../format.js";
import { html, useState } from "../html.js";

const MOST_IN_MATRIX = 8;
const MOST_MISTAKES = 10;
const SHARE = { from: 0, to: 1, show: format.compactPercent };

export const RATE_COLUMNS = [
  ["Precision", (one) => format.percent(one.precision)],
  ["Recall", (one) => format.percent(one.recall)],
  ["F1", (one) => format.percent(one.f1)],
];

const diagonal = (low, high) => ({
  kind: "diagonal",
  points: [
    [low, low],
    [high, high],
  ],
});

export function PerClass({ report }) {
  const columns = [
    ["Class", (one) => String(one.label)],
    ["Rows", (one) => format.number(one.support)],
    ...RATE_COLUMNS,
  ];
  return html`
    <${Card} title="By class">
      <${Table} grid label="Classes" columns=${columns} rows=${report.per_class} />
    <//>
  `;
}

export function Confusion({ report: { classes, confusion } }) {
  const labels = classes.map(String);
  if (labels.length > MOST_IN_MATRIX)
    return html`<${Mistakes} labels=${labels} confusion=${confusion} />`;
  function cell(actual, predicted) {
    const count = confusion[actual][predicted];
    const share = count / (confusion[actual].reduce((sum, one) => sum + one) || 1);
    return html`
      <div class="cell ${actual === predicted ? "right" : "wrong"}"
        style=${{ "--share": Math.sqrt(share) }}>
        <strong>${format.number(count)}</strong> <span class="hint">${format.percent(share)}</span>
      </div>
    `;
  }
  const columns = [
    ["Actual", (actual) => labels[actual]],
    ...labels.map((label, predicted) => [
      `Predicted ${label}`,
      (actual) => cell(actual, predicted),
    ]),
  ];
  return html`
    <${Card} title="Confusion">
      <${Table} grid label="Confusion" columns=${columns} rows=${[...labels.keys()]} />
    <//>
  `;
}

function Mistakes({ labels, confusion }) {
  const mistakes = confusion
    .flatMap((counts, actual) => counts.map((count, predicted) => ({ actual, predicted, count })))
    .filter((one) => one.count && one.actual !== one.predicted)
    .sort((a, b) => b.count - a.count);
  const columns = [
    ["Actual", (one) => labels[one.actual]],
    ["Predicted", (one) => labels[one.predicted]],
    ["Rows", (one) => format.number(one.count)],
  ];
  return html`
    <${Card} title="The commonest mistakes">
      ${
        mistakes.length
          ? html`<${Table} grid label="Mistakes" columns=${columns}
            rows=${mistakes.slice(0, MOST_MISTAKES)} />`
          : html`<${Hint}>There were none.<//>`
      }
    <//>
  `;
}

/** Of several classes, the hardest is shown first. */
export function Roc({ report: { roc } }) {
  const [label, setLabel] = useState();
  const curves = roc.toSorted((a, b) => a.auc - b.auc);
  const curve = curves.find((one) => one.label === label) ?? curves[0];
  const name = (one) => `${one.label}: AUC ${one.auc.toFixed(3)}`;
  const points = curve.false_positive_rate.map((rate, index) => [
    rate,
    curve.true_positive_rate[index],
  ]);
  const options = curves.map((one) => [one.label, name(one)]);
  return html`
    <${Card} title="ROC">
      <${LineChart} label="ROC curve"
        series=${[diagonal(0, 1), { kind: "curve", label: name(curve), points }]}
        x=${{ ...SHARE, label: "False positive rate" }}
        y=${{ ...SHARE, label: "True positive rate" }} />
      ${
        curves.length > 1 &&
        html`
          <${Field} label="Class against the rest">
            <${Select} options=${options} value=${curve.label} onChange=${setLabel} />
          <//>
        `
      }
    <//>
  `;
}

export function Calibration({ model, report }) {
  const points = report.calibration.map((bin) => [bin.predicted, bin.observed]);
  const [positive] = format.binaryClasses(model) ?? [];
  const range = model.classes
    ? SHARE
    : { from: Math.min(...points.flat()), to: Math.max(...points.flat()) };
  let [across, up] = [`Predicted ${format.target(model)}`, "Mean actual value"];
  if (positive !== undefined)
    [across, up] = [`Predicted probability of ${positive}`, "How often it was so"];
  else if (model.classes)
    [across, up] = ["Probability of the predicted class", "How often it was right"];
  return html`
    <${Card} title="Calibration">
      <${LineChart} label="Predictions against what happened"
        series=${[diagonal(range.from, range.to), { kind: "curve", points }]}
        x=${{ ...range, label: across }} y=${{ ...range, label: up }} />
    <//>
  `;
}
