"""Checks on the parts of a model file, which compiled kernels will read without bounds."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from ensembles.arrays import Array
from ensembles.errors import ModelFileError
from ensembles.model.base import Model, Parts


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


def take_names(parts: Parts, count: int) -> tuple[str, ...]:
    names = parts.header.get("names")
    if not isinstance(names, list) or [type(name) for name in names] != [str] * count:
        raise damaged("the members' names are wrong")
    return tuple(names)


def require_members(members: Sequence[Model], n_features: int, n_classes: int) -> None:
    shapes = {(member.n_features, member.n_classes) for member in members}
    require(shapes == {(n_features, n_classes)}, "the members do not fit the model")
