// How the table was read, and what the training will do with each column.

import { Card, Disclosure, Hint, Select, Table } from "../../components/basics.js";
import { Question, Warnings } from "../../components/notices.js";
import * as format from "../../format.js";
import { html } from "../../html.js";
import { inOwnWords, labelOf, questionIn } from "../../messages.js";
import { columnTypes } from "../../schema.js";
import { LEAVE_OUT, roleOf } from "./draft.js";

const MOST_LEVELS = 4;

/** `preview` is the request for the service's account of the training as chosen. */
export function ColumnsCard({ table, preview, draft, fields, onAnswer }) {
  const { warnings } = preview.data ?? (preview.pending && preview.latest ? preview.latest : table);
  const used = preview.data && new Map(preview.data.features.map(({ name, type }) => [name, type]));
  const chosen = ({ name }) => (Object.hasOwn(draft.uses, name) ? draft.uses[name] : null);

  function use(column) {
    const role = roleOf(column.name, fields);
    if (role) return html`<strong>${labelOf(role)}</strong>`;
    const detected = column.error ? "" : column.left_out ? LEAVE_OUT : column.type;
    const value = chosen(column) ?? (used ? (used.get(column.name) ?? LEAVE_OUT) : detected);
    const options = [
      ...(column.error ? [["", "Undecided"]] : []),
      ...columnTypes().map((type) => [type, labelOf(type)]),
      [LEAVE_OUT, "Leave out"],
    ];
    const onChange = (next) => draft.setUse(column.name, next);
    return html`
      <${Select} aria-label="Use ${column.name} as" options=${options} value=${value}
        onChange=${onChange} />
    `;
  }

  function values(column) {
    const question = column.error && questionIn(column.error);
    const isResolved = [LEAVE_OUT, "category", "text"].includes(chosen(column));
    if (column.error && isResolved) return null;
    if (question && !onAnswer)
      return html`<p class="notice">${question.text} Drop the file again to answer.</p>`;
    if (question) return html`<${Question} question=${question} onAnswer=${onAnswer} />`;
    if (column.error) return html`<p class="notice error">${inOwnWords(column.error)}</p>`;
    const isLeftOut =
      column.left_out && !chosen(column) && !roleOf(column.name, fields) && !used?.has(column.name);
    return html`<${Hint}>${isLeftOut ? `Left out, as ${column.left_out}` : range(column)}<//>`;
  }

  const columns = [
    ["Column", (column) => column.name],
    ["Use as", use],
    ["Missing", (column) => (column.missing ? format.number(column.missing) : null)],
    ["Values", values],
  ];
  const firstRows = table.columns.map(({ name }) => [name, (row) => String(row[name] ?? "")]);
  return html`
    <${Card} title="How it was read" aside=${html`<${Hint}>${readingFacts(table)}<//>`}>
      <${Warnings} texts=${warnings.filter((text) => !isInRow(text, table))} onAnswer=${onAnswer} />
      <${Table} label="Columns" columns=${columns} rows=${table.columns}
        rowKey=${(column) => column.name} />
      <${Disclosure} title="First rows">
        <${Table} grid label="First rows" columns=${firstRows} rows=${table.preview} />
      <//>
    <//>
  `;
}

/** Whether a column's own row already says this. */
const isInRow = (text, table) =>
  table.columns.some(
    ({ name, error, left_out: reason }) =>
      text === error || (reason && text.startsWith(name) && text.endsWith(`left out: ${reason}.`)),
  );

const readingFacts = ({ n_rows: nRows, columns, read_as: read }) =>
  format.facts(
    format.count(nRows, "row"),
    format.count(columns.length, "column"),
    read.format.toUpperCase(),
    read.encoding,
    read.separator && `separator ${JSON.stringify(read.separator)}`,
    read.sheet && `sheet ${read.sheet}`,
  );

function range({ type, levels, distinct, min, max }) {
  if (type === "text" || (!levels && min == null))
    return format.count(distinct ?? 0, "different value");
  if (type === "number") return `${format.number(min)} to ${format.number(max)}`;
  if (!levels) return `${min} to ${max}`;
  const shown = levels.slice(0, MOST_LEVELS).map((one) => one.level);
  return (
    shown.join(", ") +
    (distinct > MOST_LEVELS ? ` and ${format.number(distinct - MOST_LEVELS)} more` : "")
  );
}
