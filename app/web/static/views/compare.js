// Two versions on the same labelled rows, and whether those rows can tell them apart.

import { call } from "../api.js";
import { Card, Field, Hint, Select, Table } from "../components/basics.js";
import { Loaded, Warnings } from "../components/notices.js";
import { TYPING_MS } from "../components/reading.js";
import {
  isChosen,
  NO_TABLE,
  TableChoice,
  tableForm,
  withReading,
} from "../components/table_choice.js";
import * as format from "../format.js";
import { html } from "../html.js";
import { useKept, useRequest } from "../state.js";
import { aliasRef, usualAlias } from "./aliases.js";

/** `models` are the ready versions, newest first. An alias brings its threshold. */
export function CompareCard({ shown, models, aliases }) {
  const [choices, change] = useKept(`compare ${shown.name}`, { table: NO_TABLE });
  const { table } = choices;
  const options = new Map([
    ...aliases.map((one) => [aliasRef(one), `${one.alias} (v${one.version})`]),
    ...models.map((one) => [format.modelRef(one), `Version ${one.version}`]),
  ]);
  const live = usualAlias(aliases);
  const others = models.filter((one) => one.id !== live?.model_id);
  const challenger = others.find((one) => one.id === shown.id) ?? others[0];
  const usual = {
    first: live ? aliasRef(live) : format.modelRef(others.find((one) => one !== challenger)),
    second: format.modelRef(challenger),
  };
  const ref = (side) => (options.has(choices[side]) ? choices[side] : usual[side]);
  const pair = [ref("first"), ref("second")];

  const load = (signal) => call("compare", { form: { ...tableForm(table), models: pair }, signal });
  const inputs = [table, ...pair, JSON.stringify(aliases)];
  const comparison = useRequest(isChosen(table) && load, inputs, { delay: TYPING_MS });

  const picker = (label, side) => html`
    <${Field} label=${label}>
      <${Select} options=${[...options]} value=${ref(side)}
        onChange=${(next) => change({ [side]: next })} />
    <//>
  `;
  const onAnswer = (options) => change({ table: withReading(table, options) });
  return html`
    <${Card} title="Compare two versions">
      <div class="fields">${picker("First", "first")}${picker("Second", "second")}</div>
      <${TableChoice} title="Compare on a file" switches=${["allow_missing"]} table=${table}
        help="Rows that neither has seen, with ${format.target(shown)}"
        onChange=${(next) => change({ table: next })} error=${comparison.error} />
      <${Loaded} request=${comparison} waiting="Scoring the rows with both…"
        onAnswer=${table.file && onAnswer}>
        ${(data) => html`<${Comparison} answer=${data} pair=${pair} />`}
      <//>
    <//>
  `;
}

function Comparison({
  answer: { models, n_rows: nRows, metric, differences, winner, warnings },
  pair,
}) {
  const rows = format.count(nRows, "row");
  const best = pair[models.findIndex((one) => one.model_id === winner)];
  const verdict = winner
    ? `${best} is better on ${rows}, by its ${format.METRICS[metric].label}.`
    : `The two cannot be told apart on ${rows}.`;
  const columns = [
    ["Metric", ([, { label }]) => label],
    ...pair.map((ref, side) => [ref, ([name, { show }]) => show(models[side].metrics?.[name])]),
    [
      "Second minus first",
      ([name, { show }]) => format.signed(differences[name]?.difference, show),
    ],
    Object.values(differences).some((one) => one.interval) && [
      "95% interval",
      ([name, { show }]) =>
        format.range(differences[name]?.interval, (end) => format.signed(end, show)),
    ],
  ];
  const thresholds = models.map(
    ({ threshold }, side) =>
      threshold != null && `${pair[side]} decides at ${format.number(threshold)}`,
  );
  return html`
    <p class=${winner ? "notice done" : "notice"} role="status">${verdict}</p>
    ${
      nRows > 0 &&
      html`<${Table} label="Comparison" columns=${columns}
      rows=${format.metricsOf(models)} />`
    }
    <${Hint}>${format.facts(...thresholds) || null}<//>
    <${Warnings} texts=${warnings} />
  `;
}
