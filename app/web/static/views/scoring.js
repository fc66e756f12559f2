// Scoring a whole file, with any of its own columns copied beside the predictions.

import { call, download, request } from "../api.js";
import { Button, Card, Checkbox, DropZone } from "../components/basics.js";
import { Loaded, Warnings } from "../components/notices.js";
import { ReadingOptions, readingForm, TYPING_MS } from "../components/reading.js";
import * as format from "../format.js";
import { html, useState } from "../html.js";
import { labelOf } from "../messages.js";
import { useRequest } from "../state.js";

export function ScoringCard({ model, modelRef, coverage }) {
  const [file, setFile] = useState();
  return html`
    <${Card} title="Score a file">
      <${DropZone} title="Drop a file to score" help="The predictions download as CSV"
        onFile=${setFile} />
      ${
        file &&
        html`<${Scoring} key=${file} model=${model} modelRef=${modelRef}
        coverage=${coverage} file=${file} />`
      }
    <//>
  `;
}

function Scoring({ model, modelRef, coverage, file }) {
  const [reading, setReading] = useState({});
  const [ticks, setTicks] = useState(new Map());
  const [order, setOrder] = useState(); // the form as it was when the button was pressed
  const { allow_missing: allowMissing, ...options } = readingForm(reading);

  const loadNames = async (signal) =>
    (await call("datasets/preview", { form: { file, ...options }, signal })).columns.map(
      (one) => one.name,
    );
  const names = useRequest(loadNames, [JSON.stringify(options)], { delay: TYPING_MS });
  // What the model does not use is most likely what tells the rows apart.
  const isKept = (name) => ticks.get(name) ?? !model.features.some((one) => one.name === name);
  const form = {
    model: modelRef,
    coverage,
    ...options,
    allow_missing: allowMissing,
    keep: names.data?.filter(isKept),
  };

  async function score(signal) {
    const response = await request("predict", {
      form: { ...form, file },
      accept: "text/csv",
      signal,
    });
    await download(response, "predictions.csv");
    return { warnings: JSON.parse(response.headers.get("Stumpery-Warnings")) };
  }
  const scored = useRequest(order && score, [order]);
  if (order && order.form !== JSON.stringify(form)) setOrder(null);

  const onChange = (changes) => setReading({ ...reading, ...changes });
  const tick = (name) => html`
    <${Checkbox} label=${name} checked=${isKept(name)}
      onChange=${(checked) => setTicks(new Map(ticks).set(name, checked))} />
  `;
  const kind = model.classes ? "sets" : "intervals";
  const covering = ` and ${format.compactPercent(coverage)} ${kind}`;
  const choices = (columns) => html`
    <fieldset class="row scroll"><legend>${labelOf("keep")}</legend>${columns.map(tick)}</fieldset>
    <div class="row">
      <${Button} class="primary" busy=${scored.pending}
        onClick=${() => setOrder({ form: JSON.stringify(form) })}>
        Score and download
      <//>
      <span class="hint">${file.name}, with ${modelRef}${coverage && covering}</span>
    </div>
  `;
  const done = ({ warnings }) => html`
    <p class="notice done" role="status">Scored ${file.name} with ${modelRef}.</p>
    <${Warnings} texts=${warnings} />
  `;
  return html`
    <${Loaded} request=${names} waiting="Reading the columns of ${file.name}…" onAnswer=${onChange}>
      ${choices}
    <//>
    <${Loaded} request=${scored} waiting="Uploading and scoring ${file.name}…" onAnswer=${onChange}>
      ${done}
    <//>
    <${ReadingOptions} switches=${["allow_missing"]} options=${reading} onChange=${onChange}
      error=${names.error ?? scored.error} />
  `;
}
