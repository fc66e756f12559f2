"""The methods as scikit-learn estimators. Each takes its parameters from its method."""

from typing import Any

from ensembles.arrays import Array
from ensembles.estimators.auto import AutoClassifier as AutoClassifier
from ensembles.estimators.auto import AutoRegressor as AutoRegressor
from ensembles.estimators.base import Classifier, Regressor
from ensembles.estimators.mixins import Bagged, Boosted, BoostedClasses, Importances, NamedMembers
from ensembles.methods import (
    adaboost,
    adaboost_r2,
    bagging,
    gradient_boosting,
    linear,
    mlp,
    naive_bayes,
    output_codes,
    random_forest,
    stacking,
    tree,
    voting,
)
from ensembles.model.output_codes import OutputCodeModel


class AdaBoostClassifier(BoostedClasses, adaboost.AdaBoostClassification):
    """AdaBoost: discrete (SAMME), real (SAMME.R) or LogitBoost."""


class AdaBoostRegressor(Regressor, Boosted, adaboost_r2.AdaBoostRegression):
    """AdaBoost.R2, which predicts the weighted median of its members."""


class BaggingClassifier(Classifier, Bagged, bagging.BaggingClassification):
    """The vote of learners fitted to bootstrap samples."""


class BaggingRegressor(Regressor, Bagged, bagging.BaggingRegression):
    """The mean of learners fitted to bootstrap samples."""


class RandomForestClassifier(Classifier, Bagged, random_forest.RandomForestClassification):
    """The vote of bagged trees whose splits are partly random."""


class RandomForestRegressor(Regressor, Bagged, random_forest.RandomForestRegression):
    """The mean of bagged trees whose splits are partly random."""


class GradientBoostingClassifier(BoostedClasses, gradient_boosting.GradientBoostingClassification):
    """Gradient boosting on the log loss or the exponential loss."""


class GradientBoostingRegressor(Regressor, Boosted, gradient_boosting.GradientBoostingRegression):
    """Gradient boosting on the squared, absolute, Huber, quantile, Poisson, gamma or Tweedie loss.

    For the last three, `exposure` is the name or position of a column of `X` that predictions are
    proportional to.
    """

    exposure: str | int | None = None

    def _given(self) -> dict[str, Any]:
        # scikit-learn's checks and users' grids set `alpha` whatever the loss.
        unused = () if self.loss in ("huber", "quantile") else ("alpha",)
        return {name: value for name, value in super()._given().items() if name not in unused}


class OutputCodeClassifier(Classifier, output_codes.OutputCodes):
    """A binary learner for each column of an error-correcting code."""

    @property
    def code_book_(self) -> Array:
        """[class, column]: 0, 1, or -1 where a column ignores a class."""
        return self._model_as(OutputCodeModel).code

    @property
    def min_distance_(self) -> int:
        return self._model_as(OutputCodeModel).min_distance

    @property
    def corrects_(self) -> int:
        return self._model_as(OutputCodeModel).corrects


class VotingClassifier(Classifier, NamedMembers, voting.VotingClassification):
    """The weighted vote of different classifiers."""


class VotingRegressor(Regressor, NamedMembers, voting.VotingRegression):
    """The weighted mean of different regressors."""


class StackingClassifier(Classifier, NamedMembers, stacking.StackingClassification):
    """A final classifier over the out-of-fold probabilities of others."""


class StackingRegressor(Regressor, NamedMembers, stacking.StackingRegression):
    """A final regressor over the out-of-fold predictions of others."""


class DecisionTreeClassifier(Classifier, Importances, tree.TreeClassification):
    """One classification tree."""


class DecisionTreeRegressor(Regressor, Importances, tree.TreeRegression):
    """One regression tree."""


class LinearClassifier(Classifier, linear.LinearClassification):
    """Logistic regression that takes missing values, categories and unscaled numbers."""

    @property
    def n_iter_(self) -> int:
        return int(self.history_.get("n_iter", [0])[0])


class LinearRegressor(Regressor, linear.LinearRegression):
    """Ridge regression that takes missing values, categories and unscaled numbers."""


class MLPClassifier(Classifier, mlp.MLPClassification):
    """The mean log-odds of small neural networks that take missing values and categories."""


class MLPRegressor(Regressor, mlp.MLPRegression):
    """The mean of small neural networks that take missing values and categories."""


class NaiveBayesClassifier(Classifier, naive_bayes.NaiveBayes):
    """Naive Bayes over numbers, categories and missing values."""
