import numpy as np
import pytest
from sklearn.datasets import make_classification, make_hastie_10_2
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

import ensembles as e
from ensembles.model.additive import Additive
from ensembles.model.output_codes import OutputCodeModel


def test_a_code_of_distance_four_corrects_one_error():
    code = np.array([list(word) for word in ["1111111", "0000111", "0011001", "0101010"]], np.int8)
    members = [Additive.constant(1, 2, np.eye(2)[int(bit)]) for bit in "0111111"]
    model = OutputCodeModel(
        n_features=1, n_classes=4, code=code, decoding="hamming", members=members
    )
    row = np.zeros((1, 1))
    distances = sum(model.distances(one.predict(row), at) for at, one in enumerate(members))
    assert (model.min_distance, model.corrects) == (4, 1)
    assert distances[:, 0].tolist() == [1, 3, 3, 3]
    assert model.predict(row).argmax() == 0
    exhaustive = e.OutputCodeClassifier(e.DecisionTreeClassifier()).fit(np.eye(4), range(4))
    assert np.array_equal(exhaustive.code_book_, code)


def test_boosted_stumps_learn_nested_spheres():
    X, y = make_hastie_10_2(12_000, random_state=1)

    def error(**params):
        boost = e.AdaBoostClassifier(**params).fit(X[:2000], y[:2000])
        return 1 - boost.score(X[2000:], y[2000:])

    assert error(n_estimators=1) == pytest.approx(0.46, abs=0.02)
    assert 0.095 < error(n_estimators=400) < 0.125
    assert error(n_estimators=400, variant="real") == pytest.approx(0.06, abs=0.01)


@pytest.mark.parametrize("own_trees", [True, False])
@pytest.mark.parametrize(("n_classes", "learning_rate"), [(2, 1.0), (2, 0.3), (4, 1.0)])
def test_discrete_adaboost_matches_scikit_learn_round_by_round(n_classes, learning_rate, own_trees):
    X, y = make_classification(250, 6, n_informative=4, n_classes=n_classes, random_state=3)
    weight = np.random.default_rng(0).uniform(0.5, 1.5, 250)  # uneven weights leave no ties
    params = {"n_estimators": 40, "learning_rate": learning_rate}
    learner = {"max_depth": 1} if own_trees else {"estimator": DecisionTreeClassifier(max_depth=1)}
    ours = e.AdaBoostClassifier(**learner, **params).fit(X, y, weight)
    theirs = AdaBoostClassifier(random_state=0, **params).fit(X, y, weight)
    np.testing.assert_allclose(ours.estimator_errors_, theirs.estimator_errors_, rtol=1e-8)
    np.testing.assert_allclose(2 * ours.estimator_weights_, theirs.estimator_weights_, rtol=1e-8)
    assert np.array_equal(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))
