// What the user has chosen on the Train form, and the request that it stands for.

import { given } from "../../api.js";
import * as format from "../../format.js";
import { readingFields } from "../../schema.js";
import { useKept } from "../../state.js";
import { asText, paramValues } from "./params.js";

export const LEAVE_OUT = "leave_out";

/** The fields that give a column another job than that of a feature. */
export const ROLES = ["weight", "group", "time", "exposure"];

/**
 * `source` is {file, filename} or {dataset, filename}. `fields` go to the service as they are.
 * `restored` has the fields of the recipe that filled the form.
 */
const BLANK = { source: null, reading: {}, uses: {}, params: {}, fields: {}, restored: {} };

export function useDraft() {
  const [draft, keep] = useKept("train", BLANK);
  const change = (changes) => keep({ ...changes, trained: null });
  return {
    ...draft,
    setReading: (options) => change({ reading: { ...draft.reading, ...options } }),
    setFields: (fields) => change({ fields: { ...draft.fields, ...fields } }),
    setUse: (column, use) => change({ uses: { ...draft.uses, [column]: use } }),
    setParams: (algorithm, values) => change({ params: { ...draft.params, [algorithm]: values } }),

    /** Another table starts afresh. A file of the same name is taken for a corrected copy. */
    setSource: (source) =>
      change(source.filename === draft.source?.filename ? { source } : { ...BLANK, source }),

    /** Fills the form from the recipe of a model. */
    restore(model, recipe) {
      const { ignore, column_types: types, params, ...fields } = recipe;
      // The stored table has been read already.
      for (const option of Object.keys(readingFields())) delete fields[option];
      const source = { dataset: model.dataset, filename: `The table of ${format.modelRef(model)}` };
      const uses = { ...types, ...Object.fromEntries(ignore.map((name) => [name, LEAVE_OUT])) };
      const own = {
        params: { [fields.algorithm]: asText(params) },
        fields: { ...fields, name: model.name },
      };
      change({ ...BLANK, source, uses, restored: fields, ...own });
    },

    /** `trained` is the id of the model that the form made, for as long as it is unchanged. */
    setTrained: (model) => keep({ trained: model.id }),
  };
}

/** The fields with a default for each that the user has not touched. */
export const withDefaults = ({ source, fields }, table) => ({
  target: table.columns.at(-1).name,
  algorithm: Object.keys(format.ALGORITHMS)[0],
  name: format.modelName(source.filename),
  validation: "auto",
  ...fields,
});

export const roleOf = (column, fields) =>
  ["target", ...ROLES].find((role) => fields[role] === column);

/** The request's fields, but for the name and the parameters. */
export function recipeOf(draft, table) {
  const { name, ...fields } = withDefaults(draft, table);
  // A recipe can make a column with a role a feature too, which the form itself does not offer.
  const takesUse = (column) => {
    const role = roleOf(column, fields);
    return !role || draft.restored[role] === column;
  };
  const uses = table.columns
    .map((column) => [
      column.name,
      Object.hasOwn(draft.uses, column.name) && draft.uses[column.name],
    ])
    .filter(([column, use]) => use && takesUse(column));
  return {
    ...given(fields),
    ignore: uses.filter(([, use]) => use === LEAVE_OUT).map(([column]) => column),
    column_types: Object.fromEntries(uses.filter(([, use]) => use !== LEAVE_OUT)),
  };
}

export const paramsOf = (draft, algorithm, outcome) =>
  paramValues(algorithm, draft.params[algorithm], outcome);
