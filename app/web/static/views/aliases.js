// A name's aliases: what each serves, moving one, and its history.

import { call, path, request, useMayWrite } from "../api.js";
import { Button, Card, Disclosure, Field, Input, Table } from "../components/basics.js";
import { Loaded, Outcome } from "../components/notices.js";
import * as format from "../format.js";
import { html, useState } from "../html.js";
import { namedFields } from "../messages.js";
import { LIST_POLL_MS, useAction, useRequest } from "../state.js";

export const DEFAULT_ALIAS = "production";

/** The aliases of a name, kept up to date. */
export function useAliases(name) {
  const load = async (signal) =>
    (await call("aliases", { signal })).aliases.filter((one) => one.name === name);
  return useRequest(load, [name], { every: LIST_POLL_MS });
}

const aliasRef = ({ name, alias }) => `${name}@${alias}`;
const aliasPath = ({ name, alias }, ...rest) => path("aliases", name, alias, ...rest);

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
  const mayForce =
    action.error?.status === 409 && namedFields(action.error.message).includes("force");
  const force = () => promote(last[0], { ...last[1], force: true });
  const outcome = html`
    <${Outcome} action=${action}>
      ${mayForce && html`<${Button} class="small" onClick=${force}>Promote anyway<//>`}
    <//>
  `;
  return { promote, action, outcome };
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

export function AliasesCard({ aliases }) {
  const action = useAction();
  const view = (alias) => html`<${Alias} key=${alias.alias} alias=${alias} action=${action} />`;
  const isShown = aliases.length > 0 || action.result;
  return (
    isShown &&
    html`<${Card} title="Aliases">${aliases.map(view)}<${Outcome} action=${action} /><//>`
  );
}

function Alias({ alias, action }) {
  const ref = aliasRef(alias);
  const load = (signal) => call(aliasPath(alias, "history"), { signal });
  const history = useRequest(load, [alias.version, alias.threshold, action.result]);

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
            Roll back${earlier.version && ` to version ${earlier.version}`}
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
        <span><strong>${ref}</strong> serves version ${alias.version}${threshold}.</span>
        ${useMayWrite() && buttons}
      </div>
      <${Disclosure} title="History">
        <${Loaded} request=${history} waiting="Fetching the history…">
          ${(data) => historyTable(ref, data.history)}
        <//>
      <//>
    </div>
  `;
}

function historyTable(ref, moves) {
  const has = (field) => moves.some((move) => move[field] != null);
  const columns = [
    ["When", (move) => format.when(move.at)],
    ["Version", (move) => move.version ?? "Removed"],
    has("threshold") && ["Threshold", (move) => format.number(move.threshold)],
    has("by") && ["By key", (move) => move.by],
    has("note") && ["Note", (move) => move.note],
  ];
  return html`<${Table} label="History of ${ref}" columns=${columns} rows=${moves} />`;
}
