// Importing a model: Stumpery's own file, LightGBM's or XGBoost's.

import { call, link } from "../api.js";
import {
  Button,
  Card,
  Disclosure,
  DropZone,
  Field,
  Form,
  Hint,
  Input,
  Select,
} from "../components/basics.js";
import { Outcome } from "../components/notices.js";
import {
  isChosen,
  NO_TABLE,
  TableChoice,
  tableForm,
  withReading,
} from "../components/table_choice.js";
import * as format from "../format.js";
import { html, useLayoutEffect, useState } from "../html.js";
import { labelOf, namedFields } from "../messages.js";
import { useAction } from "../state.js";

const HELP = {
  target: "The column that it predicts",
  classes: "In the order of its probabilities, as in: no, yes",
  columns: "If it was trained on an array, in order",
  rounds: "By default, up to its best iteration",
};
const FOREIGN_FILE = /\.(txt|json|ubj|model)$/i;
const FORMATS = "Stumpery's own file, or one from LightGBM's or XGBoost's save_model";
const LEVELS_HELP =
  "For columns that were trained as codes: a line for each, with the names from code 0 up.";

/** Names between commas. One that holds a comma goes in double quotes. */
const names = (text = "") =>
  [...text.matchAll(/\s*"([^"]*)"|[^,]+/g)]
    .map(([all, quoted]) => quoted ?? all.trim())
    .filter(Boolean);

/** Whole numbers, or booleans, keep their type where every label is one. */
function labels(text) {
  const all = names(text);
  const isTyped = [/^(0|-?[1-9]\d{0,14})$/, /^(true|false)$/].some((kind) =>
    all.every((one) => kind.test(one)),
  );
  return isTyped ? all.map((one) => JSON.parse(one)) : all;
}

function levels(text = "") {
  function entry(line) {
    const [, column, rest] = line.match(/^(.+?):(.*)$/) ?? [];
    if (!column)
      throw new Error("A line of `levels` has no colon; write it as in plan: basic, plus.");
    return [column.trim(), labels(rest)];
  }
  return Object.fromEntries(
    text
      .split("\n")
      .filter((line) => line.trim())
      .map(entry),
  );
}

const unlessEmpty = (value) => (Object.keys(value).length ? value : null);

function importFields(typed) {
  const classes = labels(typed.classes);
  return {
    ...typed,
    classes: unlessEmpty(classes),
    positive_class: classes.length === 2 ? classes[typed.positive_class] : null,
    columns: unlessEmpty(names(typed.columns)),
    levels: unlessEmpty(levels(typed.levels)),
  };
}

/** An error is marked, as a table and a model both have `columns`. */
async function storedId(table) {
  if (!table.file) return table.dataset;
  try {
    return (await call("datasets", { form: { ...tableForm(table), temporary: true } })).id;
  } catch (error) {
    throw Object.assign(error, { isOfTable: true });
  }
}

export function Import() {
  const [file, setFile] = useState();
  const [typed, setTyped] = useState({});
  const [table, setTable] = useState(NO_TABLE);
  const action = useAction();
  useLayoutEffect(() => void action.reset(), [file]);
  const change = (changes) => setTyped({ ...typed, ...changes });
  // Only Stumpery's own file holds a name.
  const usualName = file && FOREIGN_FILE.test(file.name) ? format.modelName(file.name) : "";

  const submit = (reference) =>
    action.run(async (signal) => {
      const fields = { ...importFields(typed), name: typed.name || usualName };
      const dataset = await storedId(reference);
      const model = await call("models/import", { form: { file, ...fields, dataset } });
      if (!signal.aborted) location.hash = link("models", model.id);
    });

  function onAnswer(options) {
    setTable(withReading(table, options));
    submit(withReading(table, options));
  }

  const isAskedFor = namedFields(action.error?.message ?? "").some(
    (one) => one in HELP || one === "levels",
  );
  return html`
    <${Card}>
      <${Form} class="stack" onSubmit=${() => submit(table)}>
        <${DropZone} title="Drop a model here" onFile=${setFile}
          help=${file?.name ?? FORMATS} />
        <div class="fields">
          <${Field} label="Model name">
            <${Input} value=${typed.name} placeholder=${usualName || "As in the file"}
              onChange=${(name) => change({ name })} />
          <//>
          <${Field} label=${labelOf("version")}>
            <${Input} type="number" min="1" value=${typed.version} placeholder="The next one"
              onChange=${(version) => change({ version })} />
          <//>
        </div>
        <${Disclosure} title="Target, classes and columns"
          opens=${Boolean(usualName) || isAskedFor}>
          <${Naming} typed=${typed} change=${change} />
        <//>
        <${Disclosure} title="${labelOf("dataset")}${isChosen(table) ? ": chosen" : ""}">
          <${TableChoice} title="Drop rows that it was not trained on" table=${table}
            help="They give it drift and plots and, with the target, intervals or sets"
            onChange=${setTable} error=${action.error?.isOfTable && action.error} />
        <//>
        <${Outcome} action=${action} waiting="Uploading and checking the model…"
          onAnswer=${table.file && onAnswer} />
        <div class="row">
          <${Button} type="submit" class="primary" disabled=${!file} busy=${action.pending}>
            Import
          <//>
        </div>
      <//>
    <//>
  `;
}

function Naming({ typed, change }) {
  const classes = names(typed.classes);
  const field = (name, attributes) => html`
    <${Field} label=${labelOf(name)} help=${HELP[name]}>
      <${Input} value=${typed[name]} onChange=${(text) => change({ [name]: text })}
        ...${attributes} />
    <//>
  `;
  return html`
    <${Hint}>What another library's file does not say. Each is optional.<//>
    <div class="fields">
      ${field("target")}${field("classes")}
      ${
        classes.length === 2 &&
        html`
          <${Field} label=${labelOf("positive_class")}>
            <${Select} options=${[["", "Detect"], ...classes.entries()]}
              value=${typed.positive_class}
              onChange=${(index) => change({ positive_class: index })} />
          <//>
        `
      }
      ${field("columns")}${field("rounds", { type: "number", min: 1 })}
    </div>
    <${Field} label=${labelOf("levels")} help=${LEVELS_HELP}>
      <textarea rows="2" placeholder="plan: basic, plus" value=${typed.levels ?? ""}
        onInput=${(event) => change({ levels: event.target.value })} />
    <//>
  `;
}
