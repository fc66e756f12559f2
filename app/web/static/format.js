// Numbers and the API's names, as people read them.

export const ALGORITHMS = {
  random_forest: "Random forest",
  auto: "Auto: try them all",
  gradient_boosting: "Gradient boosting",
  adaboost: "AdaBoost",
  bagging: "Bagging",
  output_codes: "Output codes",
  voting: "Voting",
  stacking: "Stacking",
};

const LEARNERS = { tree: "Tree", linear: "Linear", naive_bayes: "Naive Bayes" };

export const SOURCES = {
  out_of_bag: "out-of-bag rows",
  cross_validation: "cross-validation folds",
  holdout: "held-out rows",
  training: "training rows, which flatter the model",
};

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return (size >= 1000 ? whole : digits).format(value);
}

export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const algorithm = (name) => ALGORITHMS[name] ?? LEARNERS[name] ?? name;

export const when = (moment) =>
  new Date(moment).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

const fixed = (value) => (value == null ? "–" : value.toFixed(3));

export const METRICS = {
  accuracy: { label: "Accuracy", show: percent, best: Math.max },
  roc_auc: { label: "ROC AUC", show: fixed, best: Math.max },
  log_loss: { label: "Log loss", show: fixed, best: Math.min },
  rmse: { label: "RMSE", show: number, best: Math.min },
  mae: { label: "Mean absolute error", show: number, best: Math.min },
  r2: { label: "R²", show: fixed, best: Math.max },
};

/** [label, text] for each metric that is present. */
export const metrics = (values) =>
  Object.entries(METRICS)
    .filter(([name]) => values?.[name] != null)
    .map(([name, { label, show }]) => [label, show(values[name])]);

/** The options of a list of features, where a blank leaves the choice to the service. */
export const featureChoices = (model) => [
  ["", "Most important"],
  ...model.features.map((feature) => feature.name),
];
