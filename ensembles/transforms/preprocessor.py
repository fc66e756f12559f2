"""The part of a pipeline that comes before the model: raw cells in, a float64 matrix out.

The schema reads each feature's cells as one value a row. The matrix has these values in the
features' order, except where a transform's outputs take a feature's place. The columns that
validation fits in each fold come last, and are made from all of those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from ensembles.arrays import Array, Bools, Floats, Ints
from ensembles.columns.encoding import ValuesWithTexts
from ensembles.columns.errors import TableError, quote
from ensembles.columns.schema import Schema
from ensembles.columns.table import Table
from ensembles.parts import Parts, damaged, require
from ensembles.transforms.base import AddedColumns, MatrixColumn, Transform, row_major
from ensembles.transforms.category_statistics import CategoryStatistics
from ensembles.transforms.date_parts import DateParts
from ensembles.transforms.derived_numbers import DerivedNumbers
from ensembles.transforms.ngrams import Corpus
from ensembles.transforms.text_scores import TextScores

_TRANSFORMS: tuple[type[Transform], ...] = (DateParts,)
KINDS = {transform.kind: transform for transform in _TRANSFORMS}
_ADDED: tuple[type[AddedColumns], ...] = (TextScores, CategoryStatistics, DerivedNumbers)
ADDED_KINDS = {transform.kind: transform for transform in _ADDED}


class _StoredTransform(BaseModel):
    kind: str
    header: dict[str, Any]


class _Stored(BaseModel):
    columns: Schema
    transforms: list[_StoredTransform]


@dataclass(frozen=True, eq=False)
class Preprocessor:
    schema: Schema
    transforms: tuple[Transform, ...] = ()
    added: tuple[AddedColumns, ...] = ()

    @classmethod
    def fit(cls, schema: Schema, values: Floats) -> Self:
        """The transforms that the features' types call for, fitted to values [row, feature]."""
        dates = [at for at, feature in enumerate(schema.features) if feature.type == "date"]
        return cls(schema, tuple(DateParts.fit(at, values[:, at]) for at in dates))

    def encode_rows(self, rows: Sequence[Any]) -> tuple[Floats, list[str]]:
        """The matrix and warnings for rows: dicts, or lists in the features' order."""
        values, warnings = self.schema.encode_rows(rows)
        return self.transform(values), warnings

    def encode_table(self, table: Table, allow_missing: bool = False) -> tuple[Floats, list[str]]:
        values, warnings = self.schema.encode_table(table, allow_missing)
        return self.transform(values), warnings

    def transform(self, values: Floats) -> Floats:
        """The matrix for the features' values [row, feature]."""
        if (exposure := self.schema.exposure_index) is not None:
            self._check_exposure(values[:, exposure])
        texts = {}
        if isinstance(values, ValuesWithTexts):
            texts = {self.text_columns[at]: Corpus.of(cells) for at, cells in values.texts.items()}
            values = np.asarray(values)
        X = self._transformed(values) if self.transforms else values
        if not self.added:
            return X
        X = row_major(X)
        return np.concatenate([X, *[one.apply(X, texts) for one in self.added]], axis=1)

    def refresh(self, X: Floats) -> Floats:
        """A matrix whose added columns follow a change to the others. Text scores stay."""
        if not self.added:
            return X
        pieces, start = [X[:, : self.n_base_columns]], self.n_base_columns
        for one in self.added:
            is_text = isinstance(one, TextScores)
            width = len(one.outputs(self._base_columns, self.schema))
            pieces.append(X[:, start : start + width] if is_text else one.apply(X, {}))
            start += width
        return np.hstack(pieces)

    def _transformed(self, values: Floats) -> Floats:
        pieces: list[Floats] = []
        for kept, transform in self._layout:
            pieces += [values[:, kept], *(transform.apply(values) if transform else ())]
        return np.column_stack(pieces)

    def _check_exposure(self, values: Floats) -> None:
        if len(bad := values[~(values >= 0)]):
            found = "none" if np.isnan(bad[0]) else f"{bad[0]:g}"
            raise TableError(
                f"The exposure {quote(self.schema.exposure)} needs a number of 0 or more in every "
                f"row, and a row has {found}; send it, or send 1 for the rate."
            )

    @property
    def exposure_column(self) -> int | None:
        """The exposure's place in the matrix."""
        exposure = self.schema.exposure_index
        return None if exposure is None else int(self.columns_of(exposure)[0])

    @cached_property
    def _layout(self) -> list[tuple[slice, Transform | None]]:
        """The matrix in stretches: some features as they are, and then a transform's outputs."""
        in_place = {one.replaces: one for one in self.transforms}
        layout: list[tuple[slice, Transform | None]] = []
        start = 0
        for feature, transform in sorted(in_place.items()):
            layout.append((slice(start, feature), transform))
            start = feature + 1
        return [*layout, (slice(start, None), None)]

    @cached_property
    def text_columns(self) -> dict[int, int]:
        """For each text feature, the column of its length, which stands for it in training."""
        places = {column.sources: at for at, column in enumerate(self._base_columns)}
        return {feature: places[feature,] for feature in self.schema.text_features}

    @cached_property
    def matrix_columns(self) -> list[MatrixColumn]:
        base = self._base_columns
        return base + [column for one in self.added for column in one.outputs(base, self.schema)]

    @property
    def n_base_columns(self) -> int:
        """Those that come before the added ones."""
        return len(self._base_columns)

    @cached_property
    def _base_columns(self) -> list[MatrixColumn]:
        features = self.schema.features
        plain = [
            MatrixColumn(
                f"{one.name}.length" if one.type == "text" else one.name,
                (at,),
                one.levels if one.type == "category" else None,
            )
            for at, one in enumerate(features)
        ]
        columns = []
        for kept, transform in self._layout:
            columns += plain[kept] + (transform.outputs(features) if transform else [])
        return columns

    @cached_property
    def matrix_names(self) -> list[str]:
        return [column.name for column in self.matrix_columns]

    @cached_property
    def matrix_levels(self) -> list[Sequence[str] | None]:
        return [column.levels for column in self.matrix_columns]

    @property
    def categorical(self) -> Bools:
        return np.array([levels is not None for levels in self.matrix_levels])

    def columns_of(self, feature: int) -> Ints:
        """The matrix columns that hold this feature: its value, its parts, or a text's scores.

        `refresh` makes all else from them.
        """
        columns = np.flatnonzero(self.column_groups == feature)
        if feature in self.text_columns:
            return np.roll(columns, -1)  # the length is the least telling, so it goes last
        return columns[columns < self.n_base_columns]

    @cached_property
    def _shared_sources(self) -> list[tuple[int, ...]]:
        return sorted({column.sources for column in self.matrix_columns if len(column.sources) > 1})

    @cached_property
    def column_groups(self) -> Ints:
        """A number for each matrix column, the same for those with the same sources.

        One feature's group has that feature's number. Groups of several features follow.
        """
        groups = [(at,) for at in range(len(self.schema.features))] + self._shared_sources
        numbers = {sources: number for number, sources in enumerate(groups)}
        return np.array([numbers[column.sources] for column in self.matrix_columns])

    def by_feature(self, by_group: Floats) -> Floats:
        """Credit [..., group] as [..., feature]. A group's features share its credit equally."""
        n_features = len(self.schema.features)
        credit = by_group[..., :n_features].copy()
        for group, sources in enumerate(self._shared_sources, n_features):
            credit[..., sources] += by_group[..., group, None] / len(sources)
        return credit

    def sum_by_feature(self, by_column: Floats) -> Floats:
        return self.by_feature(np.bincount(self.column_groups, by_column).astype(np.float64))

    def parts(self) -> Parts:
        stored = []
        arrays: dict[str, Array] = {}
        every: list[Transform | AddedColumns] = [*self.transforms, *self.added]
        for at, transform in enumerate(every):
            header, own, _ = transform.parts()
            stored.append({"kind": transform.kind, "header": header})
            arrays |= {f"{at}/{name}": array for name, array in own.items()}
        return Parts({"columns": self.schema.model_dump(mode="json"), "transforms": stored}, arrays)

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        """Rebuild a preprocessor from untrusted parts, or raise `ModelFileError`."""
        try:
            stored = _Stored.model_validate(parts.header)
        except ValidationError as error:
            raise damaged("its columns are malformed") from error
        arrays: dict[str, dict[str, Array]] = {}
        for path, array in parts.arrays.items():
            owner, _, name = path.partition("/")
            arrays.setdefault(owner, {})[name] = array
        features, transforms = stored.columns.features, []
        later = []
        for at, one in enumerate(stored.transforms):
            own = Parts(one.header, arrays.get(str(at), {}))
            if one.kind in ADDED_KINDS:
                later.append((ADDED_KINDS[one.kind], own))
                continue
            require(one.kind in KINDS, "it holds an unknown kind of transform")
            transforms.append(KINDS[one.kind].from_parts(own, features))
        replaced = [one.replaces for one in transforms]
        require(len(set(replaced)) == len(replaced), "two transforms replace one column")
        base = cls(stored.columns, tuple(transforms))
        added = (kind.from_parts(own, base.matrix_columns, base.schema) for kind, own in later)
        return cls(base.schema, base.transforms, tuple(added))
