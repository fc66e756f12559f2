// Choosing the threshold of a model of two classes, by F1 or by costs, and promoting with it.

import { useMayWrite } from "../api.js";
import { Button, Card, Disclosure, Field, Form, Hint, Input, Table } from "../components/basics.js";
import * as format from "../format.js";
import { html, useLayoutEffect, useState } from "../html.js";
import { useKept } from "../state.js";
import { AliasField, usePromotion } from "./aliases.js";
import { RATE_COLUMNS } from "./report.js";

/** The `frontier` holds the cheapest point for any costs. A stored report may lack it. */
const pointsOf = (report) => [
  ...(report.frontier ?? []),
  report.best_threshold,
  ...report.thresholds,
];

/** The point that a report's own figures were taken at. */
function ownCut({ confusion, threshold, per_class: rates }, model) {
  const positive = model.classes.indexOf(format.binaryClasses(model)[0]);
  const [alarms, misses] = [confusion[1 - positive][positive], confusion[positive][1 - positive]];
  return { ...rates[positive], threshold, false_positives: alarms, false_negatives: misses };
}

/** [name, point] for the points that are worth comparing, with the recommended one last. */
function candidates(report, model, liveThreshold, costOf) {
  const points = pointsOf(report);
  const at = (threshold) => points.find((one) => one.threshold === threshold);
  const live =
    liveThreshold != null &&
    (at(liveThreshold) ?? (report.threshold === liveThreshold && ownCut(report, model)));
  const named = [
    ["Live", live],
    ["Usual", at(0.5)],
    ["Best F1", report.best_threshold],
    [
      report.frontier ? "Cheapest" : "Cheapest in steps of 0.05",
      costOf && points.reduce((best, one) => (costOf(one) < costOf(best) ? one : best)),
    ],
  ];
  return named.filter(([, point]) => point);
}

/** `report` is absent while it loads. */
export function ThresholdCard({ model, report, aliases, alias, onAlias }) {
  const mayWrite = useMayWrite();
  const [positive, negative] = format.binaryClasses(model);
  const [costs, setCosts] = useKept(`costs ${model.name}`, { alarm: "", miss: "" });
  const [chosen, setChosen] = useState(null); // a point's exact threshold, or typed text
  const hasCosts = [costs.alarm, costs.miss].every((cost) => cost !== "" && cost >= 0);
  const costOf =
    hasCosts &&
    ((point) => costs.alarm * point.false_positives + costs.miss * point.false_negatives);
  const current = aliases.find((one) => one.alias === alias);
  const liveThreshold = current?.model_id === model.id ? current.threshold : null;
  const rows = report ? candidates(report, model, liveThreshold, costOf) : [];
  // A live threshold is never replaced by a recommendation unless the user picks that.
  const threshold = chosen ?? liveThreshold ?? rows.at(-1)?.[1].threshold ?? "";

  const use = ([name, point]) => html`
    <${Button} class="small" aria-label="Use ${name}" onClick=${() => setChosen(point.threshold)}>
      Use
    <//>
  `;
  const columns = [
    ["Threshold", (point) => format.number(point.threshold)],
    ...RATE_COLUMNS,
    ["False alarms", (point) => format.number(point.false_positives)],
    ["Misses", (point) => format.number(point.false_negatives)],
    costOf && ["Cost", (point) => format.number(costOf(point))],
  ].filter(Boolean);
  const namedColumns = [
    [
      "Choice",
      ([name, point]) =>
        point.threshold === threshold ? html`<strong class="best">${name}</strong>` : name,
    ],
    ...columns.map(([heading, cell]) => [heading, ([, point]) => cell(point)]),
    mayWrite && ["", use],
  ];
  const cost = (name, label, help) => html`
    <${Field} label=${label} help=${help}>
      <${Input} type="number" min="0" step="any" value=${costs[name]}
        onChange=${(text) => setCosts({ [name]: text })} />
    <//>
  `;
  return html`
    <${Card} title="Choose a threshold">
      <${Hint}>
        The answer is ${String(positive)} from this probability up. Give both costs to find the
        cheapest threshold.
      <//>
      <div class="fields">
        ${cost("alarm", "Cost of a false alarm", `Predicted ${positive}, but it was ${negative}`)}
        ${cost("miss", "Cost of a miss", `Predicted ${negative}, but it was ${positive}`)}
      </div>
      ${
        report &&
        html`
        <${Table} label="Thresholds" columns=${namedColumns} rows=${rows}
          rowKey=${([name]) => name} />
        <${Disclosure} title="In steps of 0.05">
          <${Table} grid label="Thresholds in steps" columns=${columns} rows=${report.thresholds} />
        <//>
      `
      }
      ${
        mayWrite &&
        html`<${Promotion} model=${model} aliases=${aliases} alias=${alias} onAlias=${onAlias}
        threshold=${threshold} liveThreshold=${liveThreshold} onThreshold=${setChosen} />`
      }
    <//>
  `;
}

function Promotion({ model, aliases, alias, onAlias, threshold, liveThreshold, onThreshold }) {
  const { promote, action, outcome } = usePromotion(aliases);
  // Once it is live, the choice must not follow the user to another alias, or outlast a rollback.
  useLayoutEffect(() => {
    if (threshold !== "" && Number(threshold) === liveThreshold) onThreshold(null);
  }, [liveThreshold]);
  const value = threshold === "" ? null : Number(threshold);
  const submit = () =>
    promote({ name: model.name, alias }, { version: model.version, threshold: value });
  const shown = typeof threshold === "number" ? Number(threshold.toPrecision(4)) : threshold;
  const isLive = liveThreshold != null && value === liveThreshold;
  let label = `Promote to ${alias}`;
  if (isLive) label = "This threshold is live";
  else if (liveThreshold != null) label = `Replace the threshold ${format.number(liveThreshold)}`;
  return html`
    <${Form} class="row bottom" onSubmit=${submit}>
      <${Field} label="Threshold">
        <${Input} type="number" min="0" max="1" step="any" placeholder="None" value=${shown}
          onChange=${onThreshold} />
      <//>
      <${AliasField} aliases=${aliases} value=${alias} onChange=${onAlias} />
      <${Button} type="submit" class="primary" busy=${action.pending || isLive}>${label}<//>
    <//>
    ${outcome}
  `;
}
