// Try a row, and see why it got its answer.

import { call, path } from "../api.js";
import { Card, Field, Hint, Input, Select } from "../components/basics.js";
import { Bars } from "../components/charts.js";
import { CurlCard } from "../components/curl.js";
import { Loaded, Warnings } from "../components/notices.js";
import { TYPING_MS } from "../components/reading.js";
import * as format from "../format.js";
import { html } from "../html.js";
import { useKept, useRequest } from "../state.js";
import { useAliases } from "./aliases.js";
import { ScoringCard } from "./scoring.js";

const MOST_CLASSES = 6;
const MOST_FEATURES = 10;
const SCALES = { log_odds: "log-odds", softmax: "score", probability: "probability" };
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

function Predicting({ model, table }) {
  const [choices, change] = useKept(`predict ${model.id}`, { ref: null, typed: new Map() });
  const refs = [...model.aliases, model.version].map((one) => `${model.name}@${one}`);
  const ref = refs.includes(choices.ref) ? choices.ref : refs[0];
  const alias = useAliases(model.name).data?.find((one) => `${one.name}@${one.alias}` === ref);
  const cell = (name) => choices.typed.get(name) ?? String(table.preview[0]?.[name] ?? "").trim();
  const row = Object.fromEntries(
    model.features.map(({ name }) => [name, cell(name).trim() || null]),
  );
  const json = { model: ref, rows: [row] };
  const load = (signal) => call("explain", { json, signal });
  const answer = useRequest(load, [JSON.stringify(json), alias?.threshold ?? null], {
    delay: TYPING_MS,
  });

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
    html`<${Explanation} model=${model} answer=${data} modelRef=${ref} />`;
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
      <//>
      <section class="card stack explanation" aria-live="polite">
        <${Loaded} request=${answer} waiting="Asking ${ref}…">${explanation}<//>
      </section>
    </div>
    <${CurlCard} title="Call it from your code" route="predict" json=${json} />
    <${ScoringCard} model=${model} modelRef=${ref} />
  `;
}

function Explanation({ model, answer, modelRef }) {
  const [prediction] = answer.predictions;
  const output = answer.classes?.indexOf(prediction) ?? 0;
  const what = answer.classes ? `the ${SCALES[answer.scale]} of ${prediction}` : "the prediction";
  const [from, to] = [answer.base_values[output], answer.scores[0][output]].map(format.number);
  const signed = (value) => (value > 0 ? "+" : "") + format.number(value);
  return html`
    <div>
      <${Hint}>Predicted ${model.target}<//>
      <p class="answer">${answer.classes ? String(prediction) : format.number(prediction)}</p>
    </div>
    ${answer.threshold != null && html`<p class="rule">${thresholdReason(answer, modelRef)}</p>`}
    ${
      answer.classes && html`<${Bars} pairs=${likeliest(answer)} show=${format.percent} top=${1} />`
    }
    <h2>Why</h2>
    <${Hint}>What each feature added to ${what}, from the usual ${from} to this row's ${to}.<//>
    <${Bars} pairs=${strongest(answer.features, answer.contributions[0][output])} show=${signed} />
    <${Warnings} texts=${answer.warnings} />
  `;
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
