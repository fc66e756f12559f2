// The options for reading a file, for every view that takes one.

import { given } from "../api.js";
import { html } from "../html.js";
import { answersOf, labelOf, namedFields, questionIn } from "../messages.js";
import { readingFields, variants } from "../schema.js";
import { Checkbox, Disclosure, Field, Input, Select } from "./basics.js";

/** How long a changed option waits for more typing, before the file is sent again. */
export const TYPING_MS = 300;

const DETECT = ["", "Detect"];
const SEPARATORS = [
  [",", "Comma"],
  [";", "Semicolon"],
  ["\t", "Tab"],
  ["|", "Bar"],
  [" ", "Space"],
];

const hasType = (name, type) =>
  variants(readingFields()[name] ?? {}).some((one) => one.type === type);

/** The options as fields of an upload. */
export function readingForm(options) {
  const value = (name, text) =>
    hasType(name, "array") ? text.split(",").map((one) => one.trim()) : text;
  return Object.fromEntries(
    Object.entries(given(options)).map(([name, text]) => [name, value(name, text)]),
  );
}

function control(name, value, onChange) {
  const answers = name === "separator" ? SEPARATORS : answersOf(name);
  if (answers.length)
    return html`<${Select} options=${[DETECT, ...answers]} value=${value} onChange=${onChange} />`;
  const kind = hasType(name, "integer") ? { type: "number", min: 0 } : {};
  const placeholder = hasType(name, "array") ? "first, second, …" : "Detect";
  return html`
    <${Input} value=${value} onChange=${onChange} placeholder=${placeholder} ...${kind} />
  `;
}

/** They open for an `error` that one of them can resolve. `switches` are further, boolean fields. */
export function ReadingOptions({ options, onChange, error, switches = [] }) {
  const names = Object.keys(readingFields());
  const isOffered = (name) => names.includes(name) || switches.includes(name);
  const opens =
    Boolean(error) && !questionIn(error.message) && namedFields(error.message).some(isOffered);
  const chosen = Object.keys(given(options)).map(labelOf).join(", ");
  const field = (name) => html`
    <${Field} label=${labelOf(name)}>
      ${control(name, options[name], (value) => onChange({ [name]: value }))}
    <//>
  `;
  const checkbox = (name) => html`
    <${Checkbox} label=${labelOf(name)} checked=${Boolean(options[name])}
      onChange=${(checked) => onChange({ [name]: checked || null })} />
  `;
  return html`
    <${Disclosure} title=${chosen ? `Reading options: ${chosen}` : "Reading options"}
      opens=${opens}>
      <div class="fields">${names.map(field)}</div>
      ${switches.map(checkbox)}
    <//>
  `;
}
