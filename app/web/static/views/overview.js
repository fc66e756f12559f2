// How good a model is, and what it relies on.

import { Card, Disclosure, Field, Figures, Hint, Select, Table } from "../components/basics.js";
import { Warnings } from "../components/notices.js";
import { Plot } from "../components/plot.js";
import * as format from "../format.js";
import { html } from "../html.js";
import { labelOf } from "../messages.js";
import { useKept } from "../state.js";
import { ROLES } from "./train/draft.js";
import { DIRECTIONS } from "./train/monotone.js";

export function OverviewTab({ model }) {
  const [positive] = format.binaryClasses(model) ?? [];
  const metrics = format.metrics(model.metrics, model.metric_intervals);
  const source = format.SOURCES[model.metrics?.source];
  const facts = format.facts(
    format.task(model),
    positive !== undefined && `the positive class is ${positive}`,
    source && `measured on ${source}${positive === undefined ? "" : " at the threshold 0.5"}`,
    model.metric_intervals && "with 95% intervals",
  );
  return html`
    <${Card}>
      ${model.metrics && html`<${Figures} pairs=${metrics} />`}
      <${Hint}>${facts}<//>
      <${Warnings} texts=${model.warnings} />
    <//>
    ${model.leaderboard && html`<${Leaderboard} entries=${model.leaderboard} />`}
    <div class="halves">
      <${Card}><${Plot} model=${model} kind="importance" alt="The most important features" /><//>
      <${Dependence} model=${model} />
    </div>
    <${Card} title="Columns">
      <${Columns} model=${model} />
      <${Disclosure} title="Parameters">
        <pre class="code">${JSON.stringify(model.params, null, 2)}</pre>
      <//>
    <//>
  `;
}

function Columns({ model }) {
  const features = model.features.filter((feature) => feature.name !== model.exposure);
  const byType = Map.groupBy(features, (feature) => feature.type);
  const direction = ([name, sign]) => `${name} (${DIRECTIONS.get(sign).toLowerCase()})`;
  const uses = [
    ["target", [model.target]],
    ...[...byType].map(([type, features]) => [type, features.map((one) => one.name)]),
    ...ROLES.filter((role) => model[role]).map((role) => [role, [model[role]]]),
    ["monotone", Object.entries(model.monotone).map(direction)],
    ["ignore", model.ignore],
  ];
  const line = ([use, names]) =>
    names.length > 0 && html`<dt>${labelOf(use)}</dt><dd>${names.join(", ")}</dd>`;
  return html`<dl class="pairs">${uses.map(line)}</dl>`;
}

function Dependence({ model }) {
  const [query, change] = useKept(`dependence ${model.id}`, { feature: "", label: "" });
  const classes = [["", "Most affected"], ...(model.classes ?? []).map(String)];
  const isText = model.features.some((one) => one.name === query.feature && one.type === "text");
  return html`
    <${Card}>
      <${Plot} model=${model} kind="dependence" alt="The mean prediction by one feature"
        query=${query} />
      ${isText && html`<${Hint}>A text's score sums up what its words say about the target.<//>`}
      <div class="fields">
        <${Field} label="Feature">
          <${Select} options=${format.featureChoices(model)} value=${query.feature}
            onChange=${(feature) => change({ feature })} />
        <//>
        ${
          model.classes?.length > 2 &&
          html`
            <${Field} label="Class">
              <${Select} options=${classes} value=${query.label}
                onChange=${(label) => change({ label })} />
            <//>
          `
        }
      </div>
    <//>
  `;
}

/** The parameters that set a trial apart from others of its method. */
function ownParams({ algorithm, params }, entries) {
  const others = entries.filter((other) => other.algorithm === algorithm);
  const text = (values, name) => `${name} ${JSON.stringify(values[name])}`;
  return Object.keys(params)
    .filter((name) => others.some((other) => text(other.params, name) !== text(params, name)))
    .map((name) => text(params, name))
    .join(", ");
}

function Leaderboard({ entries }) {
  const columns = [
    ["Method", (entry) => `${entry.rank}. ${format.algorithm(entry.algorithm)}`],
    ...format
      .metricsOf(entries)
      .map(([name, { label, show }]) => [label, (entry) => show(entry.metrics[name])]),
    ["Weight", (entry) => (entry.weight ? format.number(entry.weight) : null)],
    ["Parameters", (entry) => html`<${Hint}>${ownParams(entry, entries)}<//>`],
  ];
  return html`
    <${Card} title="What was tried">
      <${Table} label="Leaderboard" columns=${columns} rows=${entries} />
    <//>
  `;
}
