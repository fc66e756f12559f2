"""A request for a plot: the model, and the caller's options."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from app.api.analysis import Diagnostics, diagnostics
from app.api.reports import TrainingReport
from app.errors import ConflictError, InputError, NotFoundError
from app.services import Services
from app.serving.loaded_model import LoadedModel
from ensembles.columns.errors import listing
from ensembles.columns.names import find_column

NOT_VALIDATED = (
    "This plot needs the model's validation rows, and the model was fitted outside the "
    "service; POST /models/{ref}/evaluate gives its figures for rows that you send."
)


class PlotOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal["svg", "png"] | None = Field(None, description="Else by `Accept`, else SVG.")
    round: int | None = Field(
        None, description="`boundary` (by default the last) and `tree` (by default the first)."
    )
    x: str | None = Field(None, description="`boundary`: the column across.")
    y: str | None = Field(None, description="`boundary`: the column up.")
    feature: str | None = Field(None, description="`dependence`: by default the most important.")
    label: str | None = Field(
        None, description="`roc`, `dependence`, and `tree` where each class has its own: the class."
    )
    depth: int = Field(4, ge=1, le=6, description="`tree`: the levels of splits to draw.")


@dataclass(frozen=True)
class PlotRequest:
    loaded: LoadedModel
    options: PlotOptions
    services: Services

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return diagnostics(self.loaded)

    @property
    def evaluation(self) -> TrainingReport:
        if self.diagnostics.evaluation is None:
            raise ConflictError(NOT_VALIDATED)
        return self.diagnostics.evaluation

    @property
    def importances(self) -> dict[str, float]:
        """Largest first. Those by permutation, which overrate no feature, where there are any."""
        return self.diagnostics.permutation_importances or self.diagnostics.importances or {}

    @property
    def ranked_features(self) -> list[str]:
        return list(self.importances) or [one.name for one in self.loaded.schema.features]

    def column(self, name: str, option: str) -> int:
        """The matrix column of a feature (a date's first), or of a part such as `day.weekday`."""
        preprocessor, features = self.loaded.preprocessor, self.loaded.schema.features
        columns = {name: column for column, name in enumerate(preprocessor.matrix_names)}
        columns |= {
            one.name: int(preprocessor.columns_of(at)[0]) for at, one in enumerate(features)
        }
        return columns[find_column(name, list(columns), option)]

    def round(self, default: int) -> int:
        n, last = self.options.round, self.loaded.model.n_rounds
        if n is not None and not 1 <= n <= last:
            raise NotFoundError(f"There is no round {n}; ask for 1 to {last}.")
        return n or default

    def class_index(self) -> int | None:
        """The class that `label` names, if it was given."""
        label, classes = self.options.label, self.loaded.schema.classes or []
        spellings = [str(one).lower() if isinstance(one, bool) else str(one) for one in classes]
        if label is not None and label not in spellings:
            remedy = f"use one of {listing(classes, 10)}" if classes else "leave it out"
            raise InputError(f"label names no class of this model; {remedy}.")
        return None if label is None else spellings.index(label)
