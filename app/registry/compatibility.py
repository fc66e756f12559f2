"""Whether the callers of one model can be given another without noticing."""

from collections.abc import Iterator

from app.registry.records import Summary
from ensembles.columns.errors import listing, quote
from ensembles.columns.names import match_names
from ensembles.columns.schema import UNNAMED_TARGET, Schema
from ensembles.columns.types import Label


def breaking_changes(current: Summary, new: Summary) -> Iterator[str]:
    """Each way in which `new` would fail or mislead a caller of `current`, as a clause."""
    if new.target != current.target and UNNAMED_TARGET not in (new.target, current.target):
        yield f"it predicts {quote(new.target)}, not {quote(current.target)}"
    if new.task != current.task:
        yield f"its task is {new.task}, not {current.task}"
    elif _as_json(new.classes) != _as_json(current.classes):
        own, before = (_listed(model.classes or []) for model in (new, current))
        yield f"its classes are {own}, not {before}"
    elif new.positive_class != current.positive_class:
        yield (
            f"its positive class is {quote(new.positive_class)}, "
            f"not {quote(current.positive_class)}"
        )
    yield from _column_changes(current, new)


def _column_changes(current: Summary, new: Summary) -> Iterator[str]:
    sent, needed = ({one.name: one.type for one in model.features} for model in (current, new))
    sent_as = match_names(list(needed), sent)  # as a prediction matches them
    if added := [name for name in needed if name not in sent_as]:
        yield f"it also needs {listing(added, 10)}"
    elif len(needed) == len(sent) and [sent_as[name] for name in needed] != list(sent):
        yield "its columns are in another order, which would mix up rows that are sent as arrays"
    for name, kind in needed.items():
        # Any cell can be read as a category or as text, but not as a number or a date.
        before = sent[sent_as[name]] if name in sent_as else kind
        if before != kind and kind not in ("category", "text"):
            yield f"it reads {quote(name)} as a {kind}, not as a {before}"


def notation_changes(current: Schema, new: Schema) -> Iterator[str]:
    """Each column in which `new` would take the same cell for another value, as a clause."""
    sent = {one.name: one for one in current.features}
    sent_as = match_names([one.name for one in new.features], sent)
    for own in (one for one in new.features if one.name in sent_as):
        before, name = sent[sent_as[own.name]], quote(own.name)
        if own.unit and before.unit and own.unit != before.unit:
            yield f"it reads {name} in {quote(own.unit)}, not in {quote(before.unit)}"
        if own.date_order and before.date_order and own.date_order != before.date_order:
            yield f"it reads {name} as {own.date_order}, not as {before.date_order}"
        if own.type == before.type and (own.thousands == ",") != (before.thousands == ","):
            yield f"it reads {name} with another decimal mark"


def _listed(classes: list[Label]) -> str:
    """With their type, since 1 and "1" are quoted alike."""
    kinds = {str: "", bool: " (booleans)"}
    return listing(classes, 10) + (kinds.get(type(classes[0]), " (numbers)") if classes else "")


def _as_json(classes: list[Label] | None) -> list[tuple[bool, Label]]:
    """In Python `True == 1`, but a caller sees `true` and `1` as different labels."""
    return [(isinstance(label, bool), label) for label in classes or ()]
