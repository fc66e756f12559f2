// From a file to a training: drop it, see how it was read, pick the target.

import { call, link } from "../../api.js";
import {
  Button,
  Disclosure,
  DropZone,
  Field,
  Form,
  Hint,
  Input,
  Select,
} from "../../components/basics.js";
import { Outcome, RequestFailure, Waiting } from "../../components/notices.js";
import { ReadingOptions, readingForm, TYPING_MS } from "../../components/reading.js";
import * as format from "../../format.js";
import { html, useLayoutEffect } from "../../html.js";
import { labelOf } from "../../messages.js";
import { useAction, useRequest } from "../../state.js";
import { ColumnsCard } from "./columns.js";
import { paramsOf, recipeOf, ROLES, useDraft, withDefaults } from "./draft.js";
import { Monotone } from "./monotone.js";
import { Params } from "./params.js";

const FORMATS = "CSV, TSV, Excel, OpenDocument, Parquet, Arrow or JSON, just as it is";
const VALIDATIONS = [
  ["auto", "Automatic"],
  [0.2, "Hold out 20%"],
  [0, "None"],
];
const TUNING =
  "Left blank, gradient boosting tunes itself. Set a parameter of its trees or rounds, and the " +
  "others take the defaults shown.";
const NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$/;
const NAME_RULE = "Up to 100 letters (A to Z), digits, dots, dashes and underscores.";

export function TrainView() {
  const draft = useDraft();
  const onFile = (file) => draft.setSource({ file, filename: file.name });
  const heading = draft.source
    ? html`<h1>${draft.source.filename}</h1>`
    : html`
        <div class="hero">
          <h1>From a table to a model</h1>
          <p>Pick the column to predict, watch the ensemble learn, and call it over HTTP.</p>
        </div>
      `;
  return html`
    ${heading}
    <${DropZone} title="Drop a table here, or choose a file" help=${FORMATS} onFile=${onFile} />
    ${
      draft.source &&
      html`<${Source} key=${draft.source.file ?? draft.source.dataset} draft=${draft} />`
    }
  `;
}

/** The last upload of each file, so that coming back to the form does not send it again. */
const uploads = new WeakMap();

/** The stored table. The service deletes one that was dropped here and is not trained on. */
async function readTable({ source: { file, dataset }, reading }, signal) {
  const last = uploads.get(file);
  const id = last?.reading === reading ? last.id : dataset;
  try {
    if (id) return await call(`datasets/${id}`, { signal });
  } catch (error) {
    if (!file || error.status !== 404) throw error;
  }
  const table = await call("datasets", {
    form: { file, ...readingForm(reading), temporary: true },
    signal,
  });
  uploads.set(file, { reading, id: table.id });
  return table;
}

