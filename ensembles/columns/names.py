"""Column names: checking them, and finding the ones that a caller or a model asks for."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ensembles.columns.cells.text import clean, fold_case
from ensembles.columns.errors import TableError, listing, quote

_LONGEST_COMPARED = 100
_MOST_COMPARED = 200


def unnamed(position: int) -> str:
    return f"column_{position + 1}"


def column_names(header: Iterable[str]) -> list[str]:
    """The cleaned names. A column without one is named after its place."""
    names = [clean(name) or unnamed(position) for position, name in enumerate(header)]
    if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
        raise TableError(
            f"Duplicate column name {listing(repeated)}; give every column its own name in "
            "`columns`, or set `header_row` if these are not the names."
        )
    return names


def frame_name(name: str) -> str:
    """The name for polars, which takes `*` and `^...$` for patterns. `clean` undoes this."""
    return name + "\u2060" if name == "*" or name.endswith("$") else name


def match_names(wanted: Sequence[str], present: Iterable[str]) -> dict[str, str]:
    """For each wanted name the exact match, else the only other one that ignores case.

    Last, a space may stand for an underscore, since LightGBM's files have them that way.
    """
    present = set(present)
    found = {name: name for name in wanted if name in present}
    for key in (fold_case, _fold_spaces):
        if len(found) < len(wanted):
            spare = defaultdict(list)
            for name in present.difference(found.values()):
                spare[key(name)].append(name)
            for name in wanted:
                if name not in found and len(spare[key(name)]) == 1:
                    found[name] = spare[key(name)].pop()
    return found


def _fold_spaces(name: str) -> str:
    return fold_case(name.replace("_", " "))


def find_column(name: str, present: Sequence[str], field: str) -> str:
    """The column that the request's `field` names."""
    if name in present:
        return name
    if found := match_names([name], present):
        return found[name]
    raise TableError(
        f"`{field}` names {with_nearest(name, present)}, which is not a column; use one of "
        f"{listing(present, 10)}, or set `header_row` or `columns` if those are not the names."
    )


def find_columns(names: Sequence[str], present: Sequence[str], field: str) -> list[str]:
    found = match_names(names, present)
    return [found.get(name) or find_column(name, present, field) for name in names]


def with_nearest(name: str, present: Sequence[str]) -> str:
    """The name for a message, with the most similar one that was sent."""
    by_key = {fold_case(other[:_LONGEST_COMPARED]): other for other in present[:_MOST_COMPARED]}
    nearest = difflib.get_close_matches(
        fold_case(name[:_LONGEST_COMPARED]), by_key, n=1, cutoff=0.6
    )
    return f"{quote(name)} (nearest: {quote(by_key[nearest[0]])})" if nearest else quote(name)
