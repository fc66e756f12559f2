"""The one table of algorithms. A new method is a file beside this one and a line here."""

from ensembles.methods.adaboost import AdaBoostClassification
from ensembles.methods.adaboost_r2 import AdaBoostRegression
from ensembles.methods.bagging import BaggingClassification, BaggingRegression
from ensembles.methods.base import Method
from ensembles.methods.gradient_boosting import (
    GradientBoostingClassification,
    GradientBoostingRegression,
)
from ensembles.methods.linear import LinearClassification, LinearRegression
from ensembles.methods.mlp import MLPClassification, MLPRegression
from ensembles.methods.naive_bayes import NaiveBayes
from ensembles.methods.output_codes import OutputCodes
from ensembles.methods.random_forest import RandomForestClassification, RandomForestRegression
from ensembles.methods.stacking import StackingClassification, StackingRegression
from ensembles.methods.tree import TreeClassification, TreeRegression
from ensembles.methods.voting import VotingClassification, VotingRegression

ALGORITHMS: dict[str, dict[str, type[Method]]] = {
    "adaboost": {"classification": AdaBoostClassification, "regression": AdaBoostRegression},
    "bagging": {"classification": BaggingClassification, "regression": BaggingRegression},
    "random_forest": {
        "classification": RandomForestClassification,
        "regression": RandomForestRegression,
    },
    "gradient_boosting": {
        "classification": GradientBoostingClassification,
        "regression": GradientBoostingRegression,
    },
    "output_codes": {"classification": OutputCodes},
    "voting": {"classification": VotingClassification, "regression": VotingRegression},
    "stacking": {"classification": StackingClassification, "regression": StackingRegression},
    "tree": {"classification": TreeClassification, "regression": TreeRegression},
    "linear": {"classification": LinearClassification, "regression": LinearRegression},
    "mlp": {"classification": MLPClassification, "regression": MLPRegression},
    "naive_bayes": {"classification": NaiveBayes},
}
