"""Checks on the members of a model that comes from a file."""

from collections.abc import Sequence

from ensembles.model.base import Model
from ensembles.parts import Parts, damaged, require


def take_names(parts: Parts, count: int) -> tuple[str, ...]:
    names = parts.header.get("names")
    if not isinstance(names, list) or [type(name) for name in names] != [str] * count:
        raise damaged("the members' names are wrong")
    return tuple(names)


def require_members(members: Sequence[Model], n_features: int, n_classes: int) -> None:
    shapes = {(member.n_features, member.n_classes) for member in members}
    require(shapes == {(n_features, n_classes)}, "the members do not fit the model")