function Source({ draft }) {
  const { source, reading } = draft;
  const table = useRequest((signal) => readTable(draft, signal), [reading], { delay: TYPING_MS });
  const onAnswer = source.file && draft.setReading;
  return html`
    ${
      table.pending &&
      !table.latest &&
      html`<${Waiting}>Uploading and reading ${source.filename}…<//>`
    }
    <${RequestFailure} request=${table} onAnswer=${onAnswer} />
    ${
      source.file &&
      html`
      <${ReadingOptions} options=${reading} onChange=${draft.setReading} error=${table.error} />
    `
    }
    ${
      table.latest &&
      !table.error &&
      html`<${Training} draft=${draft} request=${table} onAnswer=${onAnswer} />`
    }
  `;
}

function Training({ draft, request, onAnswer }) {
  const table = request.latest;
  const fields = withDefaults(draft, table);
  const recipe = recipeOf(draft, table);
  const { algorithm, validation, ...roles } = recipe;
  // A loss for regression decides the task. No other parameter bears on the columns.
  const { loss } = paramsOf(draft, algorithm);
  const json = { dataset: table.id, ...roles, params: { loss } };
  const load = (signal) => call("train/preview", { json, signal });
  const preview = useRequest(request.data && load, [JSON.stringify(json)]);
  const action = useAction();
  useLayoutEffect(
    () => void action.reset(),
    [draft.fields, draft.uses, draft.params, draft.reading],
  );

  // What is on the screen may be of earlier choices, so the table and the task are asked anew.
  const train = () =>
    action.run(async (signal) => {
      const stored = await readTable(draft, signal);
      const outcome =
        (stored.id === table.id && preview.data) ||
        (await call("train/preview", { json: { ...json, dataset: stored.id }, signal }));
      const params = paramsOf(draft, algorithm, outcome);
      const order = { ...recipe, dataset: stored.id, name: fields.name, params };
      const model = await call("train", { query: { wait: false }, json: order });
      draft.setTrained(model);
      if (!signal.aborted) location.hash = link("models", model.id);
    });

  const blocking =
    preview.error && table.columns.find((one) => one.error === preview.error.message);
  return html`
    <${Form} class="card stack" onSubmit=${train}>
      <h2>What should the model predict?</h2>
      <${MainFields} draft=${draft} fields=${fields} table=${table} outcome=${preview.data} />
      <${MoreOptions} draft=${draft} fields=${fields} table=${table} outcome=${preview.latest} />
      <${Disclosure} title=${parametersTitle(paramsOf(draft, algorithm, preview.latest))}>
        ${algorithm === "gradient_boosting" && html`<${Hint}>${TUNING}<//>`}
        <${Params} algorithm=${algorithm} typed=${draft.params[algorithm]} outcome=${preview.latest}
          onChange=${(typed) => draft.setParams(algorithm, typed)} />
      <//>
      ${blocking && html`<p class="notice">First fix the column ${blocking.name}, below.</p>`}
      ${!blocking && html`<${RequestFailure} request=${preview} onAnswer=${onAnswer} />`}
      ${!preview.error && html`<${Outcome} action=${action} onAnswer=${onAnswer} />`}
      <div class="row">
        <${Button} type="submit" class="primary" busy=${action.pending}
          disabled=${preview.error && !preview.error.isTransient}>
          Train
        <//>
        ${
          request.pending
            ? html`<${Waiting}>Reading ${draft.source.filename} again…<//>`
            : html`<${NextVersion} name=${fields.name} />`
        }
      </div>
    <//>
    <div aria-busy=${request.pending || preview.pending}>
      <${ColumnsCard} table=${table} preview=${preview} draft=${draft} fields=${fields}
        onAnswer=${onAnswer} />
    </div>
  `;
}

function parametersTitle(params) {
  const names = Object.keys(params);
  return names.length ? `Parameters: ${names.join(", ")}` : "Parameters";
}

function choice(draft, field, options, value) {
  const onChange = (next) => draft.setFields({ [field]: next });
  return html`
    <${Field} label=${labelOf(field)}>
      <${Select} options=${options} value=${value} onChange=${onChange} />
    <//>
  `;
}

function MainFields({ draft, fields, table, outcome }) {
  const setTarget = (target) => draft.setFields({ target, task: "", positive_class: "" });
  const setTask = (task) => draft.setFields({ task, positive_class: "" });
  const detected = outcome && !fields.task ? labelOf(outcome.task) : "Detect";
  const tasks = [
    ["", detected],
    ["classification", "As classes"],
    ["regression", "As a quantity"],
  ];
  const positive = fields.positive_class ?? "";
  const classes = outcome?.classes?.length === 2 ? outcome.classes : [];
  return html`
    <div class="fields">
      <${Field} label="Target">
        <${Select} options=${table.columns.map((one) => one.name)} value=${fields.target}
          onChange=${setTarget} />
      <//>
      <${Field} label="Task">
        <${Select} options=${tasks} value=${fields.task ?? ""} onChange=${setTask} />
      <//>
      ${
        (classes.length > 0 || positive !== "") &&
        choice(
          draft,
          "positive_class",
          classes,
          positive === "" ? outcome.positive_class : positive,
        )
      }
      ${choice(draft, "algorithm", Object.entries(format.ALGORITHMS), fields.algorithm)}
      <${Field} label="Model name">
        <${Input} required pattern="[A-Za-z0-9][A-Za-z0-9._\\-]{0,99}" title=${NAME_RULE}
          value=${fields.name}
          onChange=${(name) => draft.setFields({ name })} />
      <//>
    </div>
  `;
}

function MoreOptions({ draft, fields, table, outcome }) {
  const applies = (role) =>
    role !== "exposure" || fields.exposure || outcome?.task === "regression";
  const columns = [["", "None"], ...table.columns.map((one) => one.name)];
  const chosen = [
    fields.validation !== "auto" && "validation",
    ...ROLES.filter((role) => fields[role]),
    Object.keys(fields.monotone ?? {}).length && "monotone",
  ];
  const labels = chosen.filter(Boolean).map(labelOf).join(", ");
  return html`
    <${Disclosure} title=${labels ? `More options: ${labels}` : "More options"}>
      <div class="fields">
        ${choice(draft, "validation", VALIDATIONS, fields.validation)}
        ${ROLES.filter(applies).map((role) => choice(draft, role, columns, fields[role] ?? ""))}
      </div>
      <${Monotone} outcome=${outcome} directions=${fields.monotone}
        onChange=${(monotone) => draft.setFields({ monotone })} />
    <//>
  `;
}

function NextVersion({ name }) {
  const load = (signal) => call("models", { query: { name, limit: 1 }, signal });
  const last = useRequest(NAME.test(name) && load, [name], { delay: TYPING_MS }).data?.models[0];
  if (!NAME.test(name)) return html`<${Hint}>${NAME_RULE}<//>`;
  return last && html`<${Hint}>This adds a version to ${name}, which predicts ${last.target}.<//>`;
}
