// The ensemble being built: a slider over its rounds.

import { call, path } from "../api.js";
import { Button, Card, Field, Figures, Hint, Select } from "../components/basics.js";
import { LineChart } from "../components/charts.js";
import { Loaded } from "../components/notices.js";
import { PlotFrame, usePlot } from "../components/plot.js";
import * as format from "../format.js";
import { html, useEffect, useLayoutEffect, useMemo, useState } from "../html.js";
import { useKept, useRequest } from "../state.js";

const PAGE = 10_000;
const PLAY_MS = 400;
const KEY_STEPS = { ArrowLeft: -1, ArrowRight: 1 };
const PICTURES = [
  ["boundary", "Decision boundary"],
  ["tree", "Tree"],
];
const SERIES = {
  train_error: "Training error",
  validation_error: "Validation error",
  error: "Member's own error",
  error_bound: "Bound on the training error",
};

/** A model's rounds so far. Those that are `known` are not fetched again. */
export async function readRounds(model, signal, known = []) {
  const query = { offset: known.length, limit: PAGE };
  const page = await call(path("models", model.id, "rounds"), { query, signal });
  if (page.total < known.length) return readRounds(model, signal); // the job has started again
  const rounds = known.concat(page.rounds);
  return page.rounds.length === PAGE ? readRounds(model, signal, rounds) : rounds;
}

/** AdaBoost's own errors are weighted shares, in regression too, and its bound starts near 100%. */
const isApart = (model, kind) =>
  model.algorithm === "adaboost" && ["error", "error_bound"].includes(kind);
const isShare = (model, kind) => Boolean(model.classes) || isApart(model, kind);

/** One chart for each scale. */
export function RoundsCharts({ model, rounds, cursor, onPick }) {
  const series = useMemo(() => {
    const points = (kind) =>
      rounds.filter((one) => one[kind] != null).map((one) => [one.round, one[kind]]);
    const all = Object.entries(SERIES).map(([kind, label]) => ({
      kind,
      label,
      points: points(kind),
    }));
    return all.filter((one) => one.points.length);
  }, [rounds]);
  const groups = [...Map.groupBy(series, (one) => isApart(model, one.kind))];
  function chart([apart, lines]) {
    const show = isShare(model, lines[0].kind) ? format.compactPercent : format.compact;
    const y = {
      from: 0,
      show,
      label: apart ? "Weighted error" : model.classes ? "Wrong rows" : "RMSE",
    };
    const x = { from: 1, to: rounds.length, counts: true, label: "Round" };
    return html`
      <${LineChart} label="${y.label} by round" series=${lines} x=${x} y=${y} height=${200}
        cursor=${cursor} onPick=${onPick} />
    `;
  }
  return html`<div class=${groups.length > 1 ? "halves" : ""}>${groups.map(chart)}</div>`;
}

export function RoundsTab({ model }) {
  const rounds = useRequest((signal) => readRounds(model, signal), [model.id]);
  const view = (data) => html`<${Scrubber} model=${model} rounds=${data} />`;
  return html`<${Loaded} request=${rounds} waiting="Fetching the rounds…">${view}<//>`;
}

function Scrubber({ model, rounds }) {
  const [choices, change] = useKept(`rounds ${model.id}`, {
    n: 1,
    picture: model.dataset ? "boundary" : "tree", // a boundary is drawn among rows
    x: "",
    y: "",
    label: "",
  });
  const { n, x, y, label } = choices;
  const go = (to) => change({ n: Math.min(Math.max(Math.round(to), 1), rounds.length) });
  const round = rounds[n - 1];
  const picture = round.split ? choices.picture : "boundary";
  const query = picture === "tree" ? { round: n, label } : { round: n, x, y };
  const plot = usePlot(model, picture, `The ${picture} of round ${n}`, query);
  useArrowKeys((step) => go(n + step));
  return html`
    <${Card}>
      <${RoundsCharts} model=${model} rounds=${rounds} cursor=${n} onPick=${go} />
      <div class="row">
        <${Play} n=${n} last=${rounds.length} isDrawn=${!plot.pending} go=${go} />
        <input type="range" aria-label="Round" min="1" max=${rounds.length} value=${n}
          onInput=${(event) => go(event.target.valueAsNumber)} />
      </div>
      <${Figures} pairs=${roundFigures(model, round, rounds.length)} />
      ${round.rule && html`<code class="rule">${round.rule}</code>`}
    <//>
    <${Card}>
      <${PictureOptions} model=${model} choices=${choices} change=${change}
        hasTrees=${rounds.some((one) => one.split)} />
      ${
        picture !== choices.picture &&
        html`<${Hint}>This round has no tree to draw, so its boundary is shown.<//>`
      }
      <${PlotFrame} wide plot=${plot} />
    <//>
  `;
}

/** Wherever the focus is, but for controls that have their own use for the keys. */
function useArrowKeys(onStep) {
  useLayoutEffect(() => {
    function listener(event) {
      const step = KEY_STEPS[event.key];
      if (!step || event.altKey || event.metaKey || event.target.closest("input, select, .plot"))
        return;
      event.preventDefault();
      onStep(step);
    }
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  });
}

function Play({ n, last, isDrawn, go }) {
  const [isPlaying, setPlaying] = useState(false);
  useEffect(() => {
    if (!isPlaying || !isDrawn) return;
    if (n === last) return setPlaying(false);
    const timer = setTimeout(() => go(Math.ceil(n * 1.1)), PLAY_MS); // early rounds change the most
    return () => clearTimeout(timer);
  }, [isPlaying, isDrawn, n]);
  function toggle() {
    if (!isPlaying && n === last) go(1);
    setPlaying(!isPlaying);
  }
  return html`<${Button} onClick=${toggle}>${isPlaying ? "Pause" : "Play"}<//>`;
}

function roundFigures(model, round, total) {
  const errors = Object.entries(SERIES).filter(([kind]) => round[kind] != null);
  return [
    ["Round", `${format.number(round.round)} of ${format.number(total)}`],
    ...(round.alpha == null ? [] : [["Vote (alpha)", format.number(round.alpha)]]),
    ...errors.map(([kind, label]) => [
      label,
      (isShare(model, kind) ? format.percent : format.number)(round[kind]),
    ]),
  ];
}

function PictureOptions({ model, choices, change, hasTrees }) {
  const field = (label, name, options, value = choices[name]) => html`
    <${Field} label=${label}>
      <${Select} options=${options} value=${value} onChange=${(next) => change({ [name]: next })} />
    <//>
  `;
  const classes = (model.classes ?? []).map(String);
  const hasTreePerClass =
    classes.length > 2 &&
    (model.algorithm === "gradient_boosting" ||
      model.params.variant === "logit" ||
      /lightgbm|xgboost/i.test(model.params.library));
  const isTree = choices.picture === "tree";
  const features = format.featureChoices(model);
  return html`
    <div class="fields">
      ${hasTrees && field("Show", "picture", PICTURES)}
      ${!isTree && [field("Across", "x", features), field("Up", "y", features)]}
      ${isTree && hasTreePerClass && field("Class", "label", classes, choices.label || classes[0])}
    </div>
  `;
}
