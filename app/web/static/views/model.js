// One model: its training as it happens, and then its tabs.

import { call, link, path, request, useMayWrite } from "../api.js";
import { Button, Card, Hint } from "../components/basics.js";
import { Failure, Loaded, Outcome } from "../components/notices.js";
import * as format from "../format.js";
import { html, useLayoutEffect } from "../html.js";
import { LIST_POLL_MS, useAction, useRequest } from "../state.js";
import { EvaluateTab } from "./evaluate.js";
import { Badges, ModelLink } from "./models.js";
import { MonitorTab } from "./monitor/monitor.js";
import { OverviewTab } from "./overview.js";
import { PredictTab } from "./predict.js";
import { readRounds, RoundsCharts, RoundsTab } from "./rounds.js";
import { useDraft } from "./train/draft.js";
import { VersionsTab } from "./versions.js";

const TRAINING_POLL_MS = 300;

/** Each gets the ready `model`. */
const TABS = new Map([
  ["overview", OverviewTab],
  ["rounds", RoundsTab],
  ["evaluate", EvaluateTab],
  ["predict", PredictTab],
  ["versions", VersionsTab],
  ["monitor", MonitorTab],
]);

const isUnfinished = (model) => ["queued", "training"].includes(model.status);

/** A model that was fitted elsewhere has no metrics, and its dataset is only a reference. */
const mayTrainAgain = (model) =>
  model.dataset && (model.status === "ready" ? model.metrics : !isUnfinished(model));

export function ModelView({ id, tab }) {
  // An address such as churn@production stays with the model that it named at first.
  const load = (signal, known) => call(path("models", known?.id ?? id), { signal });
  const every = (model) => (isUnfinished(model) ? TRAINING_POLL_MS : LIST_POLL_MS);
  const model = useRequest(load, [id], { every });
  const view = (data) =>
    html`<${Heading} model=${data} />${body(data, TABS.has(tab) ? tab : "overview")}`;
  return html`<${Loaded} request=${model} waiting="Looking the model up…">${view}<//>`;
}

function body(model, tab) {
  if (isUnfinished(model)) return html`<${Progress} model=${model} />`;
  if (model.status !== "ready") {
    const message = model.error ?? "The training was cancelled.";
    return html`<${Failure} error=${{ message }} /><${VersionsTab} model=${model} />`;
  }
  const anchor = (name) => html`
    <a href=${link("models", model.id, name)} aria-current=${name === tab ? "page" : null}>
      ${name[0].toUpperCase() + name.slice(1)}
    </a>
  `;
  return html`
    <nav class="tabs" aria-label="Model">${[...TABS.keys()].map(anchor)}</nav>
    <${TABS.get(tab)} model=${model} />
  `;
}

function Heading({ model }) {
  const title = format.modelRef(model);
  useLayoutEffect(() => void (document.title = `${title} · Stumpery`), [title]);
  const facts = format.facts(
    `Predicts ${model.target}`,
    format.algorithm(model.algorithm) +
      (model.params.library ? ` from ${model.params.library}` : ""),
    model.n_rows && format.count(model.n_rows, "row"),
    format.count(model.features.length, "feature"),
    model.train_seconds != null && `trained in ${model.train_seconds.toFixed(2)} s`,
  );
  return html`
    <div class="row apart">
      <div>
        <div class="row"><h1>${title}</h1><${Badges} model=${model} /></div>
        <${Hint}>${facts}<//>
      </div>
      ${useMayWrite() && mayTrainAgain(model) && html`<${TrainAgain} model=${model} />`}
    </div>
  `;
}

function TrainAgain({ model }) {
  const [draft, action] = [useDraft(), useAction()];
  // Numbers stay as they are spelled, as the form holds them.
  const spelled = (_, value, context) =>
    typeof value === "number" ? (context?.source ?? value) : value;
  const open = () =>
    action.run(async (signal) => {
      if (draft.trained !== model.id) {
        const json = { from: model.id, dataset: model.dataset };
        const text = await (await request("train/preview", { json, signal })).text();
        draft.restore(model, {
          ...JSON.parse(text).recipe,
          params: JSON.parse(text, spelled).recipe.params,
        });
      }
      location.hash = "#/";
    });
  return html`
    <${Button} class=${model.status === "ready" ? "" : "primary"} busy=${action.pending}
      onClick=${open}>
      Train again
    <//>
    <${Outcome} action=${action} />
  `;
}

function Progress({ model }) {
  const [mayWrite, action] = [useMayWrite(), useAction()];
  const isQueued = model.status === "queued";
  const load = (signal, known) => readRounds(model, signal, known);
  const rounds = useRequest(!isQueued && load, [model.id], { every: TRAINING_POLL_MS }).data ?? [];
  const cancel = () =>
    action.run(
      async () => void (await call(path("models", model.id, "cancel"), { method: "POST" })),
    );
  const button =
    mayWrite && html`<${Button} class="small" busy=${action.pending} onClick=${cancel}>Cancel<//>`;
  return html`
    <${Card} title=${isQueued ? "In the queue" : `Training: ${format.percent(model.progress)}`}
      aside=${button}>
      <progress aria-label="Training progress" value=${model.progress} />
      <${Outcome} action=${action} />
      ${isQueued && html`<${Ahead} />`}
      ${rounds.length > 0 && html`<${RoundsCharts} model=${model} rounds=${rounds} />`}
      ${
        !isQueued &&
        !rounds.length &&
        html`<${Hint}>Rounds appear once any trials and validation folds are done.<//>`
      }
    <//>
  `;
}

/** What a queued training waits for. */
function Ahead() {
  const load = (signal) => call("models", { query: { status: "training", limit: 5 }, signal });
  const running = useRequest(load, [], { every: LIST_POLL_MS }).data?.models ?? [];
  if (!running.length) return html`<${Hint}>Waiting for a training worker to start.<//>`;
  const links = running.map((one, index) => [
    index > 0 && ", ",
    html`<${ModelLink} model=${one} />`,
  ]);
  return html`<${Hint}>Waiting for a worker, which is busy training ${links}.<//>`;
}
