"""The levels of a category: which spellings are one level, and whether `NA` is one."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from ensembles.columns.cells.text import fold_level, level_of
from ensembles.columns.distinct import Distinct
from ensembles.columns.errors import listing, quote

MAX_LEVELS = 65_534  # What a tree can tell apart.

# A spelling joins one that is this many times as common; a lone stray needs less.
_RARE_RATIO = 10
_STRAY_RATIO = 3
_COMMON_SHARE = 0.2
_CODE = re.compile(r"(?!YES$|NO$|TRUE$)[A-Z]{2,5}")


@dataclass(frozen=True)
class Levels:
    names: list[str]
    # For each spelling in the column, the index of its level.
    codes: dict[str | None, int]
    warnings: list[str]

    def read(self, cell: object) -> float:
        return self.codes.get(level_of(cell), float("nan"))


def find_levels(distinct: Distinct, *, declared: bool, is_target: bool = False) -> Levels:
    cells = distinct.cells
    counts: Counter[str] = Counter()
    for cell, count in distinct.counted():
        if (level := level_of(cell)) is not None:
            counts[level] += count
    warnings = []
    if "NA" in counts and not declared and not _na_is_a_level(counts, len(cells), is_target):
        del counts["NA"]
        warnings.append(
            f"'NA' in {cells.name} was read as missing; to keep it as a level, name the column in "
            "`column_types`."
        )
    joined = _join_spellings(counts, cells.name, warnings)
    names = sorted(counts.keys() - joined.keys(), key=lambda name: (-counts[name], name))
    if len(names) > MAX_LEVELS:
        warnings.append(f"Only the {MAX_LEVELS:,} most common levels of {cells.name} are used.")
    names = sorted(names[:MAX_LEVELS])
    codes: dict[str | None, int] = {name: code for code, name in enumerate(names)}
    codes |= {rare: codes[common] for rare, common in joined.items() if common in codes}
    return Levels(names, codes, warnings)


def _na_is_a_level(counts: Counter[str], n_rows: int, is_target: bool) -> bool:
    """It is among codes such as EU and APAC, and where it is common and dropping it would lose
    something: the rows of a target, or its difference from the column's other gaps.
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
                _RARE_RATIO if counts[other] > 1 else _STRAY_RATIO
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
