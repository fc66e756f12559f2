"""A model with all that it needs to score raw rows, in the service or without it.

raw cells -> columns -> fitted transforms -> trees or other members -> link -> calibration
             '------ Preprocessor -------'   '---------- Model -----------'    Calibration
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from ensembles.arrays import Floats, Ints
from ensembles.columns.schema import Schema
from ensembles.errors import ModelFileError
from ensembles.model import file
from ensembles.model.base import Model
from ensembles.model.calibration import ProbabilityMap
from ensembles.model.describe import Names
from ensembles.parts import Parts, damaged, require
from ensembles.transforms.preprocessor import Preprocessor


class Calibration(NamedTuple):
    """What held-out rows taught about the model's answers."""

    probability_map: ProbabilityMap | None = None

    def apply(self, outputs: Floats) -> Floats:
        return outputs if self.probability_map is None else self.probability_map.apply(outputs)

    def parts(self) -> Parts:
        return Parts({}, self.probability_map.arrays() if self.probability_map else {})

    @classmethod
    def from_parts(cls, parts: Parts, n_classes: int) -> Self:
        return cls(ProbabilityMap.from_arrays(parts.arrays, n_classes) if parts.arrays else None)


class Provenance(NamedTuple):
    """How a service trained the model. A model from anywhere else has none."""

    dataset: str  # the digest of the training table
    recipe: dict[str, Any]

    def parts(self) -> Parts:
        return Parts(self._asdict(), {})

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        dataset, recipe = parts.header.get("dataset"), parts.header.get("recipe")
        if not isinstance(dataset, str) or not isinstance(recipe, dict):
            raise damaged("its provenance is malformed")
        return cls(dataset, recipe)


def choose_classes(probabilities: Floats, schema: Schema, threshold: float | None) -> Ints:
    """Each row's class, as a place in the schema's classes."""
    positive = schema.positive_index
    if threshold is None or positive is None:
        likeliest: Ints = probabilities.argmax(axis=1)
        return likeliest
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)


class _Decision(BaseModel):
    threshold: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None


@dataclass(frozen=True, eq=False)
class Pipeline:
    """With a `threshold`, a row gets the positive class if its probability is at least that.

    `metadata` is JSON that scoring does not need, such as a name and metrics.
    """

    preprocessor: Preprocessor
    model: Model
    calibration: Calibration = Calibration()  # noqa: RUF009 (immutable)
    threshold: float | None = None
    provenance: Provenance | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def schema(self) -> Schema:
        return self.preprocessor.schema

    @property
    def names(self) -> Names:
        preprocessor = self.preprocessor
        return Names(preprocessor.matrix_names, preprocessor.matrix_levels, self.schema.classes)

    def predict(self, X: Floats, rounds: int | None = None, n_threads: int = 1) -> Floats:
        """Calibrated probabilities, or the regression value, for the preprocessor's matrix."""
        return self.calibration.apply(self.model.predict(X, rounds, n_threads))

    def staged(self, X: Floats) -> Iterator[Floats]:
        """`predict` after each round."""
        return map(self.calibration.apply, self.model.staged(X))

    def pack(self) -> file.Sealed:
        sections = {
            "preprocessor": self.preprocessor.parts(),
            "calibration": self.calibration.parts(),
            "decision": Parts({"threshold": self.threshold}, {}),
        }
        if self.provenance:
            sections["provenance"] = self.provenance.parts()
        return file.pack(self.model, self.metadata, sections)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """A pipeline from an untrusted file, or a `ModelFileError`."""
        model, metadata, sections = file.unpack(content)
        if "preprocessor" not in sections:
            raise ModelFileError(
                "The model file does not describe its columns; write it with ensembles.save, or "
                "export it from a service."
            )
        preprocessor, absent = Preprocessor.from_parts(sections["preprocessor"]), Parts({}, {})
        try:
            threshold = _Decision.model_validate(sections.get("decision", absent).header).threshold
        except ValidationError as error:
            raise damaged("its threshold is malformed") from error
        shape = len(preprocessor.matrix_names), len(preprocessor.schema.classes or ())
        require(shape == (model.n_features, model.n_classes), "its columns do not fit its model")
        require(threshold is None or model.n_classes == 2, "its threshold needs two classes")
        provenance = sections.get("provenance")
        return cls(
            preprocessor,
            model,
            Calibration.from_parts(sections.get("calibration", absent), model.n_classes),
            threshold,
            provenance and Provenance.from_parts(provenance),
            metadata,
        )
