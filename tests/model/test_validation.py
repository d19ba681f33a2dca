import pickle
from dataclasses import is_dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sapwood._data.schema import Feature, Kind, Schema
from sapwood._model.member import Member
from sapwood._model.tree import LevelTables, Surrogates, Tree
from sapwood._model.validation import check_against_schema
from sapwood._persistence import records


def as_int32(*values):
    return np.array(values, np.int32)


def make_tree():
    """Return a tree with a threshold and two surrogates at the root, then a three-way split."""
    return Tree(
        n_features=2,
        feature=as_int32(0, 1, -2, -2, -2, -2),
        threshold=np.array([0.5, np.nan, -2, -2, -2, -2]),
        left=as_int32(1, 3, -1, -1, -1, -1),
        right=as_int32(2, 5, -1, -1, -1, -1),
        missing=as_int32(1, -1, 0, 0, 0, 0),
        value=np.arange(6.0).reshape(6, 1, 1),
        impurity=np.zeros(6),
        n_node_samples=as_int32(4, 3, 1, 1, 1, 1),
        weighted_n_node_samples=np.array([4.0, 3, 1, 1, 1, 1]),
        levels=LevelTables(np.array([0, 0, 3, 3, 3, 3, 3]), as_int32(0, 1, 2), as_int32(0, 1, 2)),
        surrogates=Surrogates(
            start=np.array([0, 2, 2, 2, 2, 2, 2]),
            gain=np.zeros(6),
            margin=np.zeros(2),
            feature=as_int32(1, 0),
            threshold=np.array([np.nan, 1.0]),
            flipped=np.array([False, True]),
            agreement=np.ones(2),
            adjusted=np.ones(2),
            levels=LevelTables(np.array([0, 2, 2]), as_int32(0, 2), as_int32(1, 0)),
        ),
    )


def replace_field(record, path, transform):
    name, _, rest = path.partition(".")
    old = getattr(record, name)
    new = replace_field(old, rest, transform) if rest else transform(old)
    return replace(record, **{name: new})


def test_a_pickle_holds_the_fields_and_no_caches():
    tree = make_tree()
    assert tree.max_depth == 2
    copy = pickle.loads(pickle.dumps(tree))
    assert "depth" not in vars(copy)
    assert not copy.left.flags.writeable
    assert_array_equal(copy.surrogates.levels.code, [0, 2])


@pytest.mark.parametrize(
    ("path", "index", "invalid", "message"),
    [
        ("right", 1, 10**9, "not later nodes"),
        ("left", 1, 0, "not later nodes"),
        ("left", 1, 2, "two parents"),
        ("left", 2, -5, "not later nodes"),
        ("left", 1, 4, "Node 3 has no parent"),
        ("right", 0, 1, "not two children"),
        ("feature", 0, 2, "feature that the table lacks"),
        ("feature", 0, -2, "feature that the table lacks"),
        ("missing", 0, 2, "no branch for missing"),
        ("missing", 0, -2, "no branch for missing"),
        ("weighted_n_node_samples", 1, 0, "no branch for missing"),
        ("weighted_n_node_samples", 2, np.nan, "impossible weight"),
        ("threshold", 0, np.nan, "threshold or levels"),
        ("threshold", 1, 0, "not two children"),
        ("threshold", 0, -np.inf, "below every value"),
        ("value", 3, np.inf, "not finite"),
        ("levels.start", 1, -1, "offsets"),
        ("levels.start", 6, 4, "offsets"),
        ("levels.code", 1, 0, "out of order"),
        ("levels.branch", 0, 3, "branch that its node lacks"),
        ("surrogates.start", 1, 1, "without two children"),
        ("surrogates.feature", 1, 2, "feature that the table lacks"),
        ("surrogates.threshold", 0, 0, "threshold or levels"),
        ("surrogates.levels.branch", 0, 2, "branch that its node lacks"),
    ],
)
def test_invalid_array_element_raises(path, index, invalid, message):
    def transform(array):
        array = array.copy()
        array[index] = invalid
        return array

    with pytest.raises(ValueError, match=message):
        pickle.loads(pickle.dumps(replace_field(make_tree(), path, transform)))


def iterate_array_paths(record, prefix=""):
    for name, value in vars(record).items():
        if isinstance(value, np.ndarray):
            yield prefix + name
        elif is_dataclass(value):
            yield from iterate_array_paths(value, f"{prefix}{name}.")


@pytest.mark.parametrize("path", [*iterate_array_paths(make_tree())])
def test_invalid_length_shape_or_dtype_raises(path):
    for transform in lambda a: a[:-1], lambda a: a[:, None], lambda a: a.astype(np.float16), list:
        with pytest.raises(ValueError, match=r"shape|length|offsets|type|root"):
            pickle.loads(pickle.dumps(replace_field(make_tree(), path, transform)))


def test_non_native_byte_order_is_converted():
    swapped = replace_field(make_tree(), "left", lambda a: a.astype(a.dtype.newbyteorder()))
    assert_array_equal(pickle.loads(pickle.dumps(swapped)).left, make_tree().left, strict=True)


def test_unknown_format_version_raises(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(records, "FORMAT_VERSION", 99)
        pickled = pickle.dumps(make_tree())
    with pytest.raises(ValueError, match=r"version 99, .* versions 1 to 2"):
        pickle.loads(pickled)


def test_tree_is_checked_against_its_schema():
    two, three = (Feature(Kind.CATEGORY, levels) for levels in (("a", "b"), ("a", "b", "c")))
    check_against_schema(Member(make_tree()), Schema((Feature(), three)))
    for features, message in [
        ((Feature(),), "width"),
        ((Feature(), two), "level that its column lacks"),
        ((three, three), "unordered category"),
    ]:
        with pytest.raises(ValueError, match=message):
            check_against_schema(Member(make_tree()), Schema(features))
