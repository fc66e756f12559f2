"""Multilayer perceptrons on learned embeddings of the columns, averaged over several seeds."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field

from ensembles.arrays import Array, Floats
from ensembles.data import Data
from ensembles.errors import ParameterError, TrainingError
from ensembles.folds import sample_rows, try_split
from ensembles.methods.base import Classification, Method, NEstimators, to_history
from ensembles.methods.shared.blas import one_blas_thread
from ensembles.methods.shared.members import error_of, record_round
from ensembles.methods.shared.network_inputs import NetworkInputs
from ensembles.methods.shared.network_training import Examples, Settings, Trainer
from ensembles.model.links import apply_link, log_odds_link, score_width
from ensembles.model.networks import Networks
from ensembles.run import Run

MAX_COLUMNS = 5000
MAX_STEPS = 8000  # of early stopping
FIRST_CHECK, CHECK_GROWTH = 12, 1.25  # the steps after which the validation loss is measured
PATIENCE = 3  # checks without a gain, which take about as many steps again
MIN_GAIN = 0.001  # of the loss
PLATEAU_STEPS, PLATEAU_RISE = 150, 0.03  # so early, a level loss often falls again
STOPPING_SHARE, MAX_STOPPING_ROWS = 0.15, 10_000
MIN_STOPPING_ROWS, FEW_ROWS_STEPS = 50, 100  # with fewer rows than that, so many steps are taken
MIN_BATCH_SIZE, MIN_BATCHES = 32, 8


class Snapshot(NamedTuple):
    """One network after some steps, and its loss on the validation rows."""

    n_steps: int
    loss: float
    model: Networks


class MLP(Method):
    n_estimators: NEstimators = 4
    n_steps: Annotated[
        Annotated[int, Field(ge=1, le=100_000)] | None,
        Field(description="A network's minibatches; null holds rows out, and stops early."),
    ] = None
    n_layers: Annotated[int, Field(ge=1, le=8, description="The number of hidden layers.")] = 2
    width: Annotated[int, Field(ge=1, le=1024, description="The units of a hidden layer.")] = 128
    embedding_size: Annotated[
        int, Field(ge=1, le=16, description="The length of the vector that a column becomes.")
    ] = 4
    smoothness: Annotated[
        float, Field(ge=0, le=8, description="The higher, the smoother a number's embedding.")
    ] = 2.0
    learning_rate: Annotated[float, Field(gt=0, le=0.05, description="The step size.")] = 0.006
    weight_decay: Annotated[
        float, Field(ge=0, le=4, description="A step shrinks the weights by this times the rate.")
    ] = 0.5
    dropout: Annotated[
        float, Field(ge=0, le=0.9, description="The share of hidden units that a row leaves out.")
    ] = 0.0
    batch_size: Annotated[
        int, Field(ge=1, le=8192, description="The most rows in a minibatch.")
    ] = 256

    def resolve(self, data: Data) -> Self:
        if data.n_features > MAX_COLUMNS:
            raise ParameterError(
                f"mlp takes up to {MAX_COLUMNS:,} columns, not {data.n_features:,}; leave some "
                "out, or use gradient_boosting."
            )
        return super().resolve(data)

    def train(self, data: Data, run: Run) -> Networks:
        data = self.with_class_weights(data)
        fitted = run.map(_train_network, (self, data), self.seeds(self.n_estimators))
        return average_networks(fitted, self.n_estimators, data, run)

    def train_network(
        self, data: Data, seed: int, run: Run, seconds: float = np.inf
    ) -> tuple[Networks, Floats, int]:
        """One network, its scores for the table, and its steps, which end after `seconds`."""
        end = time.monotonic() + seconds
        n_steps = self.n_steps or self._best_steps(data, seed, run)
        with one_blas_thread():
            training = _Training(self, data, seed)
            training.advance(n_steps, run, end)
            return training.model(), training.scores(), training.trainer.n_steps

    def snapshots(
        self, data: Data, validation: Data, run: Run, seed: int, seconds: float = np.inf
    ) -> list[Snapshot]:
        """One network at each check, until the loss stalls or its steps have taken `seconds`."""
        end, snapshots, n_idle, best = time.monotonic() + seconds, [], 0, np.inf
        with one_blas_thread():
            training = _Training(self, data, seed)
            rows = sample_rows(validation.n_rows, MAX_STOPPING_ROWS)
            examples = training.examples(validation.take(rows))
            for n_steps in _checks():
                training.advance(n_steps, run, end)
                loss = training.trainer.loss(examples)
                snapshots.append(Snapshot(training.trainer.n_steps, loss, training.model()))
                n_idle, best = (0, loss) if loss < (1 - MIN_GAIN) * best else (n_idle + 1, best)
                is_plateau = n_steps < PLATEAU_STEPS and loss < (1 + PLATEAU_RISE) * best
                if (n_idle >= PATIENCE and not is_plateau) or time.monotonic() > end:
                    break
        return snapshots

    def batch_rows(self, n_rows: int) -> int:
        """The size of a minibatch of a table with so many rows."""
        return min(self.batch_size, max(MIN_BATCH_SIZE, n_rows // MIN_BATCHES))

    def _best_steps(self, data: Data, seed: int, run: Run) -> int:
        fold = try_split(data, min(STOPPING_SHARE, MAX_STOPPING_ROWS / data.n_rows), seed)
        if fold is None or data.n_rows < MIN_STOPPING_ROWS:
            return FEW_ROWS_STEPS
        snapshots = self.snapshots(data.take(fold.train), data.take(fold.test), run, seed)
        return min(snapshots, key=lambda one: one.loss).n_steps


class MLPRegression(MLP):
    pass


class MLPClassification(MLP, Classification):
    def needs_calibration(self) -> bool:
        return False


def _train_network(shared: tuple[MLP, Data], seed: int, run: Run) -> tuple[Networks, Floats]:
    method, data = shared
    return method.train_network(data, seed, run)[:2]


def average_networks(
    fitted: Iterable[tuple[Networks, Floats]], count: int, data: Data, run: Run
) -> Networks:
    """The model of `count` single networks with its history, from their scores for `data`."""
    networks, rounds, sums = [], [], np.zeros((score_width(data.n_classes), data.n_rows))
    for network, scores in fitted:
        networks.append(network)
        sums += scores.T
        alone = apply_link(np.ascontiguousarray(scores.T), 1.0, network.link, data.n_classes)
        together = apply_link(sums, 1 / len(networks), network.link, data.n_classes)
        errors = {"error": error_of(alone, data), "train_error": error_of(together, data)}
        rounds.append(record_round(run, len(networks) / count, alpha=1.0, **errors))
    return replace(
        networks[0],
        embeddings=np.concatenate([network.embeddings for network in networks]),
        weights=np.concatenate([network.weights for network in networks]),
        factors=1 / np.arange(1.0, len(networks) + 1),
        history=to_history(rounds),
        fitted=together,
    )


class _Training:
    """A `Trainer` with what turns a table into its examples, and its state into a model."""

    def __init__(self, method: MLP, data: Data, seed: int) -> None:
        self._data, self._inputs = data, NetworkInputs.fit(data, method.smoothness)
        self._center, self._scale = (0.0, 1.0) if data.n_classes else _moments(data)
        self._sizes = [data.n_features * method.embedding_size, *[method.width] * method.n_layers]
        settings = Settings(
            np.array([*self._sizes, max(data.n_classes, 1)]),
            method.learning_rate,
            method.weight_decay,
            method.dropout,
            method.batch_rows(data.n_rows),
        )
        self._examples = self.examples(data)
        self.trainer = Trainer(self._inputs.basis, self._examples, settings, seed)

    def examples(self, data: Data) -> Examples:
        targets: Array = data.y
        if not data.n_classes:
            standardised = (data.y - self._center) / (self._scale or 1.0)
            targets = standardised.clip(-1e6, 1e6).astype(np.float32)  # a light row can be far out
        positions = self._inputs.knots.positions(data.X).astype(np.float32)
        return Examples(positions, targets, (data.weight / data.weight.mean()).astype(np.float32))

    def advance(self, n_steps: int, run: Run, end: float = np.inf) -> None:
        """Train up to that step, or for at least one step and until `time.monotonic` is `end`."""
        while self.trainer.n_steps < n_steps:
            run.checkpoint()
            self.trainer.step()
            if time.monotonic() > end:
                break

    def scores(self) -> Floats:
        """The model's for its own rows, to float32's precision, which is several times as quick."""
        outputs = self.trainer.outputs(self._examples.positions).astype(np.float64)
        return (np.diff(outputs) if outputs.shape[1] == 2 else outputs) * self._scale + self._center

    def model(self) -> Networks:
        (embeddings, weights), n_classes = self.trainer.network(), self._data.n_classes
        if not (np.isfinite(embeddings).all() and np.isfinite(weights).all()):
            raise TrainingError("The network diverged; lower learning_rate.")
        return Networks(
            n_features=self._data.n_features,
            n_classes=n_classes,
            link=log_odds_link(n_classes) if n_classes else "identity",
            base=np.zeros(score_width(n_classes)),
            factors=np.ones(1),
            knots=self._inputs.knots,
            embeddings=embeddings[None],
            sizes=np.array([*self._sizes, score_width(n_classes)]),
            weights=weights[None],
            target_center=self._center,
            target_scale=self._scale,
        )


def _moments(data: Data) -> tuple[float, float]:
    """The targets' weighted mean and standard deviation."""
    mean = data.y[0] + np.average(data.y - data.y[0], weights=data.weight)
    return float(mean), float(np.sqrt(np.average((data.y - mean) ** 2, weights=data.weight)))


def _checks() -> Iterator[int]:
    n_steps = FIRST_CHECK
    while n_steps <= MAX_STEPS:
        yield n_steps
        n_steps = round(n_steps * CHECK_GROWTH)
