// The versions of one name side by side, to promote one, and the aliases that serve them.

import { call, download, path, request, useMayWrite } from "../api.js";
import { Badge, Button, Card, Form, Hint, Table } from "../components/basics.js";
import { Loaded } from "../components/notices.js";
import * as format from "../format.js";
import { html, useRef } from "../html.js";
import { LIST_POLL_MS, useKept, useRequest } from "../state.js";
import { AliasesCard, AliasField, DEFAULT_ALIAS, useAliases, usePromotion } from "./aliases.js";
import { CompareCard } from "./compare.js";
import { Badges, ModelLink } from "./models.js";

const MOST_VERSIONS = 1000;

export function VersionsTab({ model }) {
  const { name } = model;
  const load = (signal) => call("models", { query: { name, limit: MOST_VERSIONS }, signal });
  const versions = useRequest(load, [name], { every: LIST_POLL_MS });
  const aliases = useAliases(name).data ?? [];
  function view({ models }) {
    const ready = models.filter((one) => one.status === "ready");
    return html`
      <${Versions} shown=${model} models=${models} aliases=${aliases} />
      <${AliasesCard} aliases=${aliases} models=${ready} />
      ${
        ready.length > 1 &&
        html`<${CompareCard} shown=${model} models=${ready}
        aliases=${aliases} />`
      }
    `;
  }
  return html`<${Loaded} request=${versions} waiting="Listing the versions…">${view}<//>`;
}

function Versions({ shown, models, aliases }) {
  const mayWrite = useMayWrite();
  const [{ alias }, change] = useKept(`versions ${shown.name}`, { alias: DEFAULT_ALIAS });
  const { promote, action, outcome } = usePromotion(aliases);
  const aliasForm = useRef();

  const promoteVersion = ({ name, version }) =>
    aliasForm.current.reportValidity() && promote({ name, alias }, { version });

  // Not one of the actions, which would then ignore a press of Delete during a long download.
  async function exportVersion(model, query) {
    try {
      const response = await request(path("models", model.id, "export"), { query });
      await download(
        response,
        response.headers.get("Content-Disposition").match(/filename="(.+)"/)[1],
      );
    } catch (error) {
      action.run(() => Promise.reject(error));
    }
  }

  function deleteVersion(model) {
    if (!confirm(`Delete ${format.modelRef(model)} for good?`)) return;
    action.run(async (signal) => {
      await request(path("models", model.id), { method: "DELETE" });
      if (model.id === shown.id && !signal.aborted) location.hash = "#/models";
      return `Version ${model.version} was deleted.`;
    });
  }

  const isShadow = (model) => aliases.some((one) => one.shadow_id === model.id);
  const button = (label, model, work, whyNot) => html`
    <${Button} class="small" aria-label="${label} version ${model.version}" title=${whyNot || null}
      disabled=${Boolean(whyNot)} busy=${action.pending} onClick=${() => work(model)}>${label}<//>
  `;
  const exportOnnx = (model) => exportVersion(model, { format: "onnx" });
  const whyNoOnnx = (model) =>
    model.features.some((one) => one.type === "text") && "ONNX cannot hold a text column";
  const whyKept = (model) => (model.aliases.length > 0 || isShadow(model)) && "An alias uses it";
  const status = (model) =>
    html`<${Badges} model=${model}>${isShadow(model) && html`<${Badge}>shadow<//>`}<//>`;
  const actions = (model) => html`
    <span class="row actions">
      ${mayWrite && model.status === "ready" && button("Promote", model, promoteVersion)}
      ${model.status === "ready" && button("Export", model, exportVersion)}
      ${model.status === "ready" && button("ONNX", model, exportOnnx, whyNoOnnx(model))}
      ${mayWrite && button("Delete", model, deleteVersion, whyKept(model))}
    </span>
  `;
  const columns = [
    ["Version", (model) => html`<${ModelLink} model=${model}>v${model.version}<//>`],
    ["Status", status],
    models.some((model) => model.target !== shown.target) && ["Predicts", (model) => model.target],
    ["Method", (model) => format.algorithm(model.algorithm)],
    ...metricColumns(models),
    ["Measured on", (model) => format.SOURCES[model.metrics?.source]?.split(",")[0]],
    ["Rows", (model) => format.number(model.n_rows)],
    ["Actions", actions],
  ];
  return html`
    <${Card} title="Versions of ${shown.name}">
      <${Table} label="Versions" columns=${columns} rows=${models} rowKey=${(model) => model.id} />
      ${
        mayWrite &&
        html`
        <${Form} ref=${aliasForm} class="row bottom" onSubmit=${() => {}}>
          <${AliasField} aliases=${aliases} value=${alias}
            onChange=${(next) => change({ alias: next })} />
          <${Hint}>
            Promote moves this alias. A version gets the threshold that it last had under it.
          <//>
        <//>
      `
      }
      ${outcome}
    <//>
  `;
}

/** The best of each metric is marked, among honest estimates for the same target. */
function metricColumns(models) {
  const honest = models.filter((one) => one.metrics && one.metrics.source !== "training");
  function score(model, name, { show, best }) {
    const value = model.metrics?.[name];
    const rivals = honest.filter((one) => one.target === model.target);
    const values = rivals.map((one) => one.metrics[name]).filter((one) => one != null);
    const isBest = best && rivals.includes(model) && values.length > 1 && value === best(...values);
    const interval = format.range(model.metric_intervals?.[name], show);
    return [
      isBest ? html`<strong class="best" title="Best">${show(value)}</strong>` : show(value),
      interval && html`<span class="hint note" title="95% interval">${interval}</span>`,
    ];
  }
  return format
    .metricsOf(models)
    .map(([name, metric]) => [metric.label, (model) => score(model, name, metric)]);
}
