"""Why a model answered as it did: each feature's contribution to each score."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.errors import ParameterError
from ensembles.explaining.sampled_shapley import sampled_shapley
from ensembles.explaining.tree_shap import ExplainedTrees, tree_shap
from ensembles.model.base import Model
from ensembles.model.calibration import ProbabilityMap
from ensembles.model.committee import Committee
from ensembles.model.ensemble import Ensemble
from ensembles.model.tree_ensemble import TreeEnsemble

Scale: TypeAlias = Literal["value", "probability", "log_odds", "softmax", "log"]


class Explanation(NamedTuple):
    """A row's contributions and the base value add up to its score. An output is a class."""

    base_values: Floats  # [output]
    contributions: Floats  # [row, output, feature]
    scores: Floats  # [row, output]
    scale: Scale
    exact: bool

    def calibrated(self, probability_map: ProbabilityMap | None) -> "Explanation":
        """The explanation of the probabilities that the map makes of these."""
        if probability_map is None:
            return self
        is_log_odds = self.scale != "probability"
        rescale = probability_map.rescale_log_odds if is_log_odds else probability_map.rescale
        rescaled = rescale(self.base_values, self.contributions, self.scores)
        return Explanation(*rescaled, self.scale, self.exact)


def is_exact(model: Model) -> bool:
    """Whether the model's scores are a sum of trees that test one column at a time."""
    if isinstance(model, Committee):
        return (
            model.aggregation != "median"
            and model.link == "identity"
            and model.vote_transform in ("value", "soft")
            and all(
                isinstance(member, Ensemble) and member.link == "identity" and is_exact(member)
                for member in model.members
            )
        )
    return (
        isinstance(model, TreeEnsemble)
        and model.aggregation != "median"
        and not len(model.trees.oblique_columns)
    )


def explain(
    model: Model,
    X: Floats,
    *,
    features: Ints | None = None,
    reference: Floats | None = None,
    rounds: int | None = None,
    n_threads: int = 1,
) -> Explanation:
    """Exact SHAP values where they apply, or else an estimate against the `reference` rows.

    `features` numbers the feature of each column, from 0, where several columns make up one.
    """
    players = np.arange(model.n_features) if features is None else np.asarray(features, np.int64)
    if players.shape != (model.n_features,) or players.min() < 0:
        raise ParameterError(f"features must number each of the {model.n_features} columns.")
    if isinstance(model, TreeEnsemble) and is_exact(model):
        return _explain_trees(model, X, players, rounds, n_threads)
    scores = model.predict(X, rounds, n_threads)
    scale: Scale = "probability" if model.n_classes else "value"
    if isinstance(model, Committee) and is_exact(model):
        return Explanation(
            *_mean_of_members(model, X, players, rounds, n_threads), scores, scale, exact=True
        )
    if reference is None:
        raise ParameterError(
            "This model has no exact SHAP values; give reference rows for a sampled estimate."
        )
    base_values, contributions = sampled_shapley(model, X, players, reference, rounds, n_threads)
    return Explanation(base_values, contributions, scores, scale, exact=False)


def _explain_trees(
    model: TreeEnsemble, X: Floats, players: Ints, rounds: int | None, n_threads: int
) -> Explanation:
    scores = model.scores(X, rounds)
    n_rounds, each = rounds or model.n_rounds, model.trees_per_round
    explained = ExplainedTrees(model.trees, n_rounds * each, model.trees_in_turn, players)
    means, contributions = tree_shap(explained, model.scorer.binner, X, n_threads)
    factor = model.factors[n_rounds - 1]
    base_values = (model.base + means) * factor
    contributions *= factor
    if (column := model.exposure_column) is not None:
        offset = np.log(np.maximum(X[:, column, None], np.finfo(float).tiny))
        contributions[:, :, players[column]] += offset
        scores += offset
    if model.n_classes == 2:
        # The trees score the second class. The first class's values are their opposites.
        whole = 1.0 if model.link == "identity" else 0.0
        base_values = np.append(whole - base_values, base_values)
        scores = np.hstack([whole - scores, scores])
        contributions = np.hstack([0.0 - contributions, contributions])
    return Explanation(base_values, contributions, scores, _scale(model), exact=True)


def _mean_of_members(
    model: Committee, X: Floats, players: Ints, rounds: int | None, n_threads: int
) -> tuple[Floats, Floats]:
    votes = model.votes[:rounds]
    base_values = np.zeros(model.n_outputs)
    contributions = np.zeros((len(X), model.n_outputs, players.max() + 1))
    for member, share in zip(model.members, votes / votes.sum(), strict=False):
        own = explain(member, X, features=players, n_threads=n_threads)
        base_values += share * own.base_values
        contributions += share * own.contributions
    return base_values, contributions


def _scale(model: TreeEnsemble) -> Scale:
    if model.link == "identity":
        return "probability" if model.n_classes else "value"
    return "log_odds" if model.link == "logit" else model.link
