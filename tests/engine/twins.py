"""Slow and plain versions of what the kernels do, on raw values and in floats."""

from itertools import combinations

import numpy as np

from ensembles.model.nodes import CATEGORY, LEAF, NUMBER_MISSING_RIGHT, OBLIQUE


def code_of(value, edges, n_levels):
    if n_levels:
        return int(value) + 1 if 0 <= value < n_levels and value % 1 == 0 else 0
    return 0 if np.isnan(value) else 1 + int((edges < value).sum())


def threshold(model, index):
    trees = model.trees
    _, column, operand, _ = trees.nodes[index].item()
    position = operand + 256 * (int(trees.detail[index]) if len(trees.detail) else 0)
    return trees.thresholds[trees.threshold_starts[column] + position]


def goes_right(model, index, X):
    trees, node = model.trees, model.trees.nodes[index]
    values = X[:, node["column"]]
    if node["kind"] == OBLIQUE:
        mix = trees.detail[index]
        columns, (*weights, limit) = trees.oblique_columns[mix], trees.oblique_weights[mix]
        offsets = np.nan_to_num(X[:, columns] - trees.centers[columns])
        return sum(w * offset for w, offset in zip(weights, offsets.T, strict=True)) > limit
    if node["kind"] == CATEGORY:
        words, n_levels = trees.level_sets[trees.detail[index] :], trees.n_levels
        codes = [code_of(value, None, n_levels[node["column"]]) for value in values]
        if operand := int(node["operand"]):
            return np.isin(codes, words[: operand // 2].tolist()) != operand % 2
        return np.array([int(words[code // 64]) >> code % 64 & 1 for code in codes], bool)
    gap_side = node["kind"] == NUMBER_MISSING_RIGHT
    return np.where(np.isnan(values), gap_side, values > threshold(model, index))


def visits(model, X, tree=0, rows=None):
    """Each node of a tree as (index, depth, its rows, which of them go right or None at a leaf)."""
    waiting = [(model.trees.roots[tree], 0, np.arange(len(X)) if rows is None else rows)]
    while waiting:
        index, depth, rows = waiting.pop()
        node = model.trees.nodes[index]
        right = None if node["kind"] == LEAF else goes_right(model, index, X[rows])
        yield index, depth, rows, right
        if right is not None:
            waiting.append((node["child"], depth + 1, rows[~right]))
            waiting.append((node["child"] + 1, depth + 1, rows[right]))


def leaf_values(model, X, tree):
    values = np.empty((len(X), model.trees.values.shape[1]))
    for index, _, rows, right in visits(model, X, tree):
        if right is None:
            values[rows] = model.trees.values[model.trees.nodes[index]["child"]]
    return values


def quantile(values, weights, share=0.5):
    """The least value with that share of the weight at or below it."""
    needed = share * weights.sum() * (1 - 1e-12)
    return min(value for value in values if weights[values <= value].sum() >= needed)


def probabilities(scores):
    """From log-odds [row, 1], or from a score for each class."""
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def predict(model, X, rounds):
    each = model.trees_per_round
    said = np.array([leaf_values(model, X, tree) for tree in range(rounds * each)])
    if model.aggregation == "median":
        return np.array([[quantile(values, model.votes[:rounds])] for values in said[:, :, 0].T])
    scores = np.tile(model.base, (len(X), 1))
    for tree, values in enumerate(said):
        scores[:, tree % each :: each] += model.votes[tree] * values
    scores *= model.factors[rounds - 1]
    if model.link in ("logit", "softmax"):
        return probabilities(scores)
    return np.column_stack([1 - scores, scores]) if model.n_classes == 2 else scores


def error(predictions, y, weight):
    """The share of wrong rows, or the RMSE."""
    if predictions.shape[1] > 1:
        return np.average(predictions.argmax(axis=1) != y, weights=weight)
    return np.sqrt(np.average((predictions[:, 0] - y) ** 2, weights=weight))


def impurity(data, criterion, weight=None):
    """A function from rows to their impurity times their weight."""
    weight = data.weight if weight is None else weight

    def of(rows):
        y, own = data.y[rows], weight[rows]
        if criterion == "squared_error":
            return own @ (y - own @ y / own.sum()) ** 2
        shares = np.bincount(y, own) / own.sum()
        shares = shares[shares > 0]
        return own.sum() * (
            1 - shares @ shares if criterion == "gini" else -shares @ np.log(shares)
        )

    return of


def gain(cost, rows, right):
    return cost(rows) - cost(rows[right]) - cost(rows[~right])


def sides(values, is_category):
    """Every way to part a column's rows in two, a number's by rising threshold."""
    missing = np.isnan(values)
    known = np.unique(values[~missing])
    if is_category:
        subsets = (s for size in range(len(known)) for s in combinations(known, size + 1))
        ways = [np.isin(values, subset) for subset in subsets]
    else:
        ways = [values > value for value in known[:-1]]
        ways += [(values > value) | missing for value in known] if missing.any() else []
    return [right for right in ways if 0 < right.sum() < len(values)]


def splits(data, cost, rows, may_be_leaf=len):
    """Every allowed split of the rows as (gain, column, which rows go right)."""
    return [
        (gain(cost, rows, right), column, right)
        for column in range(data.n_features)
        for right in sides(data.X[rows, column], data.categorical[column])
        if may_be_leaf(rows[right]) and may_be_leaf(rows[~right])
    ]


def best_gain(*arguments):
    return max((split[0] for split in splits(*arguments)), default=-np.inf)
