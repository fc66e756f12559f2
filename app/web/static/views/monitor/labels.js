// Labels that arrive later, for the rows in an alias's log.

import { call, link, useMayWrite } from "../../api.js";
import { Button, Card, DropZone, Hint, Select } from "../../components/basics.js";
import { Outcome, Warnings } from "../../components/notices.js";
import { ReadingOptions, readingForm } from "../../components/reading.js";
import * as format from "../../format.js";
import { html, useState } from "../../html.js";
import { useAction } from "../../state.js";
import { aliasPath, aliasRef, usualAlias } from "../aliases.js";

/** `aliases` are those whose rows the model scores. */
export function LabelsCard({ model, aliases }) {
  const [chosen, setChosen] = useState();
  const logging = aliases.filter((one) => one.log);
  const alias = logging.find((one) => one.alias === chosen) ?? usualAlias(logging);
  if (!useMayWrite()) return null;
  if (!alias)
    return html`
      <${Hint}>
        To measure the model on labels that arrive later, give its alias a log under${" "}
        <a href=${link("models", model.id, "versions")}>Shadow and log</a>.
      <//>
    `;
  const picker =
    logging.length > 1 &&
    html`
      <${Select} aria-label="Alias to label" value=${alias.alias} onChange=${setChosen}
        options=${logging.map((one) => one.alias)} />
    `;
  return html`
    <${Card} title="Labels for ${aliasRef(alias)}" aside=${picker}>
      <${Labels} key=${alias.alias} model=${model} alias=${alias} />
      <${LogDataset} key="dataset ${alias.alias}" alias=${alias} />
    <//>
  `;
}

function Labels({ model, alias }) {
  const [{ file, reading, warnings }, setUpload] = useState({});
  const action = useAction();
  const send = (file, reading) =>
    action.run(async () => {
      setUpload({ file, reading });
      const answer = await call(aliasPath(alias, "labels"), {
        form: { file, ...readingForm(reading) },
      });
      setUpload({ file, reading, warnings: answer.warnings });
      const rows = format.count(answer.n_rows, "row");
      return `${format.number(answer.n_matched)} of the ${rows} of ${file.name} matched the log.`;
    });
  return html`
    ${
      !action.pending &&
      html`
        <${DropZone} title="Drop labels here" onFile=${(next) => send(next, {})}
          help="A table with ${alias.log.id} and ${format.target(model)}" />
      `
    }
    <${Outcome} action=${action} waiting="Uploading the labels and matching them…"
      onAnswer=${(options) => send(file, { ...reading, ...options })}>
      <${Button} class="small" onClick=${() => send(file, reading)}>Send again<//>
    <//>
    <${Warnings} texts=${warnings} />
    ${
      action.error &&
      html`
        <${ReadingOptions} options=${reading} error=${action.error}
          onChange=${(options) => setUpload({ file, reading: { ...reading, ...options } })} />
      `
    }
  `;
}

function LogDataset({ alias }) {
  const action = useAction();
  const store = () =>
    action.run(async () => {
      const dataset = await call(aliasPath(alias, "dataset"), { json: {} });
      const rows = format.count(dataset.n_rows, "row");
      return `Stored ${rows} as ${dataset.filename}, to train on under Datasets or to compare on.`;
    });
  return html`
    <div class="row">
      <${Button} class="small" busy=${action.pending} onClick=${store}>Store the labelled rows<//>
    </div>
    <${Outcome} action=${action} waiting="Reading the log…" />
  `;
}
