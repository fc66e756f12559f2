// From a file to a training: drop it, see how it was read, pick the target.

import { call, given, path } from "../api.js";
import {
  action,
  apart,
  card,
  disclosure,
  dropZone,
  field,
  fill,
  h,
  hint,
  row,
  select,
  show,
  stack,
  table,
  warnings,
} from "../dom.js";
import * as format from "../format.js";

const FORMATS = "CSV, TSV, Excel, Parquet, Arrow or JSON, just as it is";
const DETECT = ["", "Detect"];

export function trainView(signal) {
  const intro = stack();
  const outcome = stack();
  const hero = h(
    "div",
    { class: "hero" },
    h("h1", {}, "From a table to a model"),
    h("p", {}, "Pick the column to predict, watch the ensemble learn, and call it over HTTP."),
  );
  const zone = dropZone("Drop a table here, or choose a file", FORMATS, (file) => {
    const reading = readingForm((options) => read(file, options, reading));
    fill(intro, h("h1", {}, file.name), zone, reading);
    read(file, {}, reading);
  });

  async function read(file, options, reading) {
    fill(outcome, h("p", { class: "hint", role: "status" }, "Reading the table…"));
    await show(outcome, async () => {
      const dataset = await call("datasets", { form: { file, ...options }, signal });
      return trainingForm(dataset, file.name, signal);
    });
    const target = outcome.querySelector("[name=target]");
    reading.open = !target; // an error names the field there that settles it
    target?.focus();
  }

  return [fill(intro, hero, zone), outcome];
}

function readingForm(onRead) {
  const whole = (name) => h("input", { name, type: "number", min: 0 });
  const separators = [DETECT, [",", "Comma"], [";", "Semicolon"], ["\t", "Tab"], ["|", "Bar"]];
  const controls = [
    select({ name: "separator" }, separators),
    select({ name: "decimal" }, [DETECT, [".", "Point: 1,234.5"], [",", "Comma: 1.234,5"]]),
    select({ name: "date_order" }, [DETECT, "day_first", "month_first"]),
    h("input", { name: "encoding", placeholder: "Detect" }),
    whole("header_row"),
    whole("skip_rows"),
    whole("skip_footer"),
    h("input", { name: "sheet" }),
  ];
  const form = h(
    "form",
    { class: "card stack" },
    h(
      "div",
      { class: "fields" },
      controls.map((control) => field(control.name, control)),
    ),
    row(h("button", {}, "Read again")),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    onRead(Object.fromEntries(new FormData(form)));
  };
  return disclosure("Reading options", form);
}

function trainingForm(dataset, filename, signal) {
  const names = dataset.columns.map((column) => column.name);
  const columns = dataset.columns.map(columnRow);
  const outcome = stack();
  const button = h("button", { class: "primary" }, "Train");
  const name = h("input", { name: "name", required: true, value: modelName(filename) });
  const form = h(
    "form",
    { class: "card stack" },
    h("h2", {}, "What should the model predict?"),
    h(
      "div",
      { class: "fields" },
      field("Target", select({ name: "target" }, names, names.at(-1))),
      field("Method", select({ name: "algorithm" }, Object.entries(format.ALGORITHMS))),
      field("Model name", name),
    ),
    moreOptions(names),
    outcome,
    row(button, hint("Training again under the same name adds a version.")),
  );
  form.onsubmit = action(button, outcome, async () => {
    const json = { dataset: dataset.id, ...recipe(form, columns) };
    const model = await call("train", { query: { wait: false }, json, signal });
    location.hash = `#/${path("models", model.id)}`;
  });
  return [form, profile(dataset, columns)];
}

function moreOptions(names) {
  const column = (name) => select({ name }, [["", "None"], ...names]);
  const checks = [
    ["auto", "Automatic"],
    ["0.2", "Hold out 20%"],
    ["0", "None"],
  ];
  return disclosure(
    "More options",
    h(
      "div",
      { class: "fields" },
      field("Task", select({ name: "task" }, [DETECT, "classification", "regression"])),
      field("Validation", select({ name: "validation" }, checks)),
      field("Row weights", column("weight")),
      field("Rows that belong together", column("group")),
      field("Time order", column("time")),
      field("Parameters, as JSON", h("input", { name: "params", placeholder: '{"max_depth": 3}' })),
    ),
  );
}

function recipe(form, columns) {
  const { params = "{}", validation, ...fields } = given(Object.fromEntries(new FormData(form)));
  const changed = columns.filter((one) => one.use.value !== one.detected);
  const retyped = changed.filter((one) => one.use.value);
  const ignored = changed.filter((one) => !one.use.value && one.name !== fields.target);
  return {
    ...fields,
    params: parseParams(params),
    validation: validation === "auto" ? validation : Number(validation),
    ignore: ignored.map((one) => one.name),
    column_types: Object.fromEntries(retyped.map((one) => [one.name, one.use.value])),
  };
}

function parseParams(text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error('The parameters are not JSON; write them as in {"n_estimators": 200}.');
  }
}

function profile(dataset, columns) {
  const { format: kind, encoding, separator, sheet } = dataset.read_as;
  const facts = [
    format.count(dataset.n_rows, "row"),
    format.count(columns.length, "column"),
    kind.toUpperCase(),
    encoding,
    separator && `separator ${JSON.stringify(separator)}`,
    sheet && `sheet ${sheet}`,
  ];
  const names = columns.map((column) => column.name);
  const firstRows = dataset.preview.map((one) => names.map((name) => String(one[name] ?? "")));
  return card(
    null,
    apart(h("h2", {}, "How it was read"), hint(facts.filter(Boolean).join(" · "))),
    warnings(dataset.warnings),
    table(
      "Columns",
      ["Column", "Use as", "Missing", "Values"],
      columns.map((one) => one.cells),
    ),
    disclosure("First rows", table("First rows", names, firstRows)),
  );
}

function columnRow(column) {
  const detected = column.left_out ? "" : column.type;
  const types = new Set([detected, "number", "category", "date"].filter(Boolean));
  const label = `Use ${column.name} as`;
  const use = select({ "aria-label": label }, [...types, ["", "leave out"]], detected);
  const values = h("span", { class: "hint" }, column.error ?? column.left_out ?? range(column));
  const cells = [column.name, use, column.missing ? format.number(column.missing) : "", values];
  return { name: column.name, detected, use, cells };
}

function range({ type, levels, distinct, min, max }) {
  if (type === "number") return `${format.number(min)} to ${format.number(max)}`;
  if (type === "date") return `${min} to ${max}`;
  const shown = (levels ?? []).slice(0, 4).map((one) => one.level);
  return shown.join(", ") + (distinct > 4 ? ` and ${format.number(distinct - 4)} more` : "");
}

const modelName = (filename) =>
  filename
    .split(".")[0]
    .match(/[A-Za-z0-9]+/g)
    ?.join("-")
    .slice(0, 100) ?? "model";
