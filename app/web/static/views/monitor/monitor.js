// Whether a model is healthy: its verdict first, then what that rests on.

import { link } from "../../api.js";
import { Badge, Card, Figures, Hint, Select, Table } from "../../components/basics.js";
import { Loaded, Warnings } from "../../components/notices.js";
import * as format from "../../format.js";
import { html } from "../../html.js";
import { useKept } from "../../state.js";
import { aliasRef, useAliases } from "../aliases.js";
import { Health } from "./health.js";
import { LabelsCard } from "./labels.js";
import { useReport, WINDOWS } from "./report.js";
import { OwnShadowCard, ShadowCard } from "./shadow.js";
import { Timeline } from "./timeline.js";

const MOST_FEATURES = 100;
const DISTANCE =
  "The distance is the largest change in the share of rows with a level, a range of values, " +
  "or none.";

export function MonitorTab({ model }) {
  const [choices, change] = useKept(`monitor ${model.id}`, { hours: 7 * 24, feature: "" });
  const request = useReport(model.id, choices.hours, choices.feature);
  const aliases = useAliases(model.name).data ?? [];
  const own = aliases.filter((one) => one.model_id === model.id);
  const shadowed = aliases.filter((one) => one.shadow_id === model.id);
  // The last report stays, dimmed, so that the list that asked for the next one keeps the focus.
  const report = request.pending ? request.latest : request.data;
  const picker = html`
    <${Select} aria-label="Time window" options=${WINDOWS} value=${choices.hours}
      onChange=${(hours) => change({ hours })} />
  `;
  const shadowCard = (alias) =>
    alias.shadow_id &&
    html`<${ShadowCard} key=${alias.alias} alias=${alias} hours=${choices.hours} live=${report} />`;
  return html`
    <div class="stack" aria-busy=${request.pending}>
      <${Card} title="Health" aside=${picker}>
        <${Loaded} request=${{ ...request, data: report, pending: request.pending && !report }}
          waiting="Adding up the predictions…">
          ${() => html`<${Summary} model=${model} report=${report} />`}
        <//>
        ${!own.length && aliases.map((alias) => html`<${Elsewhere} alias=${alias} />`)}
      <//>
      ${
        report?.n_rows > 0 &&
        html`
          <${Timeline} model=${model} report=${report} feature=${choices.feature}
            onFeature=${(feature) => change({ feature })} />
          <${Features} report=${report} />
        `
      }
      ${report && own.map(shadowCard)}
      ${report && html`<${OwnShadowCard} report=${report} />`}
    </div>
    <${LabelsCard} model=${model} aliases=${[...own, ...shadowed]} />
  `;
}

const Elsewhere = ({ alias }) => html`
  <${Hint}>
    ${aliasRef(alias)} serves${" "}
    <a href=${link("models", alias.model_id, "monitor")}>version ${alias.version}</a>, not this one.
  <//>
`;

function Summary({ model, report }) {
  const { estimated, realised } = report;
  const validated = (name) =>
    model.metrics?.[name] != null &&
    model.metrics.source !== "training" &&
    `${format.METRICS[name].show(model.metrics[name])} in validation`;
  const traffic = [
    [
      "Rows scored",
      format.number(report.n_rows),
      report.log && `${format.number(report.log.n_rows)} logged`,
    ],
    estimated && ["Estimated accuracy", format.percent(estimated.accuracy), "without labels"],
    realised && ["Rows with a label", format.number(realised.n_rows)],
  ];
  const measured = format
    .metricsOf([{ metrics: realised }])
    .map(([name, { label, show }]) => [
      `${label} on labels`,
      show(realised[name]),
      validated(name),
    ]);
  return html`
    <${Health} model=${model} report=${report} />
    ${report.n_rows > 0 && html`<${Figures} pairs=${[...traffic.filter(Boolean), ...measured]} />`}
    <${Warnings} texts=${report.warnings} />
  `;
}

function Features({ report: { features, has_reference: hasReference } }) {
  const rate = (share) => (share ? format.share(share) : "–");
  const status = ({ drifted }) =>
    html`<${Badge} kind=${drifted ? "failed" : "ready"}>${drifted ? "drifted" : "no drift"}<//>`;
  const distance = (one) => html`
    <span class="meter ${one.drifted ? "drifted" : ""}" style=${{ "--share": one.distance }} />
    ${format.percent(one.distance)}
  `;
  const missing = ({ missing_rate: now, training_missing_rate: before }) => [
    rate(now),
    before > 0 && html`<span class="hint note">${rate(before)} in training</span>`,
  ];
  const columns = [
    ["Feature", (one) => one.name],
    hasReference && ["Status", status],
    hasReference && ["Distance", distance],
    ["Missing", missing],
    ["Unseen levels", (one) => rate(one.unseen_rate)],
    hasReference && ["Out of range", (one) => rate(one.out_of_range_rate)],
  ];
  const nHidden = features.length - MOST_FEATURES;
  return html`
    <${Card} title="By feature">
      <${Table} label="Drift by feature" columns=${columns} rows=${features.slice(0, MOST_FEATURES)}
        rowKey=${(one) => one.name} />
      <${Hint}>
        Drifted features come first, then the most important.
        ${hasReference && ` ${DISTANCE}`}
        ${nHidden > 0 && ` ${format.number(nHidden)} more are not shown.`}
      <//>
    <//>
  `;
}
