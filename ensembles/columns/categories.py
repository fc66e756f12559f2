"""The levels of a category: which spellings are one level, and whether `NA` is one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ensembles.columns.cells.text import MAX_CELL_LENGTH, clean, fold_level, level_of
from ensembles.columns.distinct import Distinct
from ensembles.columns.errors import TableError, count_of, listing, quote
from ensembles.columns.free_text import rare_messages

MAX_LEVELS = 65_534  # What a tree can tell apart.

# A spelling joins one that is this many times as common; one that occurs once needs less.
_RARE_RATIO = 10
_SINGLE_RATIO = 3
_COMMON_SHARE = 0.2
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[+-][0-9]+)?")
_CODE = re.compile(r"(?!YES$|NO$|TRUE$)[A-Z]{2,5}")


@dataclass(frozen=True)
class Levels:
    names: list[str]
    # For each cell of the column that has a level, the index of that level.
    codes: dict[object, int]
    warnings: list[str]

    def read(self, cell: object) -> float:
        return self.codes.get(cell, float("nan"))


def find_levels(distinct: Distinct, *, declared: bool, is_target: bool = False) -> Levels:
    column, cell_counts = distinct.cells.name, dict(distinct.counted())
    spellings = _spellings(cell_counts, keep_apart=declared)
    counts: Counter[str] = Counter()
    for cell, level in spellings.items():
        counts[level] += cell_counts[cell]
    warnings = []
    n_rows = len(distinct.cells)
    if "NA" in counts and not declared and not _na_is_a_level(counts, n_rows, is_target):
        del counts["NA"]
        warnings.append(
            f"'NA' in {column} was read as missing; to keep it as a level, name the column in "
            "`column_types`."
        )
    if not (declared or is_target) and (messages := rare_messages(counts)):
        for message in messages:
            del counts[message]
        warnings.append(
            f"In {column}, free text was read as missing ({count_of(len(messages), 'value')}), so "
            "that the model does not store it; to keep it, name the column in `column_types`."
        )
    if len(longest := max(counts, key=len, default="")) > MAX_CELL_LENGTH:
        raise TableError(
            f"In column {quote(column)}, {quote(longest)} is longer than the limit of "
            f"{MAX_CELL_LENGTH:,} characters; shorten it, or name the column in `ignore`."
        )
    joined = _join_spellings(counts, column, warnings)
    names = sorted(counts.keys() - joined.keys(), key=lambda name: (-counts[name], name))
    if len(names) > MAX_LEVELS:
        warnings.append(f"Only the {MAX_LEVELS:,} most common levels of {column} are used.")
    names = sorted(names[:MAX_LEVELS])
    if all(map(_NUMBER.fullmatch, names)):
        names.sort(key=float)
    codes = {name: code for code, name in enumerate(names)}
    codes |= {rare: codes[common] for rare, common in joined.items() if common in codes}
    by_cell = {cell: codes[level] for cell, level in spellings.items() if level in codes}
    return Levels(names, by_cell, warnings)


def _spellings(cells: Iterable[object], keep_apart: bool) -> dict[object, str]:
    """The level of each cell that is not missing. `keep_apart` tells the text 250.0 from 250."""
    levels = {cell: level for cell in cells if (level := level_of(cell)) is not None}
    if not keep_apart:
        return levels
    texts = {cell: clean(cell) for cell in levels if isinstance(cell, str)}
    uses = Counter(map(level_of, set(texts.values())))
    return levels | {cell: text for cell, text in texts.items() if uses[levels[cell]] > 1}


def _na_is_a_level(counts: Counter[str], n_rows: int, is_target: bool) -> bool:
    """`NA` is a level among codes such as EU and APAC. It is also one where it is common, in a
    target or in a column that marks its missing values in another way.
    """
    others = counts.keys() - {"NA"}
    if 2 * sum(bool(_CODE.fullmatch(name)) for name in others) > len(others):
        return True
    return counts["NA"] >= _COMMON_SHARE * n_rows and (is_target or counts.total() < n_rows)


def _join_spellings(counts: Counter[str], column: str, warnings: list[str]) -> dict[str, str]:
    """Map each rare spelling to the common one that differs from it only in case."""
    families = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        families[fold_level(name)].append(name)
    joined, apart = {}, []
    for common, *others in families.values():
        for other in others:
            if counts[common] >= counts[other] * (
                _RARE_RATIO if counts[other] > 1 else _SINGLE_RATIO
            ):
                joined[other] = common
            else:
                apart += [common, other]
    if joined:
        rare, common = next(iter(joined.items()))
        warnings.append(
            f"In {column}, rare spellings joined common ones that differ only in case or a full "
            f"stop: {listing(joined)} (so {quote(rare)} is {quote(common)})."
        )
    if apart:
        warnings.append(
            f"In {column}, {listing(dict.fromkeys(apart), 6)} differ only in case or a full "
            "stop, and were kept apart, as neither spelling is rare."
        )
    return joined
