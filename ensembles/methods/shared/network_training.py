"""Training one network on minibatches, in float32 matrix products.

The hidden layers' weights follow Muon: their momentum, with its singular values brought near 1. It
takes several times fewer steps than Adam, which the other parameters follow. The learning rate
stays level, and the network is a moving average of the steps, so training can end at any step.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Ints
from ensembles.jit.decorators import kernel, unsigned
from ensembles.model.networks import n_weights, split_layers

MOMENTUM, SQUARES_MOMENTUM = 0.9, 0.97
WARM_UP_STEPS = 20
AVERAGED_SHARE = 0.15  # of the steps so far: the time constant of the moving average
# Those of the embeddings' coefficients, and of each column's scale, over those of the layers.
COEFFICIENT_RATE, SCALE_RATE, COEFFICIENT_DECAY = 3.5, 7.0, 5.0
MUON_STEP = 0.3  # the root mean square of an update, in learning rates
NEWTON_SCHULZ_STEPS = 3
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
_MIN_LOGIT = -30.0
_TINY = 1e-10  # in every gradient, or idle averages would decay to subnormals, which are slow
_SPARE_MASKS = 1024
_BLOCK_ROWS = 512


class Settings(NamedTuple):
    sizes: Ints  # as in `Networks`, but with an output for each of two classes
    learning_rate: float
    weight_decay: float
    dropout: float
    batch_size: int


class Examples(NamedTuple):
    positions: Array  # float32, as `Knots.positions` gives
    targets: Array  # class indices, or standardised float32 values
    weight: Array  # float32, with a mean of 1


class Parameters:
    """Views of one float32 vector, so that the optimiser can treat them all at once."""

    def __init__(self, basis: Array, sizes: Ints) -> None:
        n_columns, _, n_functions = basis.shape
        ends = np.cumsum([n_functions * sizes[0], n_columns, n_weights(sizes)])
        self.all = np.zeros(ends[-1], np.float32)
        coefficients, scales, self.weights = np.split(self.all, ends[:-1])
        self.coefficients = coefficients.reshape(n_columns, n_functions, -1)
        self.scales = scales.reshape(n_columns, 1, 1)
        self.layers = split_layers(self.weights, sizes)

    @property
    def hidden(self) -> list[Array]:
        """The hidden layers' weights, without their biases."""
        return [layer[:-1] for layer in self.layers[:-1]]


