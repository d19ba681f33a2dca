"""The CART options that come from rpart and OpenCV."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sapwood import CARTClassifier, CARTRegressor
from tests.assertions import SUMMATION_TOLERANCE, assert_trees_equal
from tests.datasets import make_correlated_dataset

X, CODES = make_correlated_dataset(0, 300, 3)
LABELS = np.array(["ash", "elm", "oak"])[CODES]
Y_REGRESSION = make_correlated_dataset(0, 300)[1]
COST_MATRIX = np.array([[0, 1, 6], [1, 0, 1], [2, 1, 0]])


def test_priors_are_class_weights():
    priors = {"oak": 0.5, "ash": 0.2, "elm": 0.3}
    weight = {label: prior / np.mean(label == LABELS) for label, prior in priors.items()}
    expected = CARTClassifier(class_weight=weight, max_depth=4).fit(X, LABELS)
    for priors_argument in (
        priors,
        pd.Series(priors),
        [0.2, 0.3, 0.5],
        np.float32([0.2, 0.3, 0.5]).round(1),
    ):
        model = CARTClassifier(priors=priors_argument, max_depth=4).fit(X, LABELS)
        assert_allclose(model.tree_.value, expected.tree_.value, rtol=1e-6)
        assert_allclose(model.tree_.value[0, 0], [0.2, 0.3, 0.5], rtol=1e-6)


def test_costs_change_the_splits_and_the_decision_but_not_the_probabilities():
    model = CARTClassifier(costs=COST_MATRIX, max_depth=3).fit(X, LABELS)
    reweighted = CARTClassifier(max_depth=3).fit(X, LABELS, COST_MATRIX.sum(axis=1)[CODES])
    assert_array_equal(model.tree_.threshold, reweighted.tree_.threshold)
    assert_allclose(model.feature_importances_, reweighted.feature_importances_)
    assert_allclose(model.tree_.weighted_n_node_samples, model.tree_.n_node_samples)
    probabilities = pd.get_dummies(LABELS).groupby(model.apply(X)).transform("mean").to_numpy()
    assert_allclose(model.predict_proba(X), probabilities)
    assert_array_equal(
        model.predict(X), model.classes_[(probabilities @ COST_MATRIX).round(9).argmin(axis=1)]
    )
    assert (model.predict(X) != model.classes_[probabilities.argmax(axis=1)]).any()


def test_costs_accept_labels_and_any_scale():
    frame = pd.DataFrame(COST_MATRIX, ["ash", "elm", "oak"], ["ash", "elm", "oak"]).iloc[
        ::-1, [1, 0, 2]
    ]
    expected = CARTClassifier(costs=COST_MATRIX, cp=0.01).fit(X, LABELS)
    for costs in (
        {("ash", "oak"): 6, ("oak", "ash"): 2},
        frame,
        COST_MATRIX * 1e-200,
        COST_MATRIX * 1e200,
    ):
        model = CARTClassifier(costs=costs, cp=0.01).fit(X, LABELS)
        assert_trees_equal(model.tree_, expected.tree_, **SUMMATION_TOLERANCE)
        assert_array_equal(model.predict(X), expected.predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": [0.2, 0.2, 0.2]}, "priors must sum to 1"),
        ({"priors": [0.5, 0.5]}, "priors has shape"),
        ({"priors": [1.5, -0.5, 0]}, "priors must be finite and not negative"),
        ({"priors": {"ash": 0.5, "elm": 0.5}}, "priors names 2 classes"),
        ({"priors": "even"}, "'priors'"),
        ({"costs": {("ash", "Elm"): 2}}, "costs names the label 'Elm'"),
        ({"costs": {"ash": 2}}, r"\(true, predicted\)"),
        ({"costs": [[0, 1], [1, 0]]}, "costs has shape"),
        ({"costs": COST_MATRIX + 1}, "diagonal"),
        ({"costs": COST_MATRIX * [[1], [0], [1]]}, "true class 'elm'"),
        ({"costs": COST_MATRIX * np.nan}, "finite"),
        ({"cp": 0.1, "ccp_alpha": 0.1}, "ccp_alpha cannot be used together with cp"),
        ({"prune": "min", "ccp_alpha": 0.1}, "ccp_alpha cannot"),
        ({"cp": -1}, "'cp'"),
        ({"prune": True}, "'prune'"),
        ({"cv": 301}, "301 folds, but X has only n_samples=300"),
        ({"cv": 1}, "'cv'"),
        ({"cv": 2.5}, "'cv'"),
        ({"cv": []}, "'cv'"),
        ({"cv": [1, 2]}, "fold of 2 rows"),
        ({"cv": [1] * 300}, "two folds"),
        ({"cv": [([0, 1], [300])]}, "some of the 300 rows"),
        ({"missing": "drop"}, "'missing'"),
        ({"max_surrogates": -1}, "'max_surrogates'"),
        ({"max_exhaustive_levels": 60}, "'max_exhaustive_levels'"),
    ],
)
def test_invalid_parameters_raise_with_their_names(options, message):
    with pytest.raises(ValueError, match=message):
        CARTClassifier(**options).fit(X, LABELS)


@pytest.mark.parametrize(
    ("rpart_parameters", "sizes"),
    [
        ({}, (20, 7)),
        ({"minsplit": 5}, (5, 2)),
        ({"minsplit": 1}, (2, 1)),
        ({"minbucket": 4.0}, (12, 4)),
        ({"minsplit": 9, "minbucket": 1}, (9, 1)),
    ],
)
def test_minsplit_and_minbucket_are_coupled(rpart_parameters, sizes):
    model = CARTRegressor.rpart(**rpart_parameters)
    assert (model.min_samples_split, model.min_samples_leaf) == sizes


def test_unsupported_rpart_parameters_raise_with_their_names():
    with pytest.raises(TypeError, match="usesurrogate"):
        CARTClassifier.rpart(usesurrogate=1)
    with pytest.raises(TypeError, match="prior"):
        CARTRegressor.rpart(prior=[1])
    for name, value in ("xval", 1), ("xval", [[1]]), ("maxdepth", 0), ("split", "entropy"):
        with pytest.raises(ValueError, match=name):
            CARTClassifier.rpart(**{name: value})


def test_rpart_models_clone_and_pickle():
    model = CARTClassifier.rpart(xval=np.arange(300) % 3, loss=COST_MATRIX, split="information")
    for copied_model in (
        clone(model).fit(X, LABELS),
        pickle.loads(pickle.dumps(model.fit(X, LABELS))),
    ):
        assert_trees_equal(model.tree_, copied_model.tree_)
        assert_array_equal(model.cp_table_, copied_model.cp_table_)
        assert_array_equal(model.predict(X), copied_model.predict(X))
    assert np.isnan(CARTRegressor.rpart(xval=0).fit(X, Y_REGRESSION).cp_table_["xerror"]).all()


def test_prune_follows_its_rule_and_pruned_restores_the_full_tree():
    unpruned = CARTRegressor(cv=10).fit(X, Y_REGRESSION)
    table = unpruned.cp_table_
    min_error_row = table[table["xerror"].argmin()]
    one_se_row = table[table["xerror"] <= min_error_row["xerror"] + min_error_row["xstd"]][0]
    assert 0 < one_se_row["n_splits"] < min_error_row["n_splits"]
    for rule, row in ("min", min_error_row), ("1se", one_se_row):
        model = CARTRegressor(prune=rule).fit(X, Y_REGRESSION)
        assert (model.cp_, model.get_n_leaves()) == (row["cp"], row["n_splits"] + 1)
        assert_array_equal(model.cp_table_, table)
        assert_trees_equal(model.tree_, unpruned.pruned(rule=rule).tree_)
        assert_trees_equal(model.pruned(cp=0).tree_, unpruned.tree_)


def test_pruned_equals_a_refit_at_its_cp():
    model = CARTClassifier.rpart(cp=0.001, minsplit=6).fit(X, LABELS)
    predictions = model.predict(X)
    for n_leaves in 1, 2, 7, 12, 1000:
        pruned_model = model.pruned(n_leaves=n_leaves)
        expected_table = model.cp_table_[model.cp_table_["n_splits"] < n_leaves]
        assert pruned_model.get_n_leaves() == expected_table["n_splits"][-1] + 1
        assert_array_equal(pruned_model.cp_table_, expected_table)
        refitted = clone(pruned_model).fit(X, LABELS)
        assert_trees_equal(pruned_model.tree_, refitted.tree_)
        assert_array_equal(pruned_model.predict(X), refitted.predict(X))
        assert_allclose(pruned_model.feature_importances_, refitted.feature_importances_)
    assert model.pruned(0.05).cp_table_["cp"][-1] == 0.05
    assert_array_equal(model.predict(X), predictions)


def test_pruned_raises_without_cp_table_folds_or_a_single_argument():
    with pytest.raises(ValueError, match="no cp table"):
        CARTRegressor().fit(X, Y_REGRESSION).pruned(0.1)
    model = CARTRegressor(cp=0.01).fit(X, Y_REGRESSION)
    with pytest.raises(ValueError, match="needs folds"):
        model.pruned(rule="min")
    with pytest.raises(ValueError, match="exactly one"):
        model.pruned(0.1, n_leaves=3)


def test_rpart_model_descriptions_match_the_tree():
    model = CARTClassifier.rpart(loss=COST_MATRIX).set_params(prune="1se").fit(X, LABELS)
    assert model.to_text().count("first branch if") == len(model.tree_.surrogates.feature) > 0
    assert sum(rule.n_rows for rule in model.rules()) == len(X)
    for row, label in zip(X.to_dict("records")[:40], model.predict(X), strict=False):
        assert model.explain(row).prediction == label
    legend = model.plot_cp().get_legend_handles_labels()[1]
    assert f"1-SE rule: cp = {model.cp_:.3g}, splits = {model.get_n_leaves() - 1}" in legend


@pytest.mark.parametrize("scale", [1, 1e-100])
def test_growth_stops_where_all_residuals_are_small(scale):
    y, accuracy = Y_REGRESSION * scale, 0.8 * scale
    model = CARTRegressor(regression_accuracy=accuracy).fit(X, y)
    residuals = np.abs(y[:, None] - model.tree_.value[:, 0, 0]) * model.decision_path(X).toarray()
    assert_array_equal(residuals.max(axis=0) < accuracy, model.tree_.left < 0)


def test_more_exhaustive_levels_find_a_better_split():
    rng = np.random.default_rng(4)
    levels, y = pd.DataFrame({"x": rng.integers(0, 14, 400).astype(str)}), rng.integers(0, 6, 400)
    models = [
        CARTClassifier(max_depth=1, max_exhaustive_levels=max_levels).fit(levels, y)
        for max_levels in (13, 14)
    ]
    heuristic_loss, exhaustive_loss = (
        estimator.tree_.impurity[1:] @ estimator.tree_.n_node_samples[1:] for estimator in models
    )
    assert exhaustive_loss < heuristic_loss


def test_check_input_is_accepted_and_is_not_routed_metadata():
    model = CARTClassifier().fit(X, LABELS, check_input=False)
    for name in "predict", "predict_proba", "apply":
        assert_array_equal(getattr(model, name)(X, check_input=False), getattr(model, name)(X))
    assert model.decision_path(X, False).shape == (len(X), model.tree_.node_count)
    for estimator in model, CARTRegressor():
        assert "check_input" not in str(estimator.get_metadata_routing())


def test_friedman_mse_is_squared_error():
    with pytest.warns(FutureWarning, match="friedman_mse"):
        assert CARTRegressor(criterion="friedman_mse").criterion == "squared_error"
