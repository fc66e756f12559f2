"""The response schemas of evaluation and diagnostics."""

from pydantic import BaseModel, Field

from ensembles.columns.types import Label
from ensembles.evaluation.validation import Source

DAMAGED = "The diagnostics in the model's file are damaged; train or export the model again."


class Rates(BaseModel):
    precision: float
    recall: float
    f1: float


class ClassRates(Rates):
    label: Label
    support: float = Field(description="The rows of this class, or their weight.")


class ThresholdMetrics(Rates):
    """What comes of choosing the positive class from this probability up."""

    threshold: float
    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float
    accuracy: float
    cost: float | None = Field(None, description="Of all mistakes, where `costs` were given.")


class BestThreshold(ThresholdMetrics):
    criterion: str = Field(description="`cost` where `costs` were given, else `f1`.")


class Roc(BaseModel):
    label: Label
    auc: float
    false_positive_rate: list[float]
    true_positive_rate: list[float]


class PrecisionRecall(BaseModel):
    label: Label
    average_precision: float
    recall: list[float]
    precision: list[float]


class CalibrationBin(BaseModel):
    predicted: float = Field(description="The mean value or probability of the bin's rows.")
    observed: float
    weight: float


class Report(BaseModel):
    """Regression has only metrics and calibration, and only two classes have thresholds."""

    n_rows: int
    metrics: dict[str, float | None]
    calibration: list[CalibrationBin]
    classes: list[Label] | None = None
    positive_class: Label | None = Field(
        None, description="Of two classes: what curves, thresholds and costs are about."
    )
    confusion: list[list[float]] | None = Field(None, description="[true class][predicted class]")
    per_class: list[ClassRates] | None = None
    roc: list[Roc] | None = Field(None, description="Each class against the rest.")
    precision_recall: list[PrecisionRecall] | None = None
    thresholds: list[ThresholdMetrics] | None = None
    frontier: list[ThresholdMetrics] | None = Field(
        None, description="The thresholds that are the cheapest for some costs, highest first."
    )
    best_threshold: BestThreshold | None = None


class TrainingReport(Report):
    source: Source
    threshold: float | None = Field(None, description="What decided `accuracy` and `confusion`.")


class Histogram(BaseModel):
    edges: list[float]
    shares: list[float]


class Margins(BaseModel):
    """A row's margin is its true class's share of the vote less the largest other share."""

    source: Source
    mean: float
    min: float
    share_negative: float
    histogram: Histogram
    values: list[float | None] | None = Field(description="By training row, for up to 10,000 rows.")


class Bounds(BaseModel):
    train_error: float
    error_bound: float
    exponential_bound: float | None


class Forest(BaseModel):
    strength: float = Field(description="The mean out-of-bag margin.")
    correlation: float | None = Field(description="The mean between two trees.")
    bound: float | None = Field(description="Breiman's, on the error of endless trees.")


class Committee(BaseModel):
    """An error is the share of wrong rows, or the RMSE."""

    source: Source
    n_members: int
    error: float | None
    mean_member_error: float | None
    independent_error: float | None = Field(description="If the members erred independently.")


class Code(BaseModel):
    matrix: list[list[int]] = Field(description="[class][column]; -1 where a class is ignored.")
    min_distance: int
    corrects: int


class DiagnosticParts(BaseModel):
    """A part that does not apply to the model is null."""

    margins: Margins | None
    bounds: Bounds | None = Field(description="AdaBoost's, on the training error of two classes.")
    forest: Forest | None
    committee: Committee | None
    code: Code | None
    evaluation: TrainingReport | None = Field(
        description="On the rows that gave the model's `metrics`. Null unless a service trained it."
    )


class StoredDiagnostics(DiagnosticParts):
    """As the model's file has them, by column of the matrix."""

    importances: list[float] | None
    permutation_importances: list[float | None] | None