class Trainer:
    def __init__(self, basis: Array, examples: Examples, settings: Settings, seed: int) -> None:
        self._basis, self._examples, self._settings = basis, examples, settings
        self._random, self.n_steps = np.random.default_rng(seed), 0
        self._current, self._average, self._gradient, self._momentum, self._rates, self._decay = (
            Parameters(basis, settings.sizes) for _ in range(6)
        )
        self._squares = np.zeros_like(self._current.all)
        self._initialise()
        self._batches = self._shuffled_batches()
        # A batch's dropout mask is a window of these rows, which is cheaper than drawing one.
        shape = settings.batch_size + _SPARE_MASKS, settings.sizes[1:-1].max()
        is_kept = self._random.random(shape, np.float32) >= settings.dropout
        self._masks = is_kept / np.float32(1 - settings.dropout)

    def network(self) -> tuple[Array, Array]:
        """The embeddings and the weights, as `Networks` holds them."""
        average = self._average
        *hidden, last = average.layers
        layers = [*hidden, np.diff(last) if last.shape[1] == 2 else last]
        return self._basis @ average.coefficients * average.scales, np.concatenate(layers, None)

    def outputs(self, positions: Array) -> Array:
        """Those of `network`, with one for each of two classes."""
        table, (*hidden, last), blocks = self.network()[0], self._average.layers, []
        for start in range(0, len(positions), _BLOCK_ROWS):
            values = _embedded(positions[start : start + _BLOCK_ROWS], table)
            for layer in hidden:
                values = np.maximum(_dense(values, layer), 0)
            blocks.append(_dense(values, last))
        return np.concatenate(blocks)

    def loss(self, examples: Examples) -> float:
        """The log loss or the squared error of `network`."""
        outputs, targets = self.outputs(examples.positions), examples.targets
        if outputs.shape[1] == 1:
            losses = np.square(outputs[:, 0] - targets)
        else:
            losses = -np.log(_softmax(outputs)[np.arange(len(targets)), targets])
        return float(np.mean(losses * examples.weight, dtype=np.float64))

    def step(self) -> None:
        rows = next(self._batches)
        self.compute_gradient(Examples(*(array[rows] for array in self._examples)))
        self.n_steps += 1
        self._update()
        average = self._average.all
        average += (self._current.all - average) / (1 + AVERAGED_SHARE * self.n_steps)

    def compute_gradient(self, batch: Examples) -> None:
        current, gradient, n_rows = self._current, self._gradient, len(batch.targets)
        unscaled = self._basis @ current.coefficients
        inputs, gates = [_embedded(batch.positions, unscaled * current.scales)], []
        for layer in current.layers[:-1]:
            values = _dense(inputs[-1], layer)
            gates.append((values > 0).astype(np.float32))
            if self._settings.dropout:
                start = self._random.integers(_SPARE_MASKS)
                gates[-1] *= self._masks[start : start + n_rows, : values.shape[1]]
            values *= gates[-1]
            inputs.append(values)
        slopes = _loss_slopes(_dense(inputs[-1], current.layers[-1]), batch)
        ones = np.ones(n_rows, np.float32)
        for layer, own in zip(current.layers[::-1], gradient.layers[::-1], strict=True):
            np.matmul(inputs.pop().T, slopes, out=own[:-1])
            np.matmul(ones, slopes, out=own[-1])
            slopes = np.dot(slopes, layer[:-1].T)
            if gates:
                slopes *= gates.pop()
        by_table = np.zeros_like(unscaled)
        _scatter(batch.positions, slopes, by_table)
        gradient.scales[:] = (by_table * unscaled).sum(axis=(1, 2), keepdims=True)
        gradient.coefficients[:] = self._basis.transpose(0, 2, 1) @ (by_table * current.scales)

    def _initialise(self) -> None:
        current, rates, decay = self._current, self._rates, self._decay
        current.coefficients[:] = self._random.normal(0, 0.7, current.coefficients.shape)
        current.scales[:] = 1
        rates.coefficients[:], rates.scales[:], rates.weights[:] = COEFFICIENT_RATE, SCALE_RATE, 1
        decay.coefficients[:] = COEFFICIENT_DECAY * self._settings.weight_decay
        for layer, own in zip(current.layers, decay.layers, strict=True):
            layer[:-1] = self._random.normal(0, (len(layer) - 1) ** -0.5, layer[:-1].shape)
            own[:-1] = self._settings.weight_decay
        for own in rates.hidden:
            own[:] = 0  # Muon moves these
        last, (_, targets, weight) = current.layers[-1], self._examples
        last *= 0.1
        if last.shape[1] > 1:
            last[-1] = np.log(np.bincount(targets, weight, last.shape[1]) / len(targets) + 1e-6)
        self._average.all[:] = current.all

    def _shuffled_batches(self) -> Iterator[Ints]:
        n_rows = len(self._examples.targets)
        while True:
            n_batches = -(-n_rows // self._settings.batch_size)
            yield from np.array_split(self._random.permutation(n_rows), n_batches)

    def _update(self) -> None:
        step, current, momentum = self.n_steps, self._current.all, self._momentum.all
        rate = self._settings.learning_rate * min(step / WARM_UP_STEPS, 1)
        gradient = self._gradient.all
        gradient += _TINY
        momentum += (1 - MOMENTUM) * (gradient - momentum)
        self._squares += (1 - SQUARES_MOMENTUM) * (np.square(gradient) - self._squares)
        unbiasing = (1 - SQUARES_MOMENTUM**step) ** 0.5 / (1 - MOMENTUM**step)
        adam = self._rates.all * momentum / (np.sqrt(self._squares) + 1e-8)
        current -= rate * unbiasing * adam + rate * self._decay.all * current
        hidden = self._current.hidden, self._momentum.hidden, self._gradient.hidden
        for weights, past, latest in zip(*hidden, strict=True):
            direction = _orthogonalised(MOMENTUM * past + (1 - MOMENTUM) * latest)
            weights -= rate * MUON_STEP * max(weights.shape) ** 0.5 * direction


def _dense(inputs: Array, layer: Array) -> Array:
    outputs: Array = inputs @ layer[:-1]
    outputs += layer[-1]
    return outputs


def _softmax(logits: Array) -> Array:
    shares: Array = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), _MIN_LOGIT))
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def _loss_slopes(outputs: Array, batch: Examples) -> Array:
    """The gradient of the mean log loss, or of half the mean squared error."""
    if outputs.shape[1] == 1:
        slopes = outputs - batch.targets[:, None]
    else:
        slopes = _softmax(outputs)
        slopes[np.arange(len(slopes)), batch.targets] -= 1
    slopes *= batch.weight[:, None] / len(slopes)
    return slopes


def _orthogonalised(matrix: Array) -> Array:
    """The matrix with its singular values moved toward 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    result: Array = matrix / (np.linalg.norm(matrix) + _TINY)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = result @ result.T
        factor = quintic * (gram @ gram) + cubic * gram
        factor.flat[:: len(factor) + 1] += linear
        result = factor @ result
    return result


def _embedded(positions: Array, table: Array) -> Array:
    embedded = np.empty((len(positions), len(table) * table.shape[2]), np.float32)
    _gather(positions, table, embedded)
    return embedded


@kernel
def _gather(positions: Array, table: Array, embedded: Array) -> None:
    """A training row's position never reaches the last row of a table, which is padding."""
    n_dimensions = table.shape[2]
    for row in range(len(positions)):
        for column in range(len(table)):
            below = int(positions[row, column])
            share = positions[row, column] - np.float32(below)
            low, high = table[column, unsigned(below)], table[column, unsigned(below + 1)]
            for at in range(n_dimensions):
                place = unsigned(column * n_dimensions + at)
                embedded[row, place] = low[at] + share * (high[at] - low[at])


@kernel
def _scatter(positions: Array, slopes: Array, by_table: Array) -> None:
    """The transpose of `_gather`."""
    n_dimensions = by_table.shape[2]
    for row in range(len(positions)):
        for column in range(len(by_table)):
            below = int(positions[row, column])
            share = positions[row, column] - np.float32(below)
            low, high = by_table[column, unsigned(below)], by_table[column, unsigned(below + 1)]
            for at in range(n_dimensions):
                slope = slopes[row, unsigned(column * n_dimensions + at)]
                low[at] += slope - share * slope
                high[at] += share * slope
