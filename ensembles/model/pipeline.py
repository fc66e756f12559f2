"""A model with all that it needs to score raw rows, in the service or without it.

raw cells -> columns -> fitted transforms -> trees or other members -> link -> calibration
             '------ Preprocessor -------'   '---------- Model -----------'    Calibration
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from ensembles.arrays import Array, Floats, Ints
from ensembles.columns.schema import Schema
from ensembles.drift.reference import Reference
from ensembles.errors import ModelFileError, ParameterError
from ensembles.model import file
from ensembles.model.base import Model
from ensembles.model.calibration import ProbabilityMap
from ensembles.model.conformal import Conformal, conformal_from_parts
from ensembles.model.describe import Names
from ensembles.parts import Parts, damaged, require
from ensembles.transforms.preprocessor import Preprocessor


class Calibration(NamedTuple):
    """The corrections and error bounds that were fitted to held-out rows."""

    probability_map: ProbabilityMap | None = None
    conformal: Conformal | None = None  # intervals or sets, around the calibrated answers

    def apply(self, outputs: Floats) -> Floats:
        return outputs if self.probability_map is None else self.probability_map.apply(outputs)

    def sections(self) -> dict[str, Parts]:
        arrays = self.probability_map.arrays() if self.probability_map else {}
        conformal = {"conformal": self.conformal.parts()} if self.conformal else {}
        return {"calibration": Parts({}, arrays), **conformal}

    @classmethod
    def from_sections(cls, sections: Mapping[str, Parts], model: Model) -> Self:
        arrays = sections["calibration"].arrays if "calibration" in sections else None
        return cls(
            ProbabilityMap.from_arrays(arrays, model.n_classes) if arrays else None,
            conformal_from_parts(sections["conformal"], model) if "conformal" in sections else None,
        )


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


def choose_classes(probabilities: Floats, positive: int | None, threshold: float | None) -> Ints:
    """Each row's class as an index. `threshold` is for the class at the index `positive`."""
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
    reference: Reference | None = None  # the training distribution, which drift is measured from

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

    def check_coverage(self, coverage: float, rounds: int | None = None) -> Conformal:
        """What gives intervals or sets at this coverage, or else a `ParameterError`."""
        if not 0 < coverage < 1:
            raise ParameterError("`coverage` is a share between 0 and 1, such as 0.9.")
        if (conformal := self.calibration.conformal) is None:
            raise ParameterError(
                "`coverage` needs the model's errors on rows that it has not seen, and it has "
                "none; train it again with `validation` auto or a share, or import it with a "
                "labelled `dataset`, or in the library call conformalize with such rows."
            )
        if rounds not in (None, self.model.n_rounds):
            raise ParameterError("`coverage` holds for the whole model only; leave out `rounds`.")
        conformal.check(coverage)
        return conformal

    def intervals_or_sets(
        self, X: Floats, outputs: Floats, coverage: float, threshold: float | None = None
    ) -> Array:
        """Around `predict`'s outputs: intervals [row, 2], or sets as a mask [row, class].

        A set also holds the class that `threshold` chooses.
        """
        covering = self.check_coverage(coverage).predict(X, outputs, coverage)
        if threshold is not None:
            chosen = choose_classes(outputs, self.schema.positive_index, threshold)
            covering[np.arange(len(X)), chosen] = True
        return covering

    def pack(self) -> file.PackedFile:
        sections = {
            "preprocessor": self.preprocessor.parts(),
            **self.calibration.sections(),
            "decision": Parts({"threshold": self.threshold}, {}),
        }
        if self.provenance:
            sections["provenance"] = self.provenance.parts()
        if self.reference:
            sections["reference"] = self.reference.parts()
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
        reference = Reference.from_parts(sections["reference"]) if "reference" in sections else None
        require(not reference or reference.fits(preprocessor.schema), "its reference does not fit")
        return cls(
            preprocessor,
            model,
            Calibration.from_sections(sections, model),
            threshold,
            provenance and Provenance.from_parts(provenance),
            metadata,
            reference,
        )
