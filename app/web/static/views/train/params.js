// A method's parameters as a form, made from their OpenAPI schema.
//
// The form holds what was typed: text for a plain value, {class: text} for weights by class,
// {algorithm, params} for a member, and a list of those for members. Blank is the default.
// `outcome` is the {task, classes} of the training, where that is known.

import { given } from "../../api.js";
import { Button, Field, Input, Select } from "../../components/basics.js";
import * as format from "../../format.js";
import { html } from "../../html.js";
import { namedValues, paramFields, variants } from "../../schema.js";

const FIRST = [
  "time_budget",
  "n_estimators",
  "learning_rate",
  "max_depth",
  "max_leaf_nodes",
  "loss",
];
const WORDS = new Map([
  ["none", null],
  ["null", null],
  ["true", true],
  ["false", false],
]);
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i;
const ONE_TASK = / For (classification|regression) only\./;
const EMPTY_LIST = "[]";
const BY_CLASS = "by class";

const spell = (value) => (value === null ? "none" : String(value));
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value, name)]));

/** [name, schema] for the parameters that apply, the most used first and members last. */
function applicable(algorithm, outcome) {
  const applies = ([, { description = "" }]) =>
    !outcome || [undefined, outcome.task].includes(description.match(ONE_TASK)?.[1]);
  const rank = ([name, schema]) =>
    FIRST.includes(name) ? FIRST.indexOf(name) : FIRST.length + Boolean(memberSchema(schema));
  return Object.entries(paramFields(algorithm))
    .filter(applies)
    .sort((a, b) => rank(a) - rank(b));
}

const listSchema = (schema) => variants(schema).find((one) => one.type === "array");
const memberSchema = (schema) =>
  variants(listSchema(schema)?.items ?? schema).find((one) => one.properties?.algorithm);

function parse(text) {
  const trimmed = text.trim().replace(/^\./, "0.");
  if (WORDS.has(trimmed.toLowerCase())) return WORDS.get(trimmed.toLowerCase());
  // As typed, since `max_features` of 1.0 is every column and of 1 is one.
  return NUMBER.test(trimmed) ? (JSON.rawJSON?.(trimmed) ?? Number(trimmed)) : trimmed;
}

/** The form's content as `params`. */
export function paramValues(algorithm, typed = {}, outcome = null) {
  const member = (one) => ({
    algorithm: one.algorithm,
    params: paramValues(one.algorithm, one.params, outcome),
  });
  function value(held, schema) {
    if (memberSchema(schema)) return Array.isArray(held) ? held.map(member) : member(held);
    if (typeof held === "object") return mapValues(given(held), parse);
    if (!listSchema(schema) || parse(held) === null) return parse(held);
    return held.trim() === EMPTY_LIST ? [] : held.split(",").map(parse);
  }
  const filled = applicable(algorithm, outcome).filter(([name]) => typed[name]);
  return Object.fromEntries(filled.map(([name, schema]) => [name, value(typed[name], schema)]));
}

/** `params` as the form's content. */
export function asText(params) {
  function held(value, name) {
    if (value === null && name?.includes?.("estimator")) return "";
    if (value === null || typeof value !== "object") return spell(value);
    if (value.algorithm) return { algorithm: value.algorithm, params: asText(value.params ?? {}) };
    if (!Array.isArray(value)) return mapValues(value, spell);
    return value[0]?.algorithm ? value.map(held) : value.join(", ") || EMPTY_LIST;
  }
  return mapValues(params, held);
}

/** A parameter of two tasks has the descriptions of both, which may share a sentence. */
function helpOf({ description = "" }) {
  const sentences = description
    .replace(ONE_TASK, "")
    .replace(/ ?Default: `.*/, "")
    .split(/(?<=\.) /);
  return [...new Set(sentences)]
    .join(" ")
    .replace(/\bnull\b/g, "none")
    .replaceAll("`", "");
}

export function Params({ algorithm, typed = {}, outcome, onChange }) {
  function param([name, schema]) {
    const Param = memberSchema(schema) ? Members : name === "class_weight" ? ClassWeights : Plain;
    const help = helpOf(schema);
    return html`
      <${Param} key=${name} name=${name} help=${help} schema=${schema} outcome=${outcome}
        held=${typed[name]} onChange=${(held) => onChange({ ...typed, [name]: held })} />
    `;
  }
  return html`<div class="fields">${applicable(algorithm, outcome).map(param)}</div>`;
}

function Plain({ name, help, schema, held, onChange }) {
  const types = variants(schema).map((one) => one.type);
  const words = [
    ...namedValues(schema),
    ...(types.includes("boolean") ? [true, false] : []),
    ...(types.includes("null") ? [null] : []),
  ].map(spell);
  const usual = "x-default" in schema ? spell(schema["x-default"]) : "";
  const isChoice = variants(schema).every(
    (one) => namedValues(one).length || ["boolean", "null"].includes(one.type),
  );
  const options = [["", usual ? `Default: ${usual}` : "Default"], ...words];
  return html`
    <${Field} label=${name} help=${help}>
      ${
        isChoice
          ? html`<${Select} options=${options} value=${held} onChange=${onChange} />`
          : html`<${Input} value=${held} placeholder=${usual} suggestions=${words}
            onChange=${onChange} />`
      }
    <//>
  `;
}

function ClassWeights({ name, help, outcome, held = "", onChange }) {
  if (outcome && !outcome.classes && !held) return null;
  const isByClass = typeof held === "object";
  const options = [["", "Default: none"], "balanced", BY_CLASS];
  const choose = (choice) => onChange(choice === BY_CLASS ? {} : choice);
  const labels = isByClass
    ? new Set([...(outcome?.classes ?? []).map(String), ...Object.keys(given(held))])
    : [];
  const factor = (label) => html`
    <${Field} label="Weight of ${label}">
      <${Input} value=${held[label]} placeholder="1"
        onChange=${(text) => onChange({ ...held, [label]: text })} />
    <//>
  `;
  return html`
    <${Field} label=${name} help=${help}>
      <${Select} options=${options} value=${isByClass ? BY_CLASS : held} onChange=${choose} />
    <//>
    ${[...labels].map(factor)}
  `;
}

/** One member, or a list of them. */
function Members({ name, help, schema, outcome, held, onChange }) {
  const isList = Boolean(listSchema(schema));
  const members = held ? [held].flat() : [];
  const methods = memberSchema(schema).properties.algorithm.enum.map((one) => [
    one,
    format.algorithm(one),
  ]);
  const change = (next) => onChange(isList && next.length ? next : next[0]);
  const add = (algorithm) => change([...members, { algorithm, params: {} }]);
  const member = (one, index) => html`
    <div class="member stack">
      <div class="row apart">
        <strong>${format.algorithm(one.algorithm)}</strong>
        <${Button} class="small" onClick=${() => change(members.toSpliced(index, 1))}>Remove<//>
      </div>
      <details>
        <summary>Its parameters</summary>
        <${Params} algorithm=${one.algorithm} typed=${one.params} outcome=${outcome}
          onChange=${(params) => change(members.with(index, { ...one, params }))} />
      </details>
    </div>
  `;
  const prompt = members.length ? "Add a member" : "Default";
  return html`
    <div class="whole stack">
      <${Field} label=${name} help=${help}>
        ${
          (isList || !held) &&
          html`
          <${Select} key=${members.length} options=${[["", prompt], ...methods]} onChange=${add} />
        `
        }
      <//>
      ${members.map(member)}
    </div>
  `;
}
