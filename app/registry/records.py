"""What the catalog says about a model, and how models are named."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeAlias

import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from app.tables import ReadOptions, Roles, Schema
from ensembles.columns.types import Label, Task
from ensembles.methods import ALGORITHMS

Status: TypeAlias = Literal["queued", "training", "ready", "failed", "cancelled"]

UNFINISHED = ("queued", "training")
ID_PATTERN = "[0-9a-f]{32}"
DATASET_PATTERN = "[0-9a-f]{1,128}"
NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
ALIAS_PATTERN = "[A-Za-z][A-Za-z0-9._-]{0,99}"
MAX_TAGS = 50


def _check_name(name: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError(
            "use up to 100 letters (A to Z), digits, dots, dashes and underscores, "
            "starting with a letter or a digit"
        )
    if re.fullmatch(ID_PATTERN, name):
        raise ValueError("32 hexadecimal digits would be taken for an id, so choose another")
    return name


Name: TypeAlias = Annotated[
    str, AfterValidator(_check_name), Field(json_schema_extra={"pattern": f"^{NAME_PATTERN}$"})
]
Version: TypeAlias = Annotated[int, Field(ge=1, lt=10**9, strict=True)]
Threshold: TypeAlias = Annotated[float, Field(ge=0, le=1, strict=True)]
# PostgreSQL cannot store the character NUL.
Text: TypeAlias = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")]
TagKey: TypeAlias = Annotated[str, Field(max_length=100, pattern=r"^[^\x00=]+$")]
Tags: TypeAlias = Annotated[dict[TagKey, Text], Field(max_length=MAX_TAGS)]
Bounds: TypeAlias = Annotated[list[FiniteFloat], Field(min_length=2, max_length=2)]
Validation: TypeAlias = Literal["auto"] | Annotated[float, Field(ge=0, lt=1, strict=True)]


def _check_storable(params: dict[str, Any]) -> dict[str, Any]:
    try:
        orjson.dumps(params)
    except TypeError as error:  # such as a whole number beyond 64 bits
        raise ValueError(f"it cannot be stored ({error})") from None
    return params


class LogSettings(BaseModel):
    """Keep the rows that an alias scores, so that labels can join them later."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: Annotated[Text, Field(min_length=1, description="The column that identifies a row.")]
    days: float = Field(30, gt=0, le=36_500, strict=True, description="How long a row is kept.")


class AliasOptions(NamedTuple):
    """What an alias does with a call's rows, beside answering."""

    name: str
    alias: str
    shadow_id: str | None
    log: LogSettings | None


class Recipe(ReadOptions, Roles):
    """All that decides a model, beside its table."""

    algorithm: str = Field("gradient_boosting", json_schema_extra={"enum": [*ALGORITHMS, "auto"]})
    params: Annotated[dict[str, Any], AfterValidator(_check_storable)] = Field(
        {}, description="The algorithm's parameters."
    )
    validation: Validation = Field(
        "auto",
        description="`auto` gives an honest estimate and a model of every row. A fraction holds "
        "that share out. `0` trains exactly as `params` say on every row.",
    )


class Feature(BaseModel):
    name: str
    type: str


class Summary(BaseModel):
    """What a model is. It is stored in the catalog and in the model's file."""

    algorithm: str
    task: Task
    params: dict[str, Any] = Field(description="Every value used, so the run can be repeated.")
    target: str
    classes: list[Label] | None
    positive_class: Label | None = Field(
        None, description="Of two classes, the one that thresholds, costs and rates refer to."
    )
    n_rows: int
    features: list[Feature]
    metrics: dict[str, Any] | None = Field(
        None, description="`source` is out_of_bag, cross_validation, holdout or training."
    )
    metric_intervals: dict[str, Bounds | None] | None = Field(
        None, description="[low, high] at 95% for each metric. Null for those of training rows."
    )
    leaderboard: list[dict[str, Any]] | None = Field(None, description="What `auto` tried.")
    warnings: list[str]
    train_seconds: float | None = None

    @model_validator(mode="after")
    def _second_class_by_default(self) -> Self:
        """Models that were stored without a positive class have always meant their second."""
        if self.positive_class is None and self.classes and len(self.classes) == 2:
            self.positive_class = self.classes[1]
        return self


def column_summary(schema: Schema) -> dict[str, Any]:
    """The fields of a `Summary` that a model's columns decide."""
    return {
        "task": schema.task,
        "target": schema.target,
        "classes": schema.classes,
        "positive_class": schema.positive_class,
        "features": [{"name": one.name, "type": one.type} for one in schema.features],
    }


class Identity(BaseModel):
    id: str
    name: str
    version: int
    aliases: list[str]
    tags: dict[str, str]
    status: Status
    progress: float
    error: str | None
    error_status: int | None = Field(default=None, exclude=True)
    dataset: str | None
    created_at: datetime


class ModelRecord(Summary, Recipe, Identity):
    """A model, trained or still training, with every field that it was trained with."""

    validation: Validation | None = None  # type: ignore[assignment]
    from_: str | None = Field(None, alias="from", description="The id of its recipe's source.")
    recipe: dict[str, Any] | None = Field(default=None, exclude=True)
