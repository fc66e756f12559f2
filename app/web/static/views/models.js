// Every model, newest first, and the import of one.

import { call, link, useMayWrite } from "../api.js";
import {
  Badge,
  Card,
  Disclosure,
  DropZone,
  Field,
  Hint,
  Input,
  PAGE_SIZE,
  Pager,
  Table,
} from "../components/basics.js";
import { Loaded, Outcome } from "../components/notices.js";
import * as format from "../format.js";
import { html, useState } from "../html.js";
import { LIST_POLL_MS, useAction, useRequest } from "../state.js";

export const ModelLink = ({ model, children = format.modelRef(model) }) =>
  html`<a href=${link("models", model.id)}>${children}</a>`;

export const Badges = ({ model }) => html`
  <span class="row badges">
    <${Badge} kind=${model.status}>${model.status}<//>
    ${model.aliases.map((alias) => html`<${Badge} kind="alias">${alias}<//>`)}
    ${Object.entries(model.tags).map(
      ([key, value]) => html`<${Badge}
      kind="tag">${key}: ${value}<//>`,
    )}
  </span>
`;

function score({ metrics }) {
  const first = format.metrics(metrics)[0]?.join(" ");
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

function Import() {
  const [name, setName] = useState("");
  const action = useAction();
  const onFile = (file) =>
    action.run(async (signal) => {
      const model = await call("models/import", { form: { file, name } });
      if (!signal.aborted) location.hash = link("models", model.id);
    });
  return html`
    <div class="fields">
      <${Field} label="Model name">
        <${Input} value=${name} placeholder="As in the file" onChange=${setName} />
      <//>
    </div>
    ${
      !action.pending &&
      html`
      <${DropZone} title="Drop a model here" help="A file that Stumpery exported"
        onFile=${onFile} />
    `
    }
    <${Outcome} action=${action} waiting="Uploading and checking the model…" />
  `;
}
