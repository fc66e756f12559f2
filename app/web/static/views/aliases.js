// A name's aliases: what each serves, moving one, and its history.

import { call, given, path, request, useMayWrite } from "../api.js";
import {
  Button,
  Card,
  Disclosure,
  Field,
  Form,
  Input,
  Select,
  Table,
} from "../components/basics.js";
import { Loaded, Outcome } from "../components/notices.js";
import * as format from "../format.js";
import { html, useState } from "../html.js";
import { namedFields } from "../messages.js";
import { LIST_POLL_MS, useAction, useRequest } from "../state.js";

export const DEFAULT_ALIAS = "production";

const readAliases = async (name, signal) =>
  (await call("aliases", { signal })).aliases.filter((one) => one.name === name);

/** The aliases of a name, kept up to date. */
export const useAliases = (name) =>
  useRequest((signal) => readAliases(name, signal), [name], { every: LIST_POLL_MS });

export const usualAlias = (aliases) =>
  aliases.find((one) => one.alias === DEFAULT_ALIAS) ?? aliases[0];
export const aliasRef = ({ name, alias }) => `${name}@${alias}`;
export const aliasPath = ({ name, alias }, ...rest) => path("aliases", name, alias, ...rest);

function describe(now, before) {
  const moved = `${aliasRef(now)} is now version ${now.version}`;
  if (now.threshold != null) return `${moved}, with the threshold ${format.number(now.threshold)}.`;
  if (before?.threshold == null) return `${moved}.`;
  return `${moved}, with no threshold; before, it had ${format.number(before.threshold)}.`;
}

/**
 * `promote({name, alias}, fields)` moves an alias, and `outcome` shows how that went. Without a
 * `threshold` in the fields, the service gives the version the one that it last had there.
 */
export function usePromotion(aliases) {
  const action = useAction();
  const [last, setLast] = useState();
  const promote = (alias, json) =>
    action.run(async () => {
      setLast([alias, json]);
      const before = aliases.find((one) => one.alias === alias.alias);
      return describe(await call(aliasPath(alias), { method: "PUT", json }), before);
    });
  const force = () => promote(last[0], { ...last[1], force: true });
  return { promote, action, outcome: html`<${Forceable} action=${action} onForce=${force} />` };
}

function Forceable({ action, onForce }) {
  const mayForce =
    action.error?.status === 409 && namedFields(action.error.message).includes("force");
  return html`
    <${Outcome} action=${action}>
      ${mayForce && html`<${Button} class="small" onClick=${onForce}>Promote anyway<//>`}
    <//>
  `;
}

export function AliasField({ aliases, value, onChange }) {
  const known = [...new Set([DEFAULT_ALIAS, ...aliases.map((one) => one.alias)])];
  return html`
    <${Field} label="Alias">
      <${Input} required pattern="[A-Za-z][A-Za-z0-9._\\-]{0,99}" suggestions=${known}
        value=${value} onChange=${onChange}
        title="A letter, and then letters, digits, dots, dashes or underscores." />
    <//>
  `;
}

export function AliasesCard({ aliases, models }) {
  const action = useAction();
  const view = (alias) =>
    html`<${Alias} key=${alias.alias} alias=${alias} models=${models} action=${action} />`;
  const isShown = aliases.length > 0 || action.result;
  return (
    isShown &&
    html`<${Card} title="Aliases">${aliases.map(view)}<${Outcome} action=${action} /><//>`
  );
}

