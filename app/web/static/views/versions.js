// The versions of one name side by side, to promote one or roll back.

import { call, path, request } from "../api.js";
import { actionButton, card, done, field, fill, h, hint, row, save, stack, table } from "../dom.js";
import * as format from "../format.js";
import { badges, modelLink } from "./models.js";

/** Point `name@alias` at a model, and say so. */
export async function promote(model, alias, threshold, signal) {
  const json = { version: model.version, threshold };
  await call(path("aliases", model.name, alias), { method: "PUT", json, signal });
  const cut = threshold == null ? "" : `, with the threshold ${threshold}`;
  return done(`${model.name}@${alias} is now version ${model.version}${cut}.`);
}

export async function versionsTab(model, signal, onChange) {
  const listing = stack();
  const outcome = stack();
  const alias = h("input", { value: "production", required: true });
  const threshold = h("input", { type: "number", min: 0, max: 1, step: "any", placeholder: "0.5" });
  const pointers = hint();

  const button = (label, version, work) => {
    const attributes = { class: "small", "aria-label": `${label} version ${version.version}` };
    return actionButton(label, attributes, outcome, async () => {
      const result = await work(version);
      if (version.id !== model.id || label !== "Delete") await Promise.all([load(), onChange()]);
      listing.firstChild.focus(); // the pressed button has been replaced
      return result;
    });
  };

  function promoteVersion(version) {
    if (!alias.reportValidity() || !threshold.reportValidity()) return null;
    return promote(version, alias.value, threshold.value ? threshold.valueAsNumber : null, signal);
  }

  async function deleteVersion(version) {
    if (!confirm(`Delete ${version.name}@${version.version} for good?`)) return null;
    await request(path("models", version.id), { method: "DELETE", signal });
    if (version.id === model.id) location.hash = "#/models";
    return done(`Version ${version.version} was deleted.`);
  }

  async function exportVersion(version) {
    const response = await request(path("models", version.id, "export"), { signal });
    const [, filename] = response.headers.get("Content-Disposition").match(/filename="(.+)"/);
    save(await response.blob(), filename);
  }

  const actions = (version) =>
    row(
      version.status === "ready" && button("Promote", version, promoteVersion),
      version.status === "ready" && button("Export", version, exportVersion),
      button("Delete", version, deleteVersion),
    );

  async function load() {
    const [{ models }, { aliases }] = await Promise.all([
      call("models", { query: { name: model.name, limit: 1000 }, signal }),
      call("aliases", { signal }),
    ]);
    fill(listing, comparison(models, actions));
    const own = aliases.filter((one) => one.name === model.name);
    fill(pointers, own.map(describeAlias));
    // So that a new version does not drop the alias's threshold unnoticed.
    threshold.value = own.find((one) => one.alias === alias.value)?.threshold ?? "";
  }

  await load();
  const isBinary = model.classes?.length === 2;
  return [
    card(`Versions of ${model.name}`, listing, outcome, pointers),
    card(
      "Promote as",
      h(
        "div",
        { class: "fields" },
        field("Alias", alias),
        isBinary && field("Threshold", threshold),
      ),
      hint("Callers of the alias switch at once. To roll back, promote the earlier version."),
    ),
  ];
}

const describeAlias = ({ name, alias, version, threshold }) =>
  `${name}@${alias} serves version ${version}${threshold == null ? "" : ` at ${threshold}`}. `;

function comparison(models, actions) {
  const metrics = Object.entries(format.METRICS).filter(([name]) =>
    models.some((one) => one.metrics?.[name] != null),
  );
  const honest = models.filter((one) => one.metrics && one.metrics.source !== "training");
  const score = (model, [name, { show, best }]) => {
    const value = model.metrics?.[name];
    const rivals = honest.filter((one) => one.target === model.target);
    const values = rivals.map((one) => one.metrics[name]).filter((one) => one != null);
    const isBest = rivals.includes(model) && values.length > 1 && value === best(...values);
    return isBest ? h("strong", { class: "best", title: "Best" }, show(value)) : show(value);
  };
  const cells = (model) =>
    [
      row(modelLink(model, `v${model.version}`), badges(model)),
      format.algorithm(model.algorithm),
      metrics.map((metric) => score(model, metric)),
      format.SOURCES[model.metrics?.source],
      format.number(model.n_rows),
      actions(model),
    ].flat();
  const labels = metrics.map(([, { label }]) => label);
  const headings = ["Version", "Method", ...labels, "Measured on", "Rows", "Actions"];
  return table("Versions", headings, models.map(cells));
}
