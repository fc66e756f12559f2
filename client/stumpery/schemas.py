"""The types of the API's requests and answers. At run time they are plain dicts."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

Label: TypeAlias = bool | int | float | str
Status: TypeAlias = Literal["queued", "training", "ready", "failed", "cancelled"]
Task: TypeAlias = Literal["classification", "regression"]


class ReadOptions(TypedDict, total=False):
    columns: Sequence[str]
    separator: str
    encoding: str
    header_row: int
    skip_rows: int
    skip_footer: int
    totals: Literal["drop", "keep"]
    orient: Literal["columns", "index"]
    decimal: Literal[".", ","]
    date_order: Literal["day_first", "month_first", "year_first"]
    sheet: str


class UploadOptions(ReadOptions, total=False):
    temporary: bool


class TrainOptions(ReadOptions, total=False):
    name: str
    algorithm: str
    params: Mapping[str, Any]
    task: Task
    positive_class: Label
    ignore: Sequence[str]
    column_types: Mapping[str, Literal["number", "category", "date", "text"]]
    weight: str | None
    exposure: str | None
    monotone: Mapping[str, Literal[1, -1]]
    group: str | None
    time: str | None
    validation: Literal["auto"] | float
    tags: Mapping[str, str]


class ImportOptions(TypedDict, total=False):
    version: int
    target: str
    classes: Sequence[Label]
    positive_class: Label
    columns: Sequence[str]
    levels: Mapping[str, Sequence[Label]]
    rounds: int
    dataset: "str | Dataset"


class LogSettings(TypedDict):
    id: str
    days: NotRequired[float]


class PromoteOptions(TypedDict, total=False):
    shadow: int | None
    log: LogSettings | None
    note: str | None
    force: bool


class PredictOptions(ReadOptions, total=False):
    allow_missing: bool
    rounds: int
    threshold: float
    coverage: float


class ExplainOptions(PredictOptions, total=False):
    top: int


class EvaluateOptions(PredictOptions, total=False):
    costs: Mapping[Literal["false_positive", "false_negative"], float]
    weight: str
    importance: bool
    include_seen: bool


class CompareOptions(ReadOptions, total=False):
    weight: str
    allow_missing: bool


class TimeRange(TypedDict, total=False):
    since: date | str | None
    until: date | str | None


class MonitorOptions(TimeRange, total=False):
    interval: Literal["minute", "hour", "day"]
    feature: str


class CellError(TypedDict):
    row: int | None
    column: str | None
    message: str


class Feature(TypedDict):
    name: str
    type: str


class TrainingPreview(TypedDict):
    task: str
    target: str
    classes: list[Label] | None
    positive_class: Label | None
    features: list[Feature]
    n_rows: int
    warnings: list[str]
    recipe: dict[str, Any]


class Dataset(TypedDict):
    id: str
    n_rows: int
    n_models: int
    created_at: str
    expires_at: str | None
    read_as: dict[str, Any]
    columns: list[dict[str, Any]]
    preview: list[dict[str, Any]]
    warnings: list[str]


class Model(TypedDict):
    id: str
    name: str
    version: int
    aliases: list[str]
    tags: dict[str, str]
    status: Status
    progress: float
    error: str | None
    algorithm: str
    task: Task
    params: dict[str, Any]
    target: str
    classes: list[Label] | None
    positive_class: Label | None
    n_rows: int
    dataset: str | None
    ignore: list[str]
    column_types: dict[str, str]
    weight: str | None
    exposure: str | None
    monotone: dict[str, int]
    group: str | None
    time: str | None
    validation: Literal["auto"] | float | None
    features: list[Feature]
    metrics: dict[str, Any] | None
    metric_intervals: dict[str, list[float] | None] | None
    leaderboard: list[dict[str, Any]] | None
    warnings: list[str]
    created_at: str
    train_seconds: float | None


class Alias(TypedDict):
    name: str
    alias: str
    version: int
    model_id: str
    threshold: float | None
    shadow: int | None
    shadow_id: str | None
    log: LogSettings | None


class HistoryEntry(TypedDict):
    action: Literal["promote", "rollback", "delete"]
    version: int | None
    model_id: str | None
    threshold: float | None
    shadow: int | None
    shadow_id: str | None
    log: LogSettings | None
    at: str
    by: str | None
    note: str | None


class Predictions(TypedDict):
    model_id: str
    predictions: list[Label]
    classes: list[Label] | None
    probabilities: list[list[float]] | None
    intervals: NotRequired[list[list[float]]]
    sets: NotRequired[list[list[Label]]]
    threshold: NotRequired[float]
    positive_class: NotRequired[Label]
    warnings: list[str]


class Reason(TypedDict):
    feature: str
    value: Label | None
    contribution: float


class Explanations(Predictions):
    features: list[str]
    base_values: list[float]
    contributions: list[list[list[float]]]
    scores: list[list[float]]
    scale: str
    exact: bool
    reasons: NotRequired[list[list[Reason]]]


class Round(TypedDict):
    round: int
    error: float | None
    alpha: float | None
    train_error: float | None
    validation_error: float | None
    error_bound: float | None
    split: dict[str, Any] | None
    rule: str | None
    tree: NotRequired[dict[str, Any] | None]
    weights: NotRequired[list[float] | None]
    next_weights: NotRequired[list[float] | None]


class FeatureDrift(Feature):
    importance: float | None
    drifted: bool
    distance: float
    missing_rate: float
    unseen_rate: float
    out_of_range_rate: float
    training_missing_rate: float | None


class MonitorReport(TypedDict):
    model_id: str
    since: str
    until: str
    n_rows: int
    drifted: bool
    has_reference: bool
    features: list[FeatureDrift]
    prediction: dict[str, Any]
    estimated: dict[str, float] | None
    realised: dict[str, Any] | None
    shadow: dict[str, Any] | None
    log: dict[str, int] | None
    interval: str
    periods: list[dict[str, Any]]
    warnings: list[str]


class Labelled(TypedDict):
    n_rows: int
    n_matched: int
    n_unmatched: int
    warnings: list[str]


class Comparison(TypedDict):
    models: list[dict[str, Any]]
    n_rows: int
    metric: str | None
    difference: float | None
    interval: list[float] | None
    differences: dict[str, dict[str, Any]]
    winner: str | None
    warnings: list[str]
