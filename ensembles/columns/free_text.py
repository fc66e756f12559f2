"""Telling text from the levels of a category. A model's file holds levels, but never text."""

import re
from collections import Counter
from collections.abc import Mapping

import polars as pl

from ensembles.columns.distinct import Distinct

_SAMPLE_VALUES = 1_000
_MANY_PHRASES = 30
_PHRASE = re.compile(r"\S\s+\S+\s+\S")  # Three words.
_RARE = 3  # rows
_WORD = re.compile(r"\b[^\W\d_]{2,}\b")
_MANY_LABELS = 100
_RARE_LABEL_SHARE = 0.03  # of the rows; about as many new rows would have an unseen label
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
    step, counts = _sample(distinct)
    messages = rare_messages(counts)
    # Short phrases count too where there are so many that they cannot be a list of choices.
    phrases = [
        text for text, count in counts.items() if count <= _RARE and _PHRASE.search(text[:200])
    ]
    if len(phrases) > max(len(counts) / 2, _MANY_PHRASES):
        messages = phrases
    n_rows = step * sum(counts[text] for text in messages)
    return 3 * len(messages) > len(counts) and 5 * n_rows > distinct.cells.count()


def are_dirty_labels(distinct: Distinct) -> bool:
    """Whether a column has many rare labels that share their words, as job titles do."""
    if distinct.cells.dtype != pl.String or len(distinct.values) < _MANY_LABELS:
        return False
    step, counts = _sample(distinct)
    n_rare_rows = step * sum(count for count in counts.values() if count <= _RARE)
    labels = [set(_WORD.findall(text[:200].casefold())) for text in counts]
    uses = Counter(word for words in labels for word in words)
    # A word that nearly all labels have, such as "shop" in "shop 12", tells none of them apart.
    shared = {word for word, count in uses.items() if 1 < count < 0.9 * len(labels)}
    n_related = sum(len(words) > 1 and not shared.isdisjoint(words) for words in labels)
    return n_rare_rows >= _RARE_LABEL_SHARE * distinct.cells.count() and 2 * n_related > len(labels)


def _sample(distinct: Distinct) -> tuple[int, dict[str, int]]:
    """One in so many of the different texts, with their numbers of rows."""
    step = len(distinct.values) // _SAMPLE_VALUES + 1
    return step, dict(zip(distinct.values[::step], distinct.counts[::step].tolist(), strict=True))
