// The columns in which the prediction may only move one way.

import { given } from "../../api.js";
import { Disclosure, Field, Hint, Select } from "../../components/basics.js";
import { html } from "../../html.js";
import { labelOf } from "../../messages.js";

export const DIRECTIONS = new Map([
  ["", "Free"],
  [1, "Never falls"],
  [-1, "Never rises"],
]);

/** `outcome` is the last preview of the training. A chosen column stays, so that it can be freed. */
export function Monotone({ outcome, directions = {}, onChange }) {
  const applies = outcome && (outcome.classes?.length ?? 2) === 2;
  const numbers = applies ? outcome.features.filter((one) => one.type === "number") : [];
  const chosen = new Map(Object.entries(directions));
  const names = [...new Set([...numbers.map((one) => one.name), ...chosen.keys()])];
  const what = outcome?.classes ? `probability of ${outcome.positive_class}` : "prediction";
  const field = (name) => html`
    <${Field} label=${name}>
      <${Select} options=${[...DIRECTIONS]} value=${chosen.get(name)}
        onChange=${(direction) => onChange(given({ ...directions, [name]: direction }))} />
    <//>
  `;
  if (!names.length) return null;
  return html`
    <${Disclosure} title=${labelOf("monotone")}>
      <${Hint}>What the ${what} may do as a column grows.<//>
      <div class="fields">${names.map(field)}</div>
    <//>
  `;
}
