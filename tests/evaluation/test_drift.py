"""The drift alarm and estimated accuracy, on seeded tables. benchmarks/drift.py uses real ones."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_breast_cancer

from app.registry.records import Recipe
from app.settings import Settings
from app.training.job import run_job
from app.training.planning import plan_job
from ensembles.columns.cells import UNSEEN_AS_MISSING
from ensembles.columns.table import Reading, Table
from ensembles.drift.accuracy import estimated_accuracy
from ensembles.drift.counts import MAX_BINNED_ROWS, Counts, cutoff_of
from ensembles.drift.fitting import fit_features
from ensembles.drift.reference import FIRST_BIN, MISSING, N_BINS, OUT_OF_RANGE, UNSEEN, Reference
from ensembles.drift.statistics import feature_drift, prediction_drift
from ensembles.errors import ModelFileError
from ensembles.model.pipeline import Pipeline, choose_classes
from ensembles.run import Run

WINDOWS = 30, 100, 500, 5000, 100_000
NUMBERS, CATEGORIES = ["normal", "skewed", "zeros", "flag", "patchy"], ["few", "many", "long_tail"]


def make_table(n_rows, seed):
    """Columns of the shapes that upset a drift test."""
    random = np.random.default_rng(seed)
    normal, few = random.normal(size=n_rows), random.choice(4, n_rows, p=[0.6, 0.3, 0.099, 0.001])
    columns = {
        "normal": normal,
        "skewed": random.lognormal(size=n_rows).round(1),
        "zeros": random.exponential(900, n_rows) * (random.random(n_rows) < 0.08),
        "flag": (random.random(n_rows) < 0.1) * 0.3,
        "patchy": np.where(random.random(n_rows) < 0.1, np.nan, random.uniform(5, 9, n_rows)),
        "few": few,
        "many": random.integers(400, size=n_rows),
        "long_tail": random.zipf(1.5, n_rows),
        "y": 2 * normal + few + random.logistic(size=n_rows) > 1.5,
    }
    levels = [pl.format("level {}", name).alias(name) for name in CATEGORIES]
    return Table(pl.DataFrame(columns).with_columns(levels), Reading(format="data_frame"))


def plan(table, **recipe):
    types = {name: "category" for name in CATEGORIES if name in table.names}
    return plan_job(Recipe(**{"target": "y", "column_types": types} | recipe), table, Settings())


def fit(table, folder, **recipe):
    run_job(plan(table, **recipe), Run(), lambda _: None, folder / "model")
    return Pipeline.from_bytes((folder / "model").read_bytes())


def count(reference, values=(), outputs=(), cutoff=0.5):
    counts = Counts.empty(reference)
    counts.add_values(reference, values)
    counts.add_outputs(reference, outputs, cutoff)
    return counts


def drifted(job, values):
    found = feature_drift(job.reference, count(job.reference, values)).drifted
    return [
        one.name
        for one, is_so in zip(job.preprocessor.schema.features, found, strict=True)
        if is_so
    ]


@pytest.fixture(scope="module")
def live():
    return make_table(100_000, 99)


@pytest.fixture(scope="module")
def job():
    return plan(make_table(3000, 0))


@pytest.fixture(scope="module")
def values(job, live):
    return job.preprocessor.schema.encode_table(live)[0]


def test_the_kernels_count_as_plain_numpy_does(job, values):
    reference, rows = job.reference, values[:MAX_BINNED_ROWS].copy()
    rows[:9, 0] = 1e300, -1e300, *reference.edges[0, :7]
    counts = count(reference, rows).features
    for at, column in enumerate(rows.T):
        present = column[~np.isnan(column)]
        if reference.n_levels[at]:
            bins = reference.level_bins[reference.level_starts[at] + present.astype(int)]
        else:
            bins = np.searchsorted(reference.edges[at], present)
        low, high = reference.ranges[at]
        assert counts[at, FIRST_BIN:].tolist() == np.bincount(bins, minlength=N_BINS).tolist()
        assert counts[at, OUT_OF_RANGE] == np.count_nonzero((present <= low) | (present > high))
        assert counts[at, MISSING] + counts[at, UNSEEN] == len(column) - len(present)
    assert counts[-1, UNSEEN] > 0 == counts[-1, MISSING] == counts[4, UNSEEN]


def test_the_training_matrix_gives_the_reference_that_the_table_does():
    table = make_table(500, 1)
    strays = pl.when(pl.int_range(500) % 50 == 0).then(pl.lit("NA")).otherwise("few").alias("few")
    table = replace(
        table,
        frame=table.frame.with_columns(
            strays, day=pl.date(2024, 1 + pl.int_range(500) % 12, 1).cast(pl.String)
        ),
    )
    job = plan(table, column_types={})
    read = fit_features(job.preprocessor.schema, table).parts()
    np.testing.assert_equal(job.reference.parts(), read)


def test_a_large_batch_is_sampled_evenly_even_if_its_rows_cycle(job):
    rows = np.tile(job.data.X[:64], (MAX_BINNED_ROWS, 1))
    shares = count(job.reference, rows).features / len(rows)
    assert shares == pytest.approx(count(job.reference, rows[:64]).features / 64, abs=0.01)


def test_the_training_rows_have_not_drifted_even_as_float32(job):
    rows = job.data.X.astype(np.float32).astype(np.float64)
    assert not count(job.reference, rows).features[:, OUT_OF_RANGE].any()
    assert drifted(job, rows) == []


@pytest.mark.parametrize("n_training", [100, 1000, 10_000])
def test_at_most_one_report_in_a_hundred_is_a_false_alarm(live, n_training):
    """A reference that is itself unlucky raises alarms in all its windows, so many are drawn."""
    random, alarms = np.random.default_rng(0), []
    for seed in range(10 if n_training < 10_000 else 2):
        job = plan(make_table(n_training, seed))
        values = job.preprocessor.schema.encode_table(live)[0]
        starts = random.integers(len(values) - np.array(WINDOWS) + 1, size=(10, len(WINDOWS)))
        alarms += [
            [
                bool(drifted(job, values[at : at + size]))
                for at, size in zip(row, WINDOWS, strict=True)
            ]
            for row in starts
        ]
    assert np.mean(alarms, axis=0).max() <= 0.01


def test_a_real_table_of_thirty_columns_raises_no_false_alarm():
    X, y = load_breast_cancer(return_X_y=True)
    frame, random, alarms = pl.DataFrame(X).with_columns(y=y), np.random.default_rng(0), []
    for _ in range(20):
        training, rest = np.array_split(random.permutation(len(y)), 2)
        job = plan(Table(frame[training], Reading(format="data_frame")))
        alarms += [bool(drifted(job, X[rest[:size]])) for size in (30, 100, 284)]
        # The same hundred rows, scored again and again.
        alarms += [bool(drifted(job, X[random.choice(rest[:100], size)])) for size in (500, 9999)]
    assert np.mean(alarms) <= 0.01


def a_fifth(value):
    return lambda column: np.where(np.arange(len(column)) % 5, column, value)


@pytest.mark.parametrize(
    "names, change",
    [
        (NUMBERS, lambda column: column + np.nanstd(column) / 2),
        (NUMBERS, lambda column: column - np.nanstd(column) / 2),
        (NUMBERS, lambda column: column * 100),
        (NUMBERS, lambda column: column / 100),
        (["normal", "skewed", "flag", "patchy"], lambda column: column * 2),
        (CATEGORIES, a_fifth(UNSEEN_AS_MISSING)),
        (CATEGORIES, a_fifth(2)),
        (NUMBERS + CATEGORIES, a_fifth(np.nan)),
    ],
)
def test_five_hundred_rows_name_exactly_the_changed_column(job, values, names, change):
    for number, name in enumerate(names):
        rows, at = values[500 * number :][:500].copy(), (NUMBERS + CATEGORIES).index(name)
        rows[:, at] = change(rows[:, at])
        assert drifted(job, rows) == [name]


def test_a_change_too_small_to_matter_is_no_alarm_in_any_window(job, values):
    rows = values.copy()
    rows[:, 0] += 0.05
    assert drifted(job, rows) == []


@pytest.mark.parametrize(
    "recipe",
    [
        {},
        {"algorithm": "random_forest"},
        {"positive_class": False, "params": {"class_weight": "balanced"}},
    ],
)
def test_estimated_accuracy_follows_a_shift_of_the_inputs(live, tmp_path, recipe):
    pipeline, table = fit(make_table(9000, 0), tmp_path, **recipe), live.take(np.arange(20_000))
    X, y = pipeline.preprocessor.encode_table(table)[0], pipeline.schema.encode_target(table)
    values = pipeline.schema.encode_table(table)[0]
    outputs, reference, truths = pipeline.predict(X), pipeline.reference, []
    for size in WINDOWS:
        assert not prediction_drift(reference, count(reference, values[:size], outputs[:size]))[0]
    for rows in (X[:, 0] < -0.5, X[:, 0] > 0):
        assert prediction_drift(
            reference, count(reference, values[rows][:500], outputs[rows][:500])
        )[0]
        for threshold in (None, 0.3):
            cutoff = cutoff_of(pipeline.schema, threshold)
            counts = count(reference, values[rows], outputs[rows], cutoff)
            truths.append(
                np.mean(
                    choose_classes(outputs[rows], pipeline.schema.positive_index, threshold)
                    == y[rows]
                )
            )
            assert estimated_accuracy(reference, counts) == pytest.approx(truths[-1], abs=0.03)
    assert np.ptp(truths) > 0.15


@pytest.mark.parametrize("target", ["y", "normal"])
def test_a_forest_that_knows_only_its_training_outputs_raises_no_false_alarm(
    live, tmp_path, target
):
    forest = {"algorithm": "random_forest", "params": {"n_estimators": 20}, "validation": 0}
    pipeline = fit(make_table(2000, 0), tmp_path, target=target, **forest)
    values = pipeline.schema.encode_table(live.take(np.arange(5000)))[0]
    outputs = pipeline.predict(pipeline.preprocessor.transform(values))
    reference, high = pipeline.reference, np.argsort(outputs[:, -1])[-1000:]
    assert not prediction_drift(reference, count(reference, values, outputs))[0]
    assert prediction_drift(reference, count(reference, values[high], outputs[high]))[0]


def test_a_crafted_reference_is_refused(job, tmp_path):
    pipeline = fit(make_table(100, 0), tmp_path, params={"n_estimators": 2})
    own = pipeline.reference
    for crafted in (
        job.reference,
        replace(own, level_bins=own.level_bins + N_BINS),
        replace(own, edges=own.edges[:, :5]),
        replace(own, counts=-own.counts),
        replace(own, score_range=np.zeros(2)),
        replace(own, score_errors=np.zeros((2, 0))),
        replace(own, output_moments=np.zeros((2, 3))),
        replace(own, n_rows="many"),
    ):
        with pytest.raises(ModelFileError):
            Pipeline.from_bytes(bytes(replace(pipeline, reference=crafted).pack()))
    assert Reference.from_parts(own.parts()).fits(pipeline.schema)


def test_a_model_of_noise_raises_no_false_alarm(live, tmp_path):
    """Its fold models spread their predictions otherwise than it does, by chance alone."""
    for seed in range(4):
        table = make_table(1000, seed)
        pipeline = fit(table, tmp_path, target="zeros", ignore=["y"])
        values = pipeline.schema.encode_table(live.take(np.arange(5000)))[0]
        outputs = pipeline.predict(pipeline.preprocessor.transform(values))
        reference = pipeline.reference
        assert not prediction_drift(reference, count(reference, values, outputs))[0]
        assert prediction_drift(reference, count(reference, values, outputs + 100))[0]
