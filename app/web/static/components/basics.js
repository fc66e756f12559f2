// Cards, tables and controls that know nothing of the service.

import { html, useId, useState } from "../html.js";

export const Hint = ({ children }) => html`<p class="hint">${children}</p>`;
export const Badge = ({ kind, children }) => html`<span class="badge ${kind}">${children}</span>`;

export const Card = ({ title, aside, children }) => html`
  <section class="card stack">
    ${title && html`<div class="row apart"><h2>${title}</h2>${aside}</div>`}${children}
  </section>
`;

/** Its content exists only while it is open. `opens` opens it, but never closes it. */
export function Disclosure({ title, opens = false, children }) {
  const [state, setState] = useState({ isOpen: opens, opens });
  if (opens !== state.opens) setState({ isOpen: opens || state.isOpen, opens });
  const toggle = (event) => setState({ isOpen: event.target.open, opens });
  return html`
    <details open=${state.isOpen} onToggle=${toggle}>
      <summary>${title}</summary>
      ${state.isOpen && html`<div class="stack">${children}</div>`}
    </details>
  `;
}

/** A control under its label. The help stays outside the label, which is the control's name. */
export const Field = ({ label, help, children }) => html`
  <div class="field">
    <label><span>${label}</span>${children}</label>
    ${help && html`<${Hint}>${help}<//>`}
  </div>
`;

/** `onChange` gets the text. `suggestions` are offered, but any text is taken. */
export function Input({ value, onChange, suggestions = [], ...attributes }) {
  const id = useId();
  const list = suggestions.length ? id : undefined;
  const onInput = (event) => onChange(event.target.value);
  return html`
    <input value=${value ?? ""} onInput=${onInput} list=${list} ...${attributes} />
    ${
      list &&
      html`<datalist id=${id}>${suggestions.map((one) => html`<option value=${one} />`)}</datalist>`
    }
  `;
}

/** `options` are [value, text] pairs, or values. A `value` that is not among them still shows. */
export function Select({ options, value = "", onChange, ...attributes }) {
  const pairs = options.map((one) => (Array.isArray(one) ? one : [one, String(one)]));
  if (!pairs.some(([one]) => one === value)) pairs.push([value, String(value)]);
  const change = (event) => onChange(pairs[event.target.selectedIndex][0]);
  return html`
    <select value=${String(value)} onChange=${change} ...${attributes}>
      ${pairs.map(([one, text]) => html`<option value=${String(one)}>${text}</option>`)}
    </select>
  `;
}

export const Checkbox = ({ label, checked, onChange }) => html`
  <label class="check">
    <input type="checkbox" checked=${checked}
      onChange=${(event) => onChange(event.target.checked)} />
    ${label}
  </label>
`;

/**
 * It ignores the second click of a double click, by when another row's button may have moved here.
 * `busy` is not `disabled`, which would take the keyboard's focus away.
 */
export function Button({ onClick, busy, type = "button", children, ...attributes }) {
  const click = (event) => (busy || event.detail > 1 ? event.preventDefault() : onClick?.());
  return html`
    <button type=${type} aria-disabled=${Boolean(busy)} onClick=${click} ...${attributes}>
      ${children}
    </button>
  `;
}

export function Form({ onSubmit, children, ...attributes }) {
  function submit(event) {
    event.preventDefault();
    onSubmit();
  }
  return html`<form onSubmit=${submit} ...${attributes}>${children}</form>`;
}

/**
 * `columns` are [heading, row => cell] pairs, and a false one is skipped. `rowKey` keeps a row's
 * elements, and the focus in them, when rows come and go. On a phone each row becomes a block,
 * unless the table is a `grid`.
 */
export function Table({ label, columns, rows, rowKey, grid }) {
  const shown = columns.filter(Boolean);
  const line = (row, index) => html`
    <tr key=${rowKey ? rowKey(row) : index}>
      ${shown.map(([heading, cell]) => html`<td data-label=${heading}>${cell(row)}</td>`)}
    </tr>
  `;
  return html`
    <div class="scroll" role="region" tabindex="0" aria-label=${label}>
      <table class=${grid ? "grid" : "list"}>
        <thead><tr>${shown.map(([heading]) => html`<th scope="col">${heading}</th>`)}</tr></thead>
        <tbody>${rows.map(line)}</tbody>
      </table>
    </div>
  `;
}

export const PAGE_SIZE = 100;

export const Pager = ({ offset, total, onChange }) =>
  (offset > 0 || total > PAGE_SIZE) &&
  html`
    <div class="row">
      <${Button} disabled=${!offset} onClick=${() => onChange(offset - PAGE_SIZE)}>Newer<//>
      <${Button} disabled=${offset + PAGE_SIZE >= total}
        onClick=${() => onChange(offset + PAGE_SIZE)}>Older<//>
    </div>
  `;

/** Each of `pairs` is [name, value], or [name, value, note]. */
export const Figures = ({ pairs }) => html`
  <dl class="figures">
    ${pairs.map(
      ([name, value, note]) => html`
      <div><dt>${name}</dt><dd>${value}</dd>${note && html`<dd class="hint">${note}</dd>`}</div>
    `,
    )}
  </dl>
`;

export function DropZone({ title, help, onFile }) {
  const [isOver, setOver] = useState(false);
  function choose({ target }) {
    const [file] = target.files;
    target.value = ""; // so that the same file can be chosen again
    if (file) onFile(file);
  }
  return html`
    <div class="drop ${isOver ? "over" : ""}">
      <strong>${title}</strong>
      <${Hint}>${help}<//>
      <input type="file" aria-label=${title} title="" onChange=${choose}
        onDragEnter=${() => setOver(true)} onDragLeave=${() => setOver(false)}
        onDrop=${() => setOver(false)} />
    </div>
  `;
}
