"""Finding a cell among the levels of a category."""

from collections import Counter
from collections.abc import Sequence

from ensembles.columns.cells import MISSING, UNREADABLE, UNSEEN
from ensembles.columns.cells.numbers import parse_number
from ensembles.columns.cells.text import fold_level, level_of

_TRUTH = {"true": 1.0, "false": 0.0}
_EXACT_BELOW = 2**53


class LevelReader:
    """Gives a cell's code: the exact match, else the only loose one."""

    def __init__(self, levels: Sequence[object]) -> None:
        names = [level_of(level) or "" for level in levels]
        self._exact = {name: float(code) for code, name in enumerate(names)}
        keys = list(map(_loose_key, names))
        uses = Counter(keys)
        self._loose = {key: float(code) for code, key in enumerate(keys) if uses[key] == 1}

    def read(self, cell: object) -> float:
        if type(cell) is str and (code := self._exact.get(cell)) is not None:
            return code
        if isinstance(cell, list | dict | bytes):
            return UNREADABLE
        level = level_of(cell)
        if level in self._exact:
            return self._exact[level]
        if level is None or level == "NA":
            return MISSING
        return self._loose.get(_loose_key(level), UNSEEN)


def _loose_key(level: str) -> str | float:
    """Ignores case, a closing full stop, and how a number or a truth value is spelled."""
    folded = fold_level(level)
    number = parse_number(folded)
    if number and not number.unit and abs(number.value) < _EXACT_BELOW:
        return number.value
    return _TRUTH.get(folded, folded)
