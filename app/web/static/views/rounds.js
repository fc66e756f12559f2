// The ensemble being built: a slider over its rounds.

import { call, path } from "../api.js";
import { roundsChart, SERIES } from "../chart.js";
import { card, field, figures, fill, h, row, select, stack } from "../dom.js";
import * as format from "../format.js";
import { plotFrame } from "../plot.js";

const PAGE = 10_000;
const PLAY_MS = 450;

/** A model's rounds so far. Those that are `known` are not fetched again. */
export async function readRounds(model, signal, known = []) {
  const query = { offset: known.length, limit: PAGE };
  const page = await call(path("models", model.id, "rounds"), { query, signal });
  if (page.total < known.length) return readRounds(model, signal); // the job has started again
  const rounds = known.concat(page.rounds);
  return page.rounds.length === PAGE ? readRounds(model, signal, rounds) : rounds;
}

export async function roundsTab(model, signal) {
  const rounds = await readRounds(model, signal);
  const slider = h("input", { type: "range", min: 1, max: rounds.length, value: 1 });
  const chart = roundsChart(model, go);
  const facts = stack();
  const picture = pictureCard(model, signal, () => go(slider.valueAsNumber));

  function go(n) {
    slider.value = n;
    const round = rounds[slider.value - 1];
    chart.mark(round.round);
    fill(facts, roundFacts(model, round, rounds.length));
    return picture.load(round.round);
  }

  slider.ariaLabel = "Round";
  slider.oninput = () => go(slider.valueAsNumber);
  go(1);
  chart.draw(rounds);
  return [
    card(null, chart.element, row(playButton(slider, go, signal), slider), facts),
    picture.card,
  ];
}

function roundFacts(model, round, total) {
  const showError = model.classes ? format.percent : format.number;
  const errors = Object.entries(SERIES).filter(([name]) => round[name] != null);
  return [
    figures([
      ["Round", `${format.number(round.round)} of ${format.number(total)}`],
      ...(round.alpha == null ? [] : [["Vote (alpha)", format.number(round.alpha)]]),
      ...errors.map(([name, label]) => [label, showError(round[name])]),
    ]),
    round.rule && h("code", { class: "rule" }, round.rule),
  ];
}

function playButton(slider, go, signal) {
  const button = h("button", { type: "button" }, "Play");
  let playing = null;
  button.onclick = async () => {
    const mine = (playing = playing ? null : {});
    button.textContent = mine ? "Pause" : "Play";
    if (mine && slider.value === slider.max) slider.value = 1;
    while (mine && playing === mine && !signal.aborted) {
      // Early rounds change the most, so the steps grow.
      const next = Math.ceil(slider.value * 1.1);
      await Promise.all([go(next), new Promise((resolve) => setTimeout(resolve, PLAY_MS))]);
      if (playing === mine && slider.value === slider.max) button.click();
    }
  };
  return button;
}

function pictureCard(model, signal, onchange) {
  const frame = plotFrame(model, signal, { class: "plot wide", tabindex: 0 });
  const columns = format.featureChoices(model);
  const kind = select({ onchange }, [
    ["boundary", "Decision boundary"],
    ["tree", "Tree"],
  ]);
  const [x, y] = [select({ onchange }, columns), select({ onchange }, columns)];
  const axes = [field("Across", x), field("Up", y)];

  function load(round) {
    const isBoundary = kind.value === "boundary";
    for (const part of axes) part.hidden = !isBoundary;
    const query = isBoundary ? { round, x: x.value, y: y.value } : { round };
    return frame.load(kind.value, `The ${kind.value} of round ${round}`, query);
  }

  const controls = h("div", { class: "fields" }, field("Show", kind), axes);
  return { card: card(null, frame.element, controls), load };
}