function Alias({ alias, models, action }) {
  const mayWrite = useMayWrite();
  const ref = aliasRef(alias);
  const load = (signal) => call(aliasPath(alias, "history"), { signal });
  const history = useRequest(load, [JSON.stringify(alias), action.result]);

  const earlier = history.latest?.history[1];

  const rollBack = () =>
    action.run(async () =>
      describe(await call(aliasPath(alias, "rollback"), { method: "POST" }), alias),
    );

  function remove() {
    if (!confirm(`Remove ${ref}? Calls that name it will fail.`)) return;
    action.run(async () => {
      await request(aliasPath(alias), { method: "DELETE" });
      return `${ref} was removed.`;
    });
  }

  const buttons = html`
    <span class="row">
      ${
        earlier &&
        html`
          <${Button} class="small" aria-label="Roll back ${ref}" busy=${action.pending}
            onClick=${rollBack}>
            ${rollbackLabel(earlier, alias)}
          <//>
        `
      }
      <${Button} class="small" aria-label="Remove ${ref}" busy=${action.pending} onClick=${remove}>
        Remove
      <//>
    </span>
  `;
  const threshold =
    alias.threshold == null ? "" : ` at the threshold ${format.number(alias.threshold)}`;
  return html`
    <div class="member stack">
      <div class="row apart">
        <span>
          <strong>${ref}</strong> serves version ${alias.version}${threshold}.
          ${alias.shadow && ` Version ${alias.shadow} is its shadow.`}
          ${alias.log && ` It logs rows ${logText(alias.log)}.`}
        </span>
        ${mayWrite && buttons}
      </div>
      ${
        mayWrite &&
        html`
          <${Disclosure} title="Shadow and log">
            <${ShadowAndLog} alias=${alias} models=${models} />
          <//>
        `
      }
      <${Disclosure} title="History">
        <${Loaded} request=${history} waiting="Fetching the history…">
          ${(data) => historyTable(ref, data.history)}
        <//>
      <//>
    </div>
  `;
}

function rollbackLabel({ version }, alias) {
  if (version === alias.version) return "Undo the last change";
  return version ? `Roll back to version ${version}` : "Roll back";
}

const logText = ({ id, days }) => `by ${id}, for ${format.count(days, "day")}`;

/** It sends only what was edited, and never moves the alias. */
function ShadowAndLog({ alias, models }) {
  const [edits, setEdits] = useState({});
  const action = useAction();
  const { shadow, id, days } = {
    shadow: alias.shadow ?? "",
    id: "",
    days: "",
    ...alias.log,
    ...edits,
  };
  const edit = (field) => (value) => setEdits({ ...edits, [field]: value });

  const save = (force) =>
    action.run(async (signal) => {
      // Someone may have moved the alias since the last poll.
      const now = (await readAliases(alias.name, signal)).find((one) => one.alias === alias.alias);
      if (!now) throw new Error(`${aliasRef(alias)} has been removed.`);
      const json = { version: now.version, threshold: now.threshold, force };
      if ("shadow" in edits) json.shadow = shadow || null;
      if ("id" in edits || "days" in edits)
        json.log = id ? given({ id, days: days && Number(days) }) : null;
      await call(aliasPath(alias), { method: "PUT", json });
      setEdits({});
      return "Saved. Monitor shows what comes of it.";
    });

  const versions = models
    .filter((one) => one.id !== alias.model_id)
    .map((one) => [one.version, `Version ${one.version}`]);
  const unused = models.find((one) => one.id === alias.model_id)?.ignore;
  return html`
    <${Form} class="stack" onSubmit=${() => save(false)}>
      <div class="fields">
        <${Field} label="Shadow" help="It scores the same rows, and never answers">
          <${Select} options=${[["", "None"], ...versions]} value=${shadow}
            onChange=${edit("shadow")} />
        <//>
        <${Field} label="Id column of the log"
          help="Rows are kept under it, for labels to join later">
          <${Input} value=${id} placeholder="No log" suggestions=${unused} onChange=${edit("id")} />
        <//>
        <${Field} label="Days to keep a row">
          <${Input} type="number" min="0" step="any" placeholder="30" disabled=${!id} value=${days}
            onChange=${edit("days")} />
        <//>
      </div>
      <div class="row"><${Button} type="submit" class="small" busy=${action.pending}>Save<//></div>
      <${Forceable} action=${action} onForce=${() => save(true)} />
    <//>
  `;
}

function historyTable(ref, moves) {
  const has = (field) => moves.some((move) => move[field] != null);
  const columns = [
    ["When", (move) => format.when(move.at)],
    ["Version", (move) => move.version ?? "Removed"],
    has("threshold") && ["Threshold", (move) => format.number(move.threshold)],
    has("shadow") && ["Shadow", (move) => move.shadow],
    has("log") && ["Log", (move) => move.log && logText(move.log)],
    has("by") && ["By key", (move) => move.by],
    has("note") && ["Note", (move) => move.note],
  ];
  return html`<${Table} label="History of ${ref}" columns=${columns} rows=${moves} />`;
}
