"""Rows as dicts or lists: checking their shape and gathering their columns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

from ensembles.columns.cells.text import fold_case
from ensembles.columns.errors import TableError, count_of, listing
from ensembles.columns.names import column_names

# Gathered on demand, so that limits and names are checked before the memory is spent.
LazyColumns = dict[str, Callable[[], list[Any]]]


def check_rows(rows: Sequence[Any], names: Sequence[str] | None, first_number: int = 1) -> None:
    """Rows are all objects, or all arrays with a cell for each name."""
    kind = dict if rows and type(rows[0]) is dict else list
    for number, row in enumerate(rows, first_number):
        if type(row) is not kind:
            raise TableError(
                f"Row {number} is not an {'object' if kind is dict else 'array'}; send rows that "
                "are all objects, or all arrays."
            )
        if kind is list and names is None:
            raise TableError("The rows are arrays; name their cells in `columns`.")
        if kind is list and names is not None and len(row) != len(names):
            raise TableError(
                f"Row {number} has {count_of(len(row), 'cell')} for "
                f"{count_of(len(names), 'column')} ({listing(names)}); send a cell for each, or "
                "name the cells in `columns`."
            )


def columns_of(
    rows: Sequence[Any], names: Sequence[str] | None, watched: Sequence[str] | None = None
) -> tuple[LazyColumns, list[str]]:
    """The columns by name, and a warning if only some objects have a key, of those `watched`."""
    check_rows(rows, names)
    if not rows or type(rows[0]) is list:
        return {name: partial(_pick, rows, at) for at, name in enumerate(names or [])}, []
    spellings = _spellings(rows)
    columns: LazyColumns = {name: partial(_gather, rows, keys) for name, keys in spellings.items()}
    if min(map(len, rows)) == len(columns):
        return columns, []
    wanted = None if watched is None else set(map(fold_case, watched))
    partly_absent = [
        name
        for name, keys in spellings.items()
        if (wanted is None or fold_case(name) in wanted)
        and any(row.keys().isdisjoint(keys) for row in rows)
    ]
    return columns, [partly_absent_warning(partly_absent)] if partly_absent else []


def partly_absent_warning(names: list[str]) -> str:
    return f"Some rows lack {listing(names)}, which was treated as missing there."


def _spellings(rows: Sequence[dict[str, Any]]) -> dict[str, list[str]]:
    """Each column's keys. Keys that differ only in case are one, unless a row has several."""
    families = defaultdict(list)
    for key in dict.fromkeys(chain.from_iterable(rows)):
        families[fold_case(key)].append(key)
    family_of = {key: name for name, keys in families.items() if len(keys) > 1 for key in keys}
    apart: set[str] = set()
    for row in rows if family_of else []:
        uses = Counter(family_of[key] for key in row if key in family_of)
        apart.update(name for name, count in uses.items() if count > 1)
    groups = []
    for name, keys in families.items():
        groups += [[key] for key in keys] if name in apart else [keys]
    return dict(zip(column_names(keys[0] for keys in groups), groups, strict=True))


def _pick(rows: Sequence[Any], at: int) -> list[Any]:
    return list(map(itemgetter(at), rows))


def _gather(rows: Sequence[dict[str, Any]], keys: list[str]) -> list[Any]:
    if len(keys) == 1:
        return [row.get(keys[0]) for row in rows]
    wanted = set(keys)
    return [row[found.pop()] if (found := row.keys() & wanted) else None for row in rows]
