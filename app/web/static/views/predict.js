// Try a row and see why it got its answer, or score a whole file.

import { call, path, request } from "../api.js";
import { curlBlock } from "../curl.js";
import {
  action,
  card,
  done,
  dropZone,
  field,
  fill,
  h,
  hint,
  row,
  save,
  select,
  show,
  stack,
  warnings,
} from "../dom.js";
import * as format from "../format.js";

const MOST_CLASSES = 6;
const MOST_FEATURES = 10;
const SCALES = { log_odds: "log-odds", softmax: "score", probability: "probability" };

export async function predictTab(model, signal) {
  const dataset = await trainingTable(model, signal);
  const refs = [...model.aliases, model.version].map((one) => `${model.name}@${one}`);
  const ref = select({ onchange: () => form.requestSubmit() }, refs);
  const inputs = model.features.map((feature) => featureInput(feature, dataset));
  const [answer, snippet] = [stack(), stack()];
  const button = h("button", { class: "primary" }, "Predict");

  async function predict() {
    const cells = inputs.map(({ name, input }) => [name, input.value.trim() || null]);
    const json = { model: ref.value, rows: [Object.fromEntries(cells)] };
    fill(snippet, curlBlock("Call it from your code", "predict", json));
    return explanation(model, await call("explain", { json, signal }));
  }

  const form = h(
    "form",
    { class: "card stack", onsubmit: action(button, answer, predict) },
    h("h2", {}, "Try a row"),
    h(
      "div",
      { class: "fields scroll" },
      inputs.map(({ name, input }) => field(name, input)),
    ),
    row(button, refs.length > 1 && ref, hint("A blank is a missing value.")),
  );
  ref.ariaLabel = "Call the model as";
  await show(answer, predict);
  return [
    h(
      "div",
      { class: "halves" },
      form,
      h("section", { class: "card", "aria-live": "polite" }, answer),
    ),
    card(null, snippet),
    fileCard(model, dataset, () => ref.value, signal),
  ];
}

/** The profile that suggests values, if the rows are still stored. */
async function trainingTable(model, signal) {
  try {
    return await call(path("datasets", model.dataset), { signal });
  } catch (error) {
    if (error.status !== 404) throw error;
    return { columns: [], preview: [] };
  }
}

function featureInput({ name, type }, dataset) {
  const column = dataset.columns.find((one) => one.name === name);
  const levels = column?.levels?.map((one) => one.level) ?? [];
  const value = String(dataset.preview[0]?.[name] ?? "").trim();
  const input =
    levels.length === column?.distinct
      ? select({}, [...new Set(["", ...levels, value])], value)
      : h("input", { value, placeholder: type });
  return { name, input };
}

function explanation(model, answer) {
  const [prediction] = answer.predictions;
  const output = answer.classes?.indexOf(prediction) ?? 0;
  const pushes = answer.features.map((name, index) => [
    name,
    answer.contributions[0][output][index],
  ]);
  pushes.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const rest = pushes.splice(MOST_FEATURES);
  if (rest.length) {
    pushes.push([
      format.count(rest.length, "other"),
      rest.reduce((sum, [, push]) => sum + push, 0),
    ]);
  }
  const what = answer.classes ? `the ${SCALES[answer.scale]} of ${prediction}` : "the prediction";
  const [from, to] = [answer.base_values[output], answer.scores[0][output]].map(format.number);
  const shown = answer.classes ? String(prediction) : format.number(prediction);
  return [
    h("div", {}, hint(`Predicted ${model.target}`), h("p", { class: "answer" }, shown)),
    answer.classes && probabilities(answer),
    h("h2", {}, "Why"),
    hint(`What each feature added to ${what}, from the usual ${from} to this row's ${to}.`),
    bars(pushes, (push) => (push > 0 ? "+" : "") + format.number(push)),
    warnings(answer.warnings),
  ];
}

function probabilities({ classes, probabilities: [shares] }) {
  const pairs = classes.map((label, index) => [String(label), shares[index]]);
  return bars(pairs.sort((a, b) => b[1] - a[1]).slice(0, MOST_CLASSES), format.percent, 1);
}

/** Bars from a common zero. They fill the width between the extremes, or up to `top`. */
function bars(pairs, showValue, top = 0) {
  const values = pairs.map(([, value]) => value);
  const low = Math.min(0, ...values);
  const share = (length) => `${(100 * length) / (Math.max(top, ...values) - low || 1)}%`;
  const line = ([name, value]) => {
    const style = { marginLeft: share(Math.min(value, 0) - low), width: share(Math.abs(value)) };
    const bar = h("div", { class: value < 0 ? "bar negative" : "bar", style });
    return [h("span", {}, name), h("div", {}, bar), h("span", {}, showValue(value))];
  };
  return h("div", { class: "bars" }, pairs.map(line));
}

function fileCard(model, dataset, currentRef, signal) {
  const outcome = stack();
  const names = (dataset.columns.length ? dataset.columns : model.features).map((one) => one.name);
  const keep = select({}, [["", "None"], ...names]);
  const zone = dropZone("Drop a file to score", "The predictions download as CSV", (file) => {
    fill(outcome, hint("Scoring…"));
    show(outcome, async () => {
      const form = { model: currentRef(), file, keep: keep.value ? [keep.value] : [] };
      const response = await request("predict", { form, accept: "text/csv", signal });
      save(await response.blob(), "predictions.csv");
      const notes = JSON.parse(response.headers.get("Stumpery-Warnings"));
      return [done(`Scored ${file.name} with ${form.model}.`), warnings(notes)];
    });
  });
  const options = h("div", { class: "fields" }, field("Column to copy across", keep));
  return card("Score a file", options, zone, outcome);
}
