// One model: its training as it happens, and then its tabs.

import { call, path } from "../api.js";
import { roundsChart } from "../chart.js";
import { actionButton, apart, card, failure, fill, h, hint, row, show, stack } from "../dom.js";
import * as format from "../format.js";
import { evaluateTab } from "./evaluate.js";
import { badges } from "./models.js";
import { overviewTab } from "./overview.js";
import { predictTab } from "./predict.js";
import { readRounds, roundsTab } from "./rounds.js";
import { versionsTab } from "./versions.js";

const POLL_MS = 250;
const TABS = new Map([
  ["overview", overviewTab],
  ["rounds", roundsTab],
  ["evaluate", evaluateTab],
  ["predict", predictTab],
  ["versions", versionsTab],
]);

const isUnfinished = (model) => ["queued", "training"].includes(model.status);

export async function modelView(ref, tab, signal) {
  const heading = stack();
  const body = stack();

  async function refresh(id) {
    const model = await call(path("models", id), { signal });
    fill(heading, title(model));
    return model;
  }

  const first = await refresh(ref);
  show(body, async () => {
    const model = isUnfinished(first) ? await watch(first, body, refresh, signal) : first;
    const onChange = () => refresh(model.id);
    if (model.status === "ready")
      return tabs(model, TABS.has(tab) ? tab : "overview", signal, onChange);
    const message = model.error ?? "The training was cancelled.";
    return [failure({ message }), await versionsTab(model, signal, onChange)];
  });
  return [heading, body];
}

function title(model) {
  const facts = [
    `Predicts ${model.target}`,
    format.algorithm(model.algorithm),
    format.count(model.n_rows, "row"),
    format.count(model.features.length, "feature"),
    model.train_seconds != null && `trained in ${model.train_seconds.toFixed(2)} s`,
  ];
  return h(
    "div",
    {},
    row(h("h1", {}, `${model.name}@${model.version}`), badges(model)),
    hint(facts.filter(Boolean).join(" · ")),
  );
}

/** Show a training in `place` until it ends, and give the model as it then is. */
async function watch(model, place, refresh, signal) {
  const bar = h("progress", { "aria-label": "Training progress" });
  const status = h("h2", {}, "Training");
  const chart = roundsChart(model);
  const outcome = stack();
  const cancel = actionButton("Cancel", { class: "small" }, outcome, async () => {
    await call(path("models", model.id, "cancel"), { method: "POST", signal });
  });
  const rest = stack(hint("Rounds appear once any trials and folds are done."));
  fill(place, card(null, apart(status, cancel), bar, outcome, rest));
  let rounds = [];
  while (isUnfinished(model)) {
    bar.value = model.progress;
    status.textContent =
      model.status === "queued" ? "Waiting for a worker" : `Training: ${format.percent(bar.value)}`;
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    rounds = await readRounds(model, signal, rounds);
    if (rounds.length && !chart.element.isConnected) fill(rest, chart.element);
    chart.draw(rounds);
    model = await refresh(model.id);
  }
  return model;
}

function tabs(model, current, signal, onChange) {
  const link = (name) =>
    h(
      "a",
      { href: `#/${path("models", model.id, name)}`, "aria-current": name === current && "page" },
      name[0].toUpperCase() + name.slice(1),
    );
  const content = stack(hint("Loading…"));
  show(content, () => TABS.get(current)(model, signal, onChange));
  return [h("nav", { class: "tabs", "aria-label": "Model" }, [...TABS.keys()].map(link)), content];
}
