"""Finding a cell among the levels of a category."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from ensembles.arrays import Floats
from ensembles.columns.cells import MISSING, UNREADABLE, UNSEEN
from ensembles.columns.cells.durations import CLOCK
from ensembles.columns.cells.number_reader import NumberReader
from ensembles.columns.cells.numbers import EXACT_BELOW, EXPONENT_CODE, parse_usual_number
from ensembles.columns.cells.scales import multiply
from ensembles.columns.cells.text import MAX_CELL_LENGTH, TRUTH_VALUES, clean, fold_level, level_of
from ensembles.columns.distinct import Distinct

CodeRule: TypeAlias = Literal["lightgbm", "xgboost"]

OTHER_CODES = "any other code"
_MIDNIGHT = re.compile(r"(?<=-[0-9]{2})[t ]00:00:00(\.0+)?$")
_FEW_CELLS = 50  # Fewer are read sooner than polars finds the distinct ones.


class LevelReader:
    """Gives a cell's code: the exact match, else the only loose one."""

    def __init__(self, levels: Sequence[object], exact_codes: bool = False) -> None:
        self._exact_codes = exact_codes
        # An imported model may have a level, such as "?", that is otherwise a missing value.
        names = [level_of(level) or clean(str(level)) for level in levels]
        # 250.0 is another spelling of 250, unless both are levels.
        uses: Counter[str | float] = Counter(names)
        names = [
            name if uses[name] == 1 else str(one) for name, one in zip(names, levels, strict=True)
        ]
        self._exact = {name: float(code) for code, name in enumerate(names)}
        keys = list(map(self._loose_key, names))
        uses = Counter(keys)
        self._loose = {key: float(code) for code, key in enumerate(keys) if uses[key] == 1}

    def read(self, cell: object) -> float:
        if isinstance(cell, str):
            if (code := self._exact.get(cell)) is not None:
                return code
            if len(cell) > MAX_CELL_LENGTH:
                return UNREADABLE
            if (code := self._exact.get(clean(cell))) is not None:
                return code
        elif isinstance(cell, list | dict | bytes):
            return UNREADABLE
        level = level_of(cell)
        if level in self._exact:
            return self._exact[level]
        if level is None or level == "NA":
            return MISSING
        if type(cell) is int and not self._exact_codes and 2**63 <= abs(cell) < 2**1000:
            return self.read(float(cell))
        return self._loose.get(self._loose_key(level), UNSEEN)

    def read_column(self, cells: pl.Series) -> Floats:
        if len(cells) < _FEW_CELLS:
            return np.array(list(map(self.read, cells.to_list())), np.float64)
        return Distinct(cells).read(self.read)

    def _loose_key(self, level: str) -> str | float:
        """Ignores case, a closing full stop, midnight, and how a number or a truth is spelled."""
        folded = _MIDNIGHT.sub("", fold_level(level))
        number = parse_usual_number(folded) or parse_usual_number(level)
        if number and number.unit == "%":
            return multiply(number.value, 0.01)
        is_number = number and number.unit in ("", CLOCK) and abs(number.value) < EXACT_BELOW
        if number and is_number and not (self._exact_codes and re.match(EXPONENT_CODE, folded)):
            return number.value
        return TRUTH_VALUES.get(folded, folded)


class CodeReader(LevelReader):
    """Reads a category of an imported model that knows only integer codes, as its library does.

    Both drop a fraction. XGBoost tells unknown codes from missing values, so they have a level.
    """

    def __init__(self, levels: Sequence[str], rule: CodeRule) -> None:
        self._places = {level: float(place) for place, level in enumerate(levels)}
        self._rule, self._unknown = rule, self._places.get(OTHER_CODES, UNSEEN)
        self._read_number = NumberReader(takes_booleans=True).read

    def read(self, cell: object) -> float:
        number = self._read_number(cell)
        if not math.isfinite(number):
            return MISSING if math.isnan(number) else UNREADABLE
        if self._rule == "xgboost":
            number = math.floor(np.float32(min(max(number, -1), 2**31)))
        return self._places.get(str(int(number)), self._unknown)
