// A monitoring report's periods: the traffic, and the prediction or one feature.

import { Card, Select } from "../../components/basics.js";
import { LineChart } from "../../components/charts.js";
import * as format from "../../format.js";
import { html } from "../../html.js";

const INTERVALS = {
  minute: [60_000, "Minutes ago"],
  hour: [3_600_000, "Hours ago"],
  day: [86_400_000, "Days ago"],
};
const FEWEST_PERIODS = 5; // so that the ticks are whole numbers
const HEIGHT = 220;

export function Timeline({ model, report, feature, onFeature }) {
  const { periods, interval } = report;
  const [length, label] = INTERVALS[interval];
  const now = Math.floor(Date.parse(report.until) / length);
  const place = (period) => Date.parse(period.start) / length - now;
  const from = Math.min(place(periods[0]) - 1, -FEWEST_PERIODS);
  const x = { label, from, to: 0, show: (value) => format.number(Math.abs(value)) };

  /** Each line is [kind, label, period => value], and is left out where it has no value. */
  const seriesOf = (lines) =>
    lines
      .map(([kind, label, value]) => ({
        kind,
        label,
        points: periods.map((one) => [place(one), value(one)]).filter(([, y]) => y != null),
      }))
      .filter((one) => one.points.length);

  const traffic = seriesOf([
    ["steady", report.has_reference && "No drift", (one) => (one.drifted ? null : one.n_rows)],
    ["drifted", "Drift", (one) => (one.drifted ? one.n_rows : null)],
  ]).map((one) => ({ ...one, columns: true }));
  const hasFeature = Boolean(periods[0].feature);
  const lines = seriesOf(hasFeature ? featureLines(report) : predictionLines(model));
  const y =
    hasFeature || model.classes
      ? { from: 0, show: format.compactPercent, label: periods[0].feature?.name ?? "Share" }
      : { label: format.target(model) };
  const options = [["", "The prediction"], ...report.features.map((one) => one.name)];
  const picker = html`
    <${Select} aria-label="Show over time" options=${options} value=${feature}
      onChange=${onFeature} />
  `;
  return html`
    <${Card} title="Over time" aside=${picker}>
      <div class="halves">
        <${LineChart} label="Rows over time" series=${traffic} x=${x} height=${HEIGHT}
          y=${{ from: 0, label: `Rows per ${interval}` }} />
        <${LineChart} label="${periods[0].feature?.name ?? "The prediction"} over time"
          series=${lines} x=${x} y=${y} height=${HEIGHT} />
      </div>
    <//>
  `;
}

const featureLines = ({ has_reference: hasReference }) => [
  ["curve", "Distance", ({ feature }) => (hasReference ? feature.distance : null)],
  ["blue", "Missing", ({ feature }) => feature.missing_rate],
  [
    "orange",
    "Unseen levels",
    ({ feature }) => (feature.type === "category" ? feature.unseen_rate : null),
  ],
  [
    "orange",
    "Out of range",
    ({ feature }) =>
      hasReference && feature.type !== "category" ? feature.out_of_range_rate : null,
  ],
];

function predictionLines(model) {
  const accuracy = ["curve", "Estimated accuracy", (one) => one.estimated?.accuracy];
  if (model.classes?.length > 2) return [accuracy];
  const [positive] = format.binaryClasses(model) ?? [];
  const output = model.classes?.indexOf(positive) ?? 0;
  const mean = model.classes ? `Mean probability of ${positive}` : "Mean prediction";
  return [
    accuracy,
    ["blue", mean, ({ prediction }) => prediction.mean?.[output]],
    ["reference", "In training", ({ prediction }) => prediction.training_mean?.[output]],
  ];
}
