// Try a row, and see why it got its answer.

import { call, given, path } from "../api.js";
import { Card, Field, Hint, Input, Select } from "../components/basics.js";
import { Bars } from "../components/charts.js";
import { CurlCard } from "../components/curl.js";
import { Loaded, Warnings } from "../components/notices.js";
import { TYPING_MS } from "../components/reading.js";
import * as format from "../format.js";
import { html } from "../html.js";
import { inOwnWords, labelOf, namedFields } from "../messages.js";
import { useKept, useRequest } from "../state.js";
import { useAliases } from "./aliases.js";
import { ScoringCard } from "./scoring.js";

const MOST_CLASSES = 6;
const MOST_FEATURES = 10;
const MOST_REASONS = 3;
const MOST_CHARACTERS = 60;
const COVERAGES = [
  ["", "None"],
  ...[0.5, 0.8, 0.9, 0.95, 0.99].map((one) => [one, format.compactPercent(one)]),
];
const SCALES = {
  log_odds: "log-odds",
  softmax: "score",
  probability: "probability",
  log: "logarithm",
};
const NO_TABLE = { columns: [], preview: [] };

export function PredictTab({ model }) {
  // The training table only suggests values, so the form does without one that is gone.
  const load = async (signal) =>
    model.dataset
      ? call(path("datasets", model.dataset), { signal }).catch(() => NO_TABLE)
      : NO_TABLE;
  const table = useRequest(load, [model.dataset]);
  const view = (data) => html`<${Predicting} model=${model} table=${data} />`;
  return html`<${Loaded} request=${table} waiting="Fetching an example row…">${view}<//>`;
}

/** Those of its validation, or those that it was imported with. */
const hasUnseenRows = (model) => (model.metrics ? model.metric_intervals : model.dataset);

/** A coverage that the model cannot give must not hide the answer: it becomes its `refusal`. */
async function explain(json, coverage, signal) {
  const ask = (fields) =>
    call("explain", { json: { ...json, top: MOST_REASONS, ...fields }, signal });
  try {
    return await ask(given({ coverage }));
  } catch (error) {
    if (error.status !== 422 || !namedFields(error.message).includes("coverage")) throw error;
    return { ...(await ask()), refusal: error.message };
  }
}

function Predicting({ model, table }) {
  const [choices, change] = useKept(`predict ${model.id}`, {
    ref: null,
    typed: new Map(),
    coverage: hasUnseenRows(model) ? 0.9 : "",
  });
  const refs = [...model.aliases, model.version].map((one) => `${model.name}@${one}`);
  const ref = refs.includes(choices.ref) ? choices.ref : refs[0];
  const alias = useAliases(model.name).data?.find((one) => `${one.name}@${one.alias}` === ref);
  const cell = (name) => choices.typed.get(name) ?? String(table.preview[0]?.[name] ?? "").trim();
  const row = Object.fromEntries(
    model.features.map(({ name }) => [name, cell(name).trim() || null]),
  );
  const json = { model: ref, rows: [row] };
  const load = (signal) => explain(json, choices.coverage, signal);
  const inputs = [JSON.stringify(json), choices.coverage, alias?.threshold ?? null];
  const answer = useRequest(load, inputs, { delay: TYPING_MS });
  const coverage = answer.latest?.refusal ? "" : choices.coverage;

  function input({ name, type }) {
    const column = table.columns.find((one) => one.name === name);
    const levels = (type === "category" && column?.levels?.map((one) => one.level)) || [];
    const onChange = (text) => change({ typed: new Map(choices.typed).set(name, text) });
    return html`
      <${Field} label=${name}>
        ${
          levels.length === column?.distinct
            ? html`<${Select} options=${["", ...levels]} value=${cell(name)}
              onChange=${onChange} />`
            : html`<${Input} value=${cell(name)} placeholder=${type} suggestions=${levels}
              onChange=${onChange} />`
        }
      <//>
    `;
  }

  const explanation = (data) =>
    html`<${Explanation} model=${model} answer=${data} modelRef=${ref} coverage=${coverage} />`;
  const picker =
    refs.length > 1 &&
    html`
      <${Select} aria-label="Call the model as" options=${refs} value=${ref}
        onChange=${(next) => change({ ref: next })} />
    `;
  return html`
    <div class="halves">
      <${Card} title="Try a row" aside=${picker}>
        <div class="fields scroll">${model.features.map(input)}</div>
        <${Hint}>The answer follows as you type. A blank is a missing value.<//>
        <div class="row">
          <${Field} label=${labelOf("coverage")}>
            <${Select} options=${COVERAGES} value=${choices.coverage}
              onChange=${(next) => change({ coverage: next })} />
          <//>
        </div>
      <//>
      <section class="card stack explanation" aria-live="polite">
        <${Loaded} request=${answer} waiting="Asking ${ref}…">${explanation}<//>
      </section>
    </div>
    <${CurlCard} title="Call it from your code" route="predict"
      json=${given({ ...json, coverage })} />
    <${ScoringCard} model=${model} modelRef=${ref} coverage=${coverage} />
  `;
}

