// The tables that the service holds.

import { call, path, request, useMayWrite } from "../api.js";
import { Button, Card, Hint, PAGE_SIZE, Pager, Table } from "../components/basics.js";
import { Loaded, Outcome } from "../components/notices.js";
import * as format from "../format.js";
import { html, useState } from "../html.js";
import { LIST_POLL_MS, useAction, useRequest } from "../state.js";
import { useDraft } from "./train/draft.js";

const title = (dataset) => dataset.filename ?? `Rows ${dataset.id.slice(0, 8)}`;

function usage({ n_models: nModels, expires_at: expiry }) {
  if (nModels) return format.count(nModels, "model");
  return expiry ? `No model; to be deleted ${format.when(expiry)}` : "No model";
}

export function DatasetsView() {
  const [mayWrite, draft, action] = [useMayWrite(), useDraft(), useAction()];
  const [offset, setOffset] = useState(0);
  const load = (signal) => call("datasets", { query: { offset, limit: PAGE_SIZE }, signal });
  const page = useRequest(load, [offset], { every: LIST_POLL_MS });

  function train(dataset) {
    draft.setSource({ dataset: dataset.id, filename: title(dataset) });
    location.hash = "#/";
  }

  function remove(dataset) {
    const effect = dataset.n_models
      ? " Its models will go on predicting, but lose the plots that need its rows."
      : "";
    if (!confirm(`Delete ${title(dataset)} for good?${effect}`)) return;
    action.run(async () => {
      await request(path("datasets", dataset.id), { method: "DELETE" });
      return `${title(dataset)} was deleted.`;
    });
  }

  const actions = (dataset) => html`
    <span class="row">
      <${Button} class="small" aria-label="Train on ${title(dataset)}"
        onClick=${() => train(dataset)}>
        Train
      <//>
      <${Button} class="small" aria-label="Delete ${title(dataset)}" busy=${action.pending}
        onClick=${() => remove(dataset)}>
        Delete
      <//>
    </span>
  `;
  const columns = [
    ["File", title],
    ["Rows", (dataset) => format.number(dataset.n_rows)],
    ["Columns", (dataset) => format.number(dataset.n_columns)],
    ["Stored", (dataset) => format.when(dataset.created_at)],
    ["Used by", usage],
    mayWrite && ["Actions", actions],
  ];
  const listing = ({ datasets, total }) => html`
    <${Card}>
      ${
        total
          ? html`<${Table} label="Datasets" columns=${columns} rows=${datasets}
            rowKey=${(dataset) => dataset.id} />`
          : html`<${Hint}>No tables are stored.<//>`
      }
      <${Outcome} action=${action} />
      <${Pager} offset=${offset} total=${total} onChange=${setOffset} />
    <//>
  `;
  return html`
    <h1>Datasets</h1>
    <${Loaded} request=${page} waiting="Listing the datasets…">${listing}<//>
  `;
}
