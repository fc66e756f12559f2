"""The real tables of `benchmarks.quality`, as data frames with their categories and text.

AutoGluon's environment imports this module too, so it needs only numpy and pandas.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Source(NamedTuple):
    target: str = "target"
    unused: tuple[str, ...] = ()  # columns that no side may use
    text: tuple[str, ...] = ()  # the peers are told of these; Stumpery has to find them
    is_regression: bool = False
    power: float | None = None  # of the deviance: 1 is Poisson
    exposure: str | None = None


SOURCES = {
    "abalone": Source(is_regression=True),
    "adult": Source("income"),
    "ames": Source("SalePrice", ("Unnamed: 0", "Order", "PID"), is_regression=True),
    "anneal": Source(),
    "app_reviews": Source(text=("reviewText",)),
    "bank_churn": Source(),
    "bank_full": Source("y"),
    "bike_hourly": Source("cnt", ("instant", "dteday", "casual", "registered"), is_regression=True),
    "breast_cancer": Source("Class"),
    "california_housing": Source("median_house_value", is_regression=True),
    "caravan": Source(),
    "cells": Source(),
    "cpu_act": Source(is_regression=True),
    "crash_injury": Source(),
    "credit_data": Source(),
    "diabetes": Source("class"),
    "doctor_visits": Source(is_regression=True, power=1),
    "flight_delays": Source(is_regression=True),
    "glass": Source("Type"),
    "ionosphere": Source("class"),
    "lecturer_ratings": Source(is_regression=True),
    "lending_club": Source(),
    "letter": Source("lettr"),
    "medical_charges": Source(is_regression=True),
    "midwest_survey": Source(text=("What_would_you_call_the_part_of_the_country_you_live_in_now",)),
    "motor_claims": Source(is_regression=True, power=1, exposure="expo"),
    "motor_cost": Source(is_regression=True, power=1.5, exposure="Exposure"),
    "online_shoppers": Source(),
    "shuttle": Source("Class"),
    "skin": Source("skin"),
    "sonar": Source("Class"),
    "telco_churn": Source("Churn", ("customerID",)),
    "videogame_sales": Source(text=("Name",), is_regression=True),
    "vowel": Source("Class"),
    "wine_quality_red": Source("quality"),
}
# No default is tuned on these. They are one table each of text, many levels and counts, and
# every third of the rest by name.
KEPT_ASIDE = frozenset(
    {"midwest_survey", "flight_delays", "doctor_visits"}
    | {"ames", "bank_full", "california_housing", "cpu_act", "diabetes", "lending_club"}
    | {"online_shoppers", "sonar", "wine_quality_red"}
)
_MIN_TEST_ROWS = 2000  # a small table is split several times to come nearer to this
_MAX_SPLITS = 4


class RawTable(NamedTuple):
    """Classes are indices. Cells are numbers, strings or missing."""

    name: str
    frame: pd.DataFrame
    y: Any
    n_classes: int  # 0 for regression

    @property
    def source(self) -> Source:
        return SOURCES[self.name]

    def take(self, rows: Any) -> "RawTable":
        return self._replace(frame=self.frame.iloc[rows].reset_index(drop=True), y=self.y[rows])

    def splits(self) -> Iterator[tuple["RawTable", "RawTable"]]:
        """Three quarters to train on and a quarter to test on, always the same."""
        n_rows = len(self.y)
        for seed in range(min(_MAX_SPLITS, -(-4 * _MIN_TEST_ROWS // n_rows))):
            order = np.random.default_rng(seed).permutation(n_rows)
            yield self.take(order[n_rows // 4 :]), self.take(order[: n_rows // 4])

    def loss(self, predictions: Any) -> float:
        """Log loss of probabilities [row, class], or else deviance or RMSE."""
        y, power = self.y, self.source.power
        if self.n_classes:
            return -float(np.log(predictions[np.arange(len(y)), y].clip(1e-15)).mean())
        if power is None:
            return float(np.sqrt(np.mean((np.ravel(predictions) - y) ** 2)))
        from sklearn.metrics import mean_tweedie_deviance

        return float(mean_tweedie_deviance(y, np.ravel(predictions), power=power))


def read(folder: Path, name: str) -> RawTable | None:
    """The table, if the folder or one below it has it as .csv or .csv.gz."""
    path = next(folder.rglob(f"{name}.csv*"), None)
    if path is None:
        return None
    source = SOURCES[name]
    separator = ";" if ";" in pd.read_csv(path, nrows=0).columns[0] else ","
    missing = ["", " ", "?", "NA"]
    frame = pd.read_csv(path, sep=separator, na_values=missing, keep_default_na=False)
    y = frame.pop(source.target).to_numpy()
    frame = frame.drop(columns=list(source.unused))
    if source.is_regression:
        return RawTable(name, frame, y.astype(np.float64), 0)
    classes, indices = np.unique(y, return_inverse=True)
    return RawTable(name, frame, indices, len(classes))