function Explanation({ model, answer, modelRef, coverage }) {
  const [prediction] = answer.predictions;
  const toward = answer.positive_class ?? prediction; // as the reasons are ranked
  const output = answer.classes?.indexOf(toward) ?? 0;
  const subject = answer.classes ? toward : "the prediction";
  const what = answer.scale === "value" ? subject : `the ${SCALES[answer.scale]} of ${subject}`;
  const [from, to] = [answer.base_values[output], answer.scores[0][output]].map(format.number);
  return html`
    <div>
      <${Hint}>Predicted ${format.target(model)}<//>
      <p class="answer">${answer.classes ? String(prediction) : format.number(prediction)}</p>
      <${Covering} answer=${answer} coverage=${coverage} />
    </div>
    ${answer.threshold != null && html`<p class="rule">${thresholdReason(answer, modelRef)}</p>`}
    ${
      answer.classes && html`<${Bars} pairs=${likeliest(answer)} show=${format.percent} top=${1} />`
    }
    <h2>Why</h2>
    <${Reasons} answer=${answer} output=${output} />
    <${Hint}>What each feature added to ${what}, from the usual ${from} to this row's ${to}.<//>
    <${Bars} pairs=${strongest(answer.features, answer.contributions[0][output])}
      show=${format.signed} />
    <${Warnings} texts=${answer.warnings} />
  `;
}

function Covering({ answer: { intervals, sets, refusal }, coverage }) {
  if (refusal) return html`<${Hint}>${inOwnWords(refusal)}<//>`;
  if (!intervals && !sets) return null;
  const [kind, held] = sets
    ? ["set", sets[0].join(" or ")]
    : ["interval", format.range(intervals[0])];
  const share = format.compactPercent(coverage);
  return html`
    <p class="covering">${share} ${kind}: <strong>${held}</strong></p>
    <${Hint}>Such ${kind}s hold the truth for about ${share} of new rows${sets && ", or more"}.<//>
  `;
}

function Reasons({ answer, output }) {
  const isBelow = !answer.classes && answer.scores[0][0] < answer.base_values[0];
  // Those that push the other way come last, and are no reasons.
  const reasons = answer.reasons[0].filter((one) => (isBelow ? -1 : 1) * one.contribution > 0);
  const what = answer.classes?.[output] ?? (isBelow ? "a lower value" : "a higher value");
  function item({ feature, value }) {
    const text = [...String(value ?? "missing")];
    const shown =
      text.slice(0, MOST_CHARACTERS).join("") + (text.length > MOST_CHARACTERS ? "…" : "");
    return html`<li>${feature} is <strong>${shown}</strong></li>`;
  }
  return (
    reasons.length > 0 &&
    html`
      <div>
        <${Hint}>The strongest reasons for ${String(what)}:<//>
        <ol class="reasons">${reasons.map(item)}</ol>
      </div>
    `
  );
}

function thresholdReason(
  { threshold, positive_class: positive, classes, probabilities: [shares] },
  modelRef,
) {
  const share = shares[classes.indexOf(positive)];
  const [needed, own] = [threshold, share].map(format.compactPercent);
  const rule = `${modelRef} answers ${positive} from a probability of ${needed} up`;
  return `${rule}, and this row has ${share < threshold ? "only " : ""}${own}.`;
}

function likeliest({ classes, probabilities: [shares] }) {
  const pairs = classes.map((label, index) => [String(label), shares[index]]);
  return pairs.sort((a, b) => b[1] - a[1]).slice(0, MOST_CLASSES);
}

function strongest(features, contributions) {
  const pairs = features.map((name, index) => [name, contributions[index]]);
  const rest = pairs.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1])).splice(MOST_FEATURES);
  const others = [
    format.count(rest.length, "other"),
    rest.reduce((sum, [, value]) => sum + value, 0),
  ];
  return rest.length ? [...pairs, others] : pairs;
}
