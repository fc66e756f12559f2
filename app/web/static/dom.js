// Building blocks. Strings only ever become text nodes, so a table's markup stays text.

const SVG = "http://www.w3.org/2000/svg";

export const h = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS(SVG, tag), attributes, children);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return fill(element, children);
}

/** Replace an element's children. Null and false stand for nothing. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((one) => one != null && one !== false));
  return element;
}

export const stack = (...children) => h("div", { class: "stack" }, children);
export const row = (...children) => h("div", { class: "row" }, children);
export const apart = (...children) => h("div", { class: "row apart" }, children);
export const hint = (...children) => h("p", { class: "hint" }, children);
export const badge = (text, kind = text) => h("span", { class: `badge ${kind}` }, text);

export const card = (title, ...children) =>
  h("section", { class: "card stack" }, title && h("h2", {}, title), children);

export const disclosure = (title, ...children) =>
  h("details", {}, h("summary", {}, title), stack(children));

export const field = (label, control) =>
  h("label", { class: "field" }, h("span", {}, label), control);

/** `options` are [value, text] pairs, or strings that are both. */
export function select(attributes, options, chosen) {
  const pairs = options.map((one) => (Array.isArray(one) ? one : [one, one]));
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("select", attributes, pairs.map(option));
}

export function table(label, headings, rows) {
  const head = h(
    "tr",
    {},
    headings.map((text) => h("th", { scope: "col" }, text)),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell) => h("td", {}, cell)),
    ),
  );
  return h(
    "div",
    { class: "scroll", role: "region", tabindex: 0, "aria-label": label },
    h("table", {}, h("thead", {}, head), h("tbody", {}, body)),
  );
}

export function figures(pairs) {
  const figure = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", { class: "figures" }, pairs.map(figure));
}

const list = (items) =>
  h(
    "ul",
    {},
    items.map((item) => h("li", {}, item)),
  );

export const warnings = (texts) => texts.length > 0 && h("div", { class: "notice" }, list(texts));
export const done = (text) => h("p", { class: "notice done", role: "status" }, text);

export function failure({ message, cells = [] }) {
  const line = (cell) =>
    [cell.row && `Row ${cell.row}`, cell.column, cell.message].filter(Boolean).join(": ");
  return h("div", { class: "notice error", role: "alert" }, message, list(cells.map(line)));
}

/** Show what `work` gives, or why it failed, in `place`. */
export async function show(place, work) {
  try {
    fill(place, await work());
  } catch (error) {
    if (error.name !== "AbortError") fill(place, failure(error));
  }
}

/** A handler that shows the outcome of `work` in `place`, and ignores `button` meanwhile. */
export function action(button, place, work) {
  return async (event) => {
    event.preventDefault();
    // Not `disabled`, which would take the keyboard's focus away.
    if (button.ariaDisabled === "true") return;
    button.ariaDisabled = "true";
    await show(place, work);
    button.ariaDisabled = "false";
  };
}

export function actionButton(label, attributes, place, work) {
  const button = h("button", { type: "button", ...attributes }, label);
  button.onclick = action(button, place, work);
  return button;
}

export function dropZone(title, help, onFile) {
  const input = h("input", { type: "file", "aria-label": title, title: "" });
  const zone = h("div", { class: "drop" }, h("strong", {}, title), hint(help), input);
  input.ondragenter = () => zone.classList.add("over");
  input.ondragleave = input.ondrop = () => zone.classList.remove("over");
  input.onchange = () => {
    const [file] = input.files;
    input.value = ""; // so that the same file can be chosen again
    if (file) onFile(file);
  };
  return zone;
}

export function save(blob, filename) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
