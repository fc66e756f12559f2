// The service's messages in the page's words. They read "cause; remedy, or remedy", and name the
// API's fields in backticks.

import { namedValues, readingFields } from "./schema.js";

/** What the page calls the fields that it has. */
const LABELS = {
  algorithm: "Method",
  allow_missing: "Treat absent columns as missing",
  classes: "Classes",
  column_types: "Use as",
  columns: "Column names",
  coverage: "Coverage",
  dataset: "Reference table",
  date_order: "Date order",
  decimal: "Decimal mark",
  exposure: "Exposure",
  force: "Promote anyway",
  group: "Groups of rows",
  ignore: "Leave out",
  include_seen: "Include training rows",
  keep: "Columns to copy across",
  levels: "Category names",
  log: "Shadow and log",
  monotone: "Monotone columns",
  name: "Model name",
  orient: "JSON keys name",
  params: "Parameters",
  positive_class: "Positive class",
  rounds: "Rounds to keep",
  shadow: "Shadow",
  skip_footer: "Last rows to skip",
  skip_rows: "First rows to skip",
  target: "Target",
  task: "Task",
  threshold: "Threshold",
  time: "Time order",
  totals: "Rows of totals",
  validation: "Validation",
  version: "Version",
  weight: "Row weights",
};

const ANSWERS = {
  decimal: { ".": "Point: 1,234.5", ",": "Comma: 1.234,5" },
};

const QUESTIONS = {
  date_order: (cell) => `Which comes first in the date ${cell}?`,
  decimal: (cell) => `Which is the decimal mark in ${cell}?`,
};

const PHRASES = [
  [
    /^`target` names (.*), which is not a column; use one of (.*), or set/s,
    "The table lacks the target $1, and has $2; set",
  ],
  [/(name it|say so) in `column_types`( or `ignore`)?/g, "change its `column_types`"],
  [/(name it in|use) `ignore`/g, "leave it out"],
  [
    /(set|send|add) `(force|allow_missing|include_seen)`( to true| to treat \w+ as missing)?/g,
    "choose `$2`",
  ],
  [/^`log\.id`/, "The id column"],
  [/train with it in `ignore`/, "train without it"],
  [/^The request is not valid \((.*)\);.*/s, "Check $1."],
];

const QUOTED = /(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)/g;
const FIELD = /`([a-z_]+)`/g;
const ABOUT_HTTP = /\b(GET|POST|PUT|DELETE) \/|\/docs\b|\bthe header \0/;

const sentenceCase = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const labelOf = (field) => LABELS[field] ?? sentenceCase(field);
const hasField = (field) => field in LABELS || field in readingFields();

/** The text with a numbered mark for each of the user's quoted values, and those values. */
function masked(message) {
  const values = [];
  return [message.replace(QUOTED, (value) => `\0${values.push(value) - 1}\0`), values];
}

const fieldsIn = (text) => [...text.matchAll(FIELD)].map(([, field]) => field);
export const namedFields = (message) => fieldsIn(masked(message)[0]);

/** The message with the page's labels, and without advice that the page cannot follow. */
export function inOwnWords(message) {
  const [text, values] = masked(message);
  const phrased = PHRASES.reduce((result, phrase) => result.replace(...phrase), text);
  const [cause, ...remedies] = phrased.replace(/\.$/, "").split("; ");
  const isPossible = (advice) => !ABOUT_HTTP.test(advice) && fieldsIn(advice).every(hasField);
  const possible = remedies.map((one) => one.split(", or ").filter(isPossible).join(", or "));
  return [cause, ...possible.filter(Boolean)]
    .join("; ")
    .replace(/(?<![?!])$/, ".")
    .replace(FIELD, (_, field) => `“${labelOf(field)}”`)
    .replace(/\0(\d+)\0/g, (_, index) => values[index]);
}

/** [value, text] for each value that a reading option may have; none if they are not listed. */
export const answersOf = (field) =>
  namedValues(readingFields()[field] ?? {}).map((value) => [
    value,
    ANSWERS[field]?.[value] ?? sentenceCase(String(value)),
  ]);

/** The question that resolves an error, if one of a reading option's few values does. */
export function questionIn(message) {
  const field = namedFields(message).find((one) => answersOf(one).length);
  if (!field) return null;
  const [text, values] = masked(message);
  const cell = values[text.match(/\0(\d+)\0 can (be|have) /)?.[1]]?.slice(1, -1);
  const isPossible = ([value]) => value !== "year_first" || !/\d{4}/.test(cell);
  const question = (cell && QUESTIONS[field]?.(cell)) || inOwnWords(message);
  return { field, text: question, answers: answersOf(field).filter(isPossible) };
}
