"""A stage of a pipeline as its file holds it, and the checks on such untrusted parts.

Kernels read these arrays without bounds checks, so whatever is loaded is checked first.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ensembles.arrays import Array
from ensembles.errors import ModelFileError


class Parts(NamedTuple):
    """JSON values, plain arrays, and a model's inner models."""

    header: dict[str, Any]
    arrays: dict[str, Array]
    members: tuple[Any, ...] = ()


def damaged(fault: str) -> ModelFileError:
    return ModelFileError(f"The model file is damaged ({fault}); export or train the model again.")


def require(condition: object, fault: str) -> None:
    if not condition:
        raise damaged(fault)


def take(
    parts: Parts, name: str, dtype: DTypeLike, *shape: int | None, finite: bool = True
) -> Array:
    """The array of this name, type and shape, in which None stands for any length."""
    require(name in parts.arrays, f"{name} is absent")
    array = parts.arrays[name]
    require(array.dtype == dtype and array.ndim == len(shape), f"{name} has the wrong type")
    lengths = zip(shape, array.shape, strict=True)
    require(all(wanted in (None, found) for wanted, found in lengths), f"{name} has the wrong size")
    if finite and array.dtype.kind == "f":
        require(np.isfinite(array).all(), f"{name} is not finite")
    return array


def store_arrays(tensors: dict[str, Array], owner: str, arrays: Mapping[str, Array]) -> list[str]:
    """Add arrays to a file's tensors as `owner/name`, and return their names."""
    tensors.update({f"{owner}/{name}": array for name, array in arrays.items()})
    return list(arrays)


def pop_arrays(tensors: dict[str, Array], owner: str, names: list[str]) -> dict[str, Array]:
    try:
        return {name: tensors.pop(f"{owner}/{name}") for name in names}
    except KeyError as error:
        raise damaged("an array is absent") from error
