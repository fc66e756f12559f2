// Every model, newest first.

import { call, link, useMayWrite } from "../api.js";
import { Badge, Card, Disclosure, Hint, PAGE_SIZE, Pager, Table } from "../components/basics.js";
import { Loaded } from "../components/notices.js";
import * as format from "../format.js";
import { html, useState } from "../html.js";
import { LIST_POLL_MS, useRequest } from "../state.js";
import { Import } from "./import.js";

export const ModelLink = ({ model, children = format.modelRef(model) }) =>
  html`<a href=${link("models", model.id)}>${children}</a>`;

export const Badges = ({ model, children }) => html`
  <span class="row badges">
    <${Badge} kind=${model.status}>${model.status}<//>
    ${model.aliases.map((alias) => html`<${Badge} kind="alias">${alias}<//>`)}
    ${children}
    ${Object.entries(model.tags).map(
      ([key, value]) => html`<${Badge}
      kind="tag">${key}: ${value}<//>`,
    )}
  </span>
`;

function score({ metrics }) {
  const first = format.metrics(metrics)[0]?.slice(0, 2).join(" ");
  return first && metrics.source === "training" ? `${first} (training)` : first;
}

const COLUMNS = [
  ["Model", (model) => html`<${ModelLink} model=${model} />`],
  ["Status", (model) => html`<${Badges} model=${model} />`],
  ["Predicts", (model) => model.target],
  ["Method", (model) => format.algorithm(model.algorithm)],
  ["Score", score],
  ["Trained", (model) => format.when(model.created_at)],
];

export function ModelsView() {
  const mayWrite = useMayWrite();
  const [offset, setOffset] = useState(0);
  const load = (signal) => call("models", { query: { offset, limit: PAGE_SIZE }, signal });
  const page = useRequest(load, [offset], { every: LIST_POLL_MS });
  const invitation = mayWrite && html`<a href="#/">Train the first one.</a>`;
  const listing = ({ models, total }) => html`
    <${Card}>
      ${
        total
          ? html`<${Table} label="Models" columns=${COLUMNS} rows=${models}
            rowKey=${(model) => model.id} />`
          : html`<${Hint}>No models yet. ${invitation}<//>`
      }
      <${Pager} offset=${offset} total=${total} onChange=${setOffset} />
    <//>
  `;
  return html`
    <h1>Models</h1>
    ${mayWrite && html`<${Disclosure} title="Import a model"><${Import} /><//>`}
    <${Loaded} request=${page} waiting="Listing the models…">${listing}<//>
  `;
}
