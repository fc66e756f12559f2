"""Telling messages from the levels of a category, so that a model's file never holds them."""

import re
from collections.abc import Mapping

import polars as pl

from ensembles.columns.distinct import Distinct

_SAMPLE_VALUES = 1_000
_MANY_PHRASES = 30
_PHRASE = re.compile(r"\S\s+\S+\s+\S")  # Three words.
_RARE = 3  # rows
# Five words, a long unbroken run, or a phrase in a script that is written without spaces.
_PROSE = re.compile(r"(?:\S+\s+){4}\S|.{60}|.{0,59}[\u0e00-\u0eff\u3001-\u9fff\uff0c]{12}", re.S)


def rare_messages(counts: Mapping[str, int]) -> list[str]:
    """The texts that read like a sentence and are in few rows. Survey answers are in many."""
    return [
        text
        for text, count in counts.items()
        if count <= _RARE and _PROSE.match(text.strip()[:200])
    ]


def is_free_text(distinct: Distinct) -> bool:
    """Whether many of a column's different texts, and a real share of its rows, are messages."""
    if distinct.cells.dtype != pl.String:
        return False
    step = len(distinct.values) // _SAMPLE_VALUES + 1
    counts = dict(zip(distinct.values[::step], distinct.counts[::step].tolist(), strict=True))
    messages = rare_messages(counts)
    # Short phrases count too where there are so many that they cannot be a list of choices.
    phrases = [
        text for text, count in counts.items() if count <= _RARE and _PHRASE.search(text[:200])
    ]
    if len(phrases) > max(len(counts) / 2, _MANY_PHRASES):
        messages = phrases
    n_rows = step * sum(counts[text] for text in messages)
    return 3 * len(messages) > len(counts) and 5 * n_rows > distinct.cells.count()
