"""The names that a model's file lacks, and that the person who imports it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ensembles.columns.errors import count_of, quote
from ensembles.columns.feature import Feature
from ensembles.columns.names import column_names, match_names
from ensembles.columns.positive_class import choose_positive_class
from ensembles.columns.schema import UNNAMED_TARGET, Schema
from ensembles.columns.types import Label
from ensembles.errors import ParameterError
from ensembles.model.pipeline import Pipeline


@dataclass(frozen=True)
class Naming:
    columns: Sequence[str] | None = None
    levels: Mapping[str, Sequence[Label]] = field(default_factory=dict)  # in the order of the codes
    target: str | None = None
    classes: Sequence[Label] | None = None
    positive_class: Label | None = None

    def column_names(self, own: Sequence[str]) -> list[str]:
        """The given names in place of the file's, which they must not put in another order."""
        names = own if self.columns is None else self.columns
        if len(names) != len(own):
            raise ParameterError(
                f"`columns` has {count_of(len(names), 'name')} and the model takes {len(own):,}; "
                "name each column that it was trained on, in that order."
            )
        if len(set(names)) < len(names):
            raise ParameterError("Two columns have the same name; give distinct ones in `columns`.")
        names = column_names(names)
        found = match_names(own, names)
        for place, (old, new) in enumerate(zip(own, names, strict=True), 1):
            if found.get(old, new) != new:
                raise ParameterError(
                    f"The model has {quote(old)} as column {place}, and `columns` has it "
                    "elsewhere; keep the model's order, or leave `columns` out."
                )
        return names

    def schema(
        self,
        features: list[Feature],
        classes: Sequence[Label] | None,
        target: str = UNNAMED_TARGET,
        **others: Any,
    ) -> Schema:
        """The arguments are the model's own, which the given names replace."""
        if self.classes is not None:
            if classes is None:
                raise ParameterError("The model predicts a number; leave `classes` out.")
            if not len(set(map(str, self.classes))) == len(set(self.classes)) == len(classes):
                raise ParameterError(
                    f"The model has {len(classes):,} classes; give as many different labels in "
                    "`classes`, in the order of its probabilities."
                )
            if len(self.classes) != len(classes):
                raise ParameterError("`classes` repeats a label; give each once.")
        labels = list(self.classes or classes or ()) or None
        # With no rows to count, the second class is the positive one, as in the other libraries.
        positive = choose_positive_class(labels, np.empty(0), None, self.positive_class)
        if self.target in [feature.name for feature in features]:
            raise ParameterError(
                f"The model takes {quote(self.target)} as a column; give another `target`."
            )
        return Schema(
            target_feature=Feature(
                name=self.target or target, type="category" if labels else "number"
            ),
            classes=labels,
            features=features,
            positive_class=positive,
            **others,
        )

    def rename(self, pipeline: Pipeline) -> Pipeline:
        """A pipeline from the library, which may have been fitted on arrays, with these names."""
        own, naming = pipeline.schema, self
        names = self.column_names([feature.name for feature in own.features])
        if self.positive_class is None and own.positive_index is not None:
            labels = self.classes if self.classes and len(self.classes) == 2 else own.classes
            naming = replace(self, positive_class=(labels or [])[own.positive_index])
        schema = naming.schema(
            [feature.changed(name=name) for feature, name in zip(own.features, names, strict=True)],
            own.classes,
            own.target,
            exposure=None if own.exposure_index is None else names[own.exposure_index],
        )
        if self.target is None:
            schema = Schema(**dict(schema) | {"target_feature": own.target_feature})
        return replace(pipeline, preprocessor=replace(pipeline.preprocessor, schema=schema))
