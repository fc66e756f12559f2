"""SciPy's sparse matrices, made dense only a column or a block of rows at a time."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

import numpy as np

from ensembles.arrays import Floats
from ensembles.data import Matrix
from ensembles.errors import TrainingError
from ensembles.model.nodes import MAX_COLUMNS
from ensembles.trees.binning.binned_matrix import Bins, make_bins

_BLOCK_VALUES = 1_000_000


def dense_blocks(X: Any) -> Iterator[Floats]:
    """The rows of a CSR matrix."""
    n_rows = max(_BLOCK_VALUES // X.shape[1], 1)
    return (X[start : start + n_rows].toarray() for start in range(0, X.shape[0], n_rows))


class SparseMatrix(Matrix):
    """Trees train on the bins, of one byte a value. Only other learners ask for `values`."""

    def __init__(self, X: Any) -> None:
        if X.shape[1] > MAX_COLUMNS:
            raise TrainingError(
                f"X has {X.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}; keep fewer, "
                "for example with the vectorizer's max_features."
            )
        super().__init__(X, np.zeros(X.shape[1], np.bool_))
        self._csr = X

    @cached_property
    def values(self) -> Floats:
        return cast(Floats, self._csr.toarray())

    def _make_bins(self, n_threads: int) -> Bins:
        return make_bins(cast(Floats, _DenseView(self._csr)), self.categorical, n_threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseMatrix, (self._csr,)


class _DenseView:
    """The two kinds of indexing that binning uses: `X[start:end]` and `X[:, column]`."""

    def __init__(self, X: Any) -> None:
        self._csr, self._csc = X, X.tocsc()
        self._csc.sum_duplicates()
        self.shape, self.size, self.dtype = X.shape, X.shape[0] * X.shape[1], X.dtype

    def __getitem__(self, index: slice | tuple[slice, int]) -> Any:
        if isinstance(index, slice):
            return self._csr[index].toarray()
        column, stored = np.zeros(self.shape[0]), slice(*self._csc.indptr[index[1] : index[1] + 2])
        column[self._csc.indices[stored]] = self._csc.data[stored]
        return column
