// A model's mistakes at the live threshold, in the training's estimate or on a labelled file.

import { call, path } from "../api.js";
import { Button, Card, DropZone, Figures, Hint } from "../components/basics.js";
import { Loaded, Warnings } from "../components/notices.js";
import { Plot } from "../components/plot.js";
import { ReadingOptions, readingForm, TYPING_MS } from "../components/reading.js";
import * as format from "../format.js";
import { html } from "../html.js";
import { useKept, useRequest } from "../state.js";
import { DEFAULT_ALIAS, useAliases, usualAlias } from "./aliases.js";
import { Calibration, Confusion, PerClass, Roc } from "./report.js";
import { ThresholdCard } from "./thresholds.js";

const SWITCHES = ["allow_missing", "include_seen"];

export function EvaluateTab({ model }) {
  const aliases = useAliases(model.name);
  const view = (data) => html`<${Evaluation} model=${model} aliases=${data} />`;
  return html`<${Loaded} request=${aliases} waiting="Looking up the live threshold…">${view}<//>`;
}

function Evaluation({ model, aliases }) {
  const [choices, change] = useKept(`evaluate ${model.id}`, {
    file: null,
    reading: {},
    alias: null,
  });
  const { file, reading } = choices;
  const own = aliases.filter((one) => one.model_id === model.id);
  const usual = usualAlias(own);
  const alias = choices.alias ?? usual?.alias ?? DEFAULT_ALIAS;
  const live = own.find((one) => one.alias === alias) ?? usual;
  const threshold = live?.threshold;

  const stored = useRequest(
    (signal) => call(path("models", model.id, "diagnostics"), { query: { threshold }, signal }),
    [model.id, threshold],
  );
  const load = (signal) =>
    call(path("models", model.id, "evaluate"), {
      form: { file, ...readingForm(reading), threshold },
      signal,
    });
  const uploaded = useRequest(file && load, [file, reading, threshold], { delay: TYPING_MS });
  const request = file ? uploaded : stored;
  const report = file ? uploaded.data : stored.data?.evaluation;

  const setReading = (options) => change({ reading: { ...reading, ...options } });
  const onFile = (next) =>
    change({ file: next, reading: next?.name === file?.name ? reading : {} });
  const back =
    file &&
    html`
      <${Button} class="small" onClick=${() => onFile(null)}>
        ${model.metrics ? "Back to the training's estimate" : "Close"}
      <//>
    `;
  const waiting = file ? `Uploading and evaluating ${file.name}…` : "Fetching the estimate…";
  const summary = () => html`<${Summary} model=${model} report=${report} live=${live} />`;
  return html`
    <${DropZone} title="Evaluate on a file"
      help="Rows that the model has not seen, with ${format.target(model)}" onFile=${onFile} />
    <${Card} title=${file?.name ?? "The training's estimate"} aside=${back}>
      <${Loaded} request=${request} onAnswer=${file && setReading}
        waiting=${waiting}>${summary}<//>
    ${
      file &&
      html`
      <${ReadingOptions} switches=${SWITCHES} options=${reading} onChange=${setReading}
        error=${uploaded.error} />
    `
    }
    <//>
    ${
      format.binaryClasses(model) &&
      html`
        <${ThresholdCard} model=${model} report=${report} aliases=${aliases} alias=${alias}
          onAlias=${(next) => change({ alias: next })} />
      `
    }
    ${
      report &&
      html`<${Charts} model=${model} report=${report} hasMargins=${!file && stored.data.margins} />`
    }
  `;
}

function Summary({ model, report, live }) {
  if (!report) return html`<${Hint}>This model was trained elsewhere, and has no estimate.<//>`;
  const rows = format.SOURCES[report.source] ?? format.count(report.n_rows, "row");
  const intervals =
    "metric_intervals" in report ? report.metric_intervals : storedIntervals(model, report);
  return html`
    <${Figures} pairs=${format.metrics(report.metrics, intervals)} />
    <${Hint}>
      Measured on ${rows}${format.binaryClasses(model) ? thresholdNote(report, live) : "."}
      ${intervals && " Under a figure is its 95% interval."}
    <//>
    <${Warnings} texts=${report.warnings} />
  `;
}

/** The model's intervals, but for that of an accuracy which the threshold has moved. */
function storedIntervals({ metrics, metric_intervals: intervals }, report) {
  const isMoved = report.metrics.accuracy !== metrics?.accuracy;
  return intervals && isMoved ? { ...intervals, accuracy: null } : intervals;
}

function thresholdNote({ threshold }, live) {
  const used = `, at the threshold ${format.number(threshold ?? 0.5)}`;
  if (live?.threshold == null) return `${used}.`;
  const ref = `${live.name}@${live.alias}`;
  if (threshold === live.threshold) return `${used} of ${ref}.`;
  const other = format.number(live.threshold);
  return `${used}, the nearest that training kept to the ${other} of ${ref}.`;
}

const Charts = ({ model, report, hasMargins }) => html`
  ${model.classes?.length > 2 && html`<${PerClass} report=${report} />`}
  <div class="halves">
    ${model.classes && html`<${Confusion} report=${report} />`}
    ${report.roc?.length > 0 && html`<${Roc} report=${report} />`}
    <${Calibration} model=${model} report=${report} />
    ${
      hasMargins &&
      html`<${Card}><${Plot} model=${model} kind="margins" alt="A histogram of the margins" /><//>`
    }
  </div>
`;
