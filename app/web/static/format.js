// Numbers and the API's names, as people read them.

export const ALGORITHMS = {
  gradient_boosting: "Gradient boosting",
  auto: "Auto: try them all",
  random_forest: "Random forest",
  adaboost: "AdaBoost",
  bagging: "Bagging",
  output_codes: "Output codes",
  voting: "Voting",
  stacking: "Stacking",
};

const LEARNERS = {
  imported: "Imported",
  tree: "Tree",
  linear: "Linear",
  mlp: "Neural network",
  naive_bayes: "Naive Bayes",
};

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

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** For an axis, where 2,500,000 has room only as 2.5M. */
export const compact = (value) =>
  Math.abs(value) >= 1e4 && Math.abs(value) < 1e15 ? short.format(value) : number(value);
export const compactPercent = (share) => `${number(100 * share)}%`;

export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);
/** As `percent`, for a share that must not look like none. */
export const share = (value) => (value > 0 && value < 0.0005 ? "<0.1%" : percent(value));
export const signed = (value, show = number) => (value > 0 ? "+" : "") + show(value);
export const range = (ends, show = number) => ends && `${show(ends[0])} to ${show(ends[1])}`;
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
  pinball: { label: "Pinball loss", show: number, best: Math.min },
  coverage: { label: "Rows at or below", show: percent },
  deviance: { label: "Deviance", show: number, best: Math.min },
  r2: { label: "R²", show: fixed, best: Math.max },
};

/** [label, text, interval] for each metric that is present. */
export const metrics = (values, intervals) =>
  Object.entries(METRICS)
    .filter(([name]) => values?.[name] != null)
    .map(([name, { label, show }]) => [label, show(values[name]), range(intervals?.[name], show)]);

/** [name, metric] for each metric that any of these models or trials has. */
export const metricsOf = (holders) =>
  Object.entries(METRICS).filter(([name]) => holders.some((one) => one.metrics?.[name] != null));

export const modelRef = (model) => `${model.name}@${model.version}`;
/** Other libraries' files do not name the target, and its column is then called "target". */
export const target = (model) => (model.target === "(unnamed)" ? "target" : model.target);
export const facts = (...parts) => parts.filter(Boolean).join(" · ");

export const task = ({ classes }) =>
  classes ? `Classification, ${number(classes.length)} classes` : "Regression";

/** [positive, negative] for a model of two classes. */
export function binaryClasses({ classes, positive_class: named }) {
  if (classes?.length !== 2) return null;
  return named === classes[0] ? classes : classes.toReversed();
}

/** The options of a list of features, where a blank leaves the choice to the service. */
export const featureChoices = (model) => [
  ["", "Most important"],
  ...model.features.map((feature) => feature.name),
];

const EXTENSIONS =
  /(\.(csv|tsv|txt|(nd)?jsonl?|xls[xbm]?|ods|parquet|pq|arrow|feather|ipc|ubj|model|gz|bz2|xz|zst|zip))+$/i;

/** A model's name for a file. Names are ASCII, so a checksum stands for other letters. */
export function modelName(filename) {
  const stem = filename.normalize("NFC").replace(EXTENSIONS, "");
  const unaccented = stem.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("ß", "ss");
  const name = unaccented.match(/[A-Za-z0-9]+(?:[._][A-Za-z0-9]+)*/g)?.join("-") ?? "model";
  if (/^[ -~]{0,90}$/.test(stem)) return name;
  const checksum = [...stem].reduce((sum, one) => (sum * 65_599 + one.codePointAt(0)) % 36 ** 5, 0);
  return `${name.slice(0, 90)}-${checksum.toString(36)}`;
}
