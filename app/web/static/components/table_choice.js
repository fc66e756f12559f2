// A table for a request: a file with its reading options, or a stored dataset.

import { call } from "../api.js";
import * as format from "../format.js";
import { html } from "../html.js";
import { useRequest } from "../state.js";
import { DropZone, Field, Select } from "./basics.js";
import { ReadingOptions, readingForm } from "./reading.js";

export const NO_TABLE = { file: null, dataset: "", reading: {} };

export const isChosen = ({ file, dataset }) => Boolean(file || dataset);

/** The choice as fields of a form. */
export const tableForm = ({ file, dataset, reading }) =>
  file ? { file, ...readingForm(reading) } : { dataset };

export const withReading = (table, options) => ({
  ...table,
  reading: { ...table.reading, ...options },
});

export function TableChoice({ title, help, table, onChange, error, switches }) {
  const stored = useRequest((signal) => call("datasets", { signal }), []).data?.datasets ?? [];
  const option = (one) => [
    one.id,
    format.facts(one.filename, format.count(one.n_rows, "row"), format.when(one.created_at)),
  ];
  const options = [
    ["", "None"],
    ...(table.file ? [["file", table.file.name]] : []),
    ...stored.map(option),
  ];
  return html`
    <${DropZone} title=${title} help=${help} onFile=${(file) => onChange({ ...NO_TABLE, file })} />
    <${Field} label=${table.file ? "Chosen table" : "Or a stored table"}>
      <${Select} options=${options} value=${table.file ? "file" : table.dataset}
        onChange=${(dataset) => onChange({ ...NO_TABLE, dataset })} />
    <//>
    ${
      table.file &&
      html`
        <${ReadingOptions} switches=${switches} options=${table.reading} error=${error}
          onChange=${(changes) => onChange(withReading(table, changes))} />
      `
    }
  `;
}
