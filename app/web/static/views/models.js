// Every model, newest first.

import { call, path } from "../api.js";
import { actionButton, badge, card, fill, h, hint, row, stack, table } from "../dom.js";
import * as format from "../format.js";

const PAGE = 100;
const HEADINGS = ["Model", "Status", "Predicts", "Method", "Score", "Trained"];

export const modelLink = (model, text = `${model.name}@${model.version}`) =>
  h("a", { href: `#/${path("models", model.id)}` }, text);

export const badges = (model) => [
  badge(model.status),
  model.aliases.map((alias) => badge(alias, "alias")),
];

export async function modelsView(signal) {
  const models = [];
  const listing = stack();
  const outcome = stack();
  const more = actionButton("Show more", {}, outcome, loadMore);

  async function loadMore() {
    const page = await call("models", { query: { offset: models.length, limit: PAGE }, signal });
    models.push(...page.models);
    more.hidden = models.length >= page.total;
    const empty = hint("No models yet. ", h("a", { href: "#/" }, "Train the first one."));
    fill(listing, models.length ? table("Models", HEADINGS, models.map(cells)) : empty);
  }

  await loadMore();
  return [h("h1", {}, "Models"), card(null, listing), outcome, row(more)];
}

const cells = (model) => [
  modelLink(model),
  row(badges(model)),
  model.target,
  format.algorithm(model.algorithm),
  [
    format.metrics(model.metrics)[0]?.join(" "),
    model.metrics?.source === "training" && " (training)",
  ],
  format.when(model.created_at),
];
