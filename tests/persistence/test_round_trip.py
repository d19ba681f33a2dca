import os
import pickle
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import sapwood
from sapwood import CARTClassifier, CARTRegressor
from sapwood._persistence.records import NotSaved
from tests.persistence.examples import EXAMPLES, LABELS, X


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.sapwood"


def save_and_load(model, path):
    model.save(path)
    return sapwood.load(path)


@pytest.mark.parametrize("name", EXAMPLES)
def test_model_round_trips_through_file_pickle_and_joblib(name, path):
    model = clone(EXAMPLES[name][0]).fit(X, EXAMPLES[name][1])
    joblib.dump(model, path.with_suffix(".joblib"))
    mapped = joblib.load(path.with_suffix(".joblib"), mmap_mode="r")
    model.save(path)
    written = path.read_bytes()
    for copy in sapwood.load(path), pickle.loads(pickle.dumps(model)), mapped:
        assert type(copy) is type(model)
        assert_equal(copy.get_params(), model.get_params())
        assert copy.schema_ == model.schema_
        assert_array_equal(copy.predict(X), model.predict(X), strict=True)
        copy.save(path)
        assert path.read_bytes() == written


PAIRS = [
    ["ash", "木"],
    [b"a", b"b"],
    [False, True],
    [1.0, 2.0],
    [1, 2**70],
    [Decimal(1), Decimal(2)],
    [date(2020, 1, 1), date(2021, 1, 1)],
    [datetime(2020, 1, 1, 1), datetime(2020, 1, 1, 2)],
    [datetime(2020, 1, 1, 1, tzinfo=UTC), datetime(2020, 1, 1, 2, tzinfo=UTC)],
    [timedelta(-1, 5), timedelta(2)],
]


@pytest.mark.parametrize("pair", PAIRS)
def test_labels_and_levels_keep_their_values(pair, path):
    for values in pair, np.array(pair), pd.Series(pair):
        frame = pd.DataFrame({"c": values})
        model = CARTClassifier(categorical_features=["c"]).fit(frame, values)
        loaded = save_and_load(model, path)
        assert loaded.schema_ == model.schema_
        assert_array_equal(loaded.predict(frame), model.classes_, strict=True)


def test_multi_output_labels_round_trip(path):
    y = [["a", "x"], ["b", "y"], ["c", "x"]]
    rows = [[1], [2], [3]]
    assert save_and_load(CARTClassifier().fit(rows, y), path).predict(rows).tolist() == y


def test_wide_schema_is_stored_compactly(path):
    model = CARTRegressor().fit(sparse.eye(2, 10_000), [0, 1])
    assert save_and_load(model, path).n_features_in_ == 10_000
    assert path.stat().st_size < 50_000


@pytest.mark.parametrize(
    "value",
    [
        {("bad", "good"): np.inf, 1: np.float32(2), None: -np.inf},
        [(np.arange(3), np.arange(0))],
        np.array([(0.5, 1), (0.25, 2)], [("cp", float), ("n_splits", int)]),
        np.arange(6, dtype=">i2").reshape(2, 3).T,
        {1, 2},
        (np.datetime64("2020-01-01"), np.True_, "\ud800"),
    ],
)
def test_builtin_and_numpy_values_round_trip(value, path):
    model = CARTRegressor().fit([[0]], [0])
    model.extra_ = value
    assert_equal(save_and_load(model, path).extra_, value)


@pytest.mark.parametrize("value", [np.random.RandomState(0), np.random.default_rng(0), KFold(3)])
def test_generator_or_splitter_is_saved_as_placeholder_but_pickled(value, path):
    model = CARTRegressor().fit([[0]], [0]).set_params(random_state=value)
    loaded = save_and_load(model, path)
    assert loaded.random_state == NotSaved(str(value))
    assert type(pickle.loads(pickle.dumps(model)).random_state) is type(value)
    with pytest.raises((ValueError, TypeError), match="random_state"):
        loaded.set_params(splitter="random").fit([[0], [1]], [0, 1])


def test_a_deep_tree_needs_no_recursion(path):
    x = np.arange(3000)
    model = CARTClassifier().fit(x[:, None], x % 2)
    unpickled = pickle.loads(pickle.dumps(model))
    assert save_and_load(model, path).get_depth() == unpickled.get_depth() == 2999


def test_pickle_excludes_caches():
    model = CARTClassifier().fit(X, LABELS)
    initial_size = len(pickle.dumps(model))
    model.predict(X), model.decision_path(X)
    assert len(pickle.dumps(model)) == initial_size


def test_failed_save_leaves_the_existing_file_unchanged(path, monkeypatch):
    class Subclass(CARTClassifier):
        pass

    def raise_disk_full(descriptor):
        raise OSError("No space left on device")

    CARTRegressor().fit([[0]], [0]).save(path)
    old = path.read_bytes()
    with pytest.raises(NotFittedError):
        CARTClassifier().save(path)
    with pytest.raises(TypeError, match="not Subclass"):
        Subclass().fit([[0]], [0]).save(path)
    with pytest.raises(TypeError, match=r"classes_: .* Interval"):
        CARTClassifier().fit([[0]], pd.cut([1], [0, 2])).save(path)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        CARTClassifier().fit([[0]], [0]).save(path)
    assert path.read_bytes() == old
    assert list(path.parent.iterdir()) == [path]


def test_overwriting_preserves_permissions_and_symlinks(path):
    CARTRegressor().fit([[0]], [0]).save(str(path))
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    CARTRegressor().fit([[0]], [7]).save(link)
    assert sapwood.load(path).predict([[0]]) == 7
    assert path.stat().st_mode & 0o777 == 0o600
