import json
import os
import pickle
import random
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone

import sapwood
from sapwood._data.schema import Feature, Kind
from sapwood._persistence import container
from sapwood._persistence.container import read_file, write_file
from tests.persistence.examples import EXAMPLES, VERSION_1_DIRECTORY, X

CLASSIFIER = VERSION_1_DIRECTORY / "cart-classifier.sapwood"


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # Thousands of files are written.
    return tmp_path / "model.sapwood"


def override_stored_attribute(model, name, value, monkeypatch):
    """Make `save` and pickle store `value`, unchecked, as the fitted attribute `name`."""
    state = model.__getstate__() | {name: value}
    monkeypatch.setattr(type(model), "__getstate__", lambda self: state)


def is_rejected_or_usable(path):
    """Return whether `load` rejects the file; if not, its model must work."""
    try:
        model = sapwood.load(path)
    except ValueError:
        return True
    schema = model.schema_
    rows = X.set_axis(schema.names, axis=1) if schema.names else X.to_numpy()
    try:
        leaves = model.apply(rows)
    except ValueError as error:
        message = str(error)
    else:
        assert (model.tree_.left[leaves] == -1).all()
        assert len(model.predict(rows)) == model.decision_path(rows).shape[0] == len(X)
        assert model.to_text()
        return False
    assert "in fit, but now holds" in message  # The corruption changed a column's kind.
    return False


def test_truncated_or_bit_flipped_file_raises(path):
    original = CLASSIFIER.read_bytes()
    rng = random.Random(0)
    corrupted = [original[:end] for end in [*range(48), *range(48, len(original), 29), -1]]
    for offset in [*range(32), *rng.sample(range(len(original)), 300), -1]:
        flipped = bytearray(original)
        flipped[offset] ^= 1 << rng.randrange(8)
        corrupted.append(flipped)
    for content in *corrupted, original + b"\0", pickle.dumps(sapwood.load(CLASSIFIER)):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="Cannot load"):
            sapwood.load(path)


def test_unknown_format_version_is_reported(path, monkeypatch):
    monkeypatch.setattr(container, "FORMAT_VERSION", 3)
    sapwood.load(CLASSIFIER).save(path)
    with pytest.raises(ValueError, match=r"version 3, .* versions 1 to 2"):
        sapwood.load(path)


@pytest.mark.parametrize("name", EXAMPLES)
def test_corrupted_arrays_with_a_valid_checksum_never_crash(name, path):
    clone(EXAMPLES[name][0]).fit(X, EXAMPLES[name][1]).save(path)
    _, header, data = read_file(path)
    rng = random.Random(1)
    outcomes = []
    for _ in range(250):
        words = data.view(np.int32).copy()
        for _ in range(rng.choice([1, 1, 3])):
            invalid = [-(2**31), -2, -1, 0, 1, 2, rng.randrange(40), 10**9, 0x7FF80000]
            words[rng.randrange(len(words))] = rng.choice(invalid)
        write_file(path, header, [words.view(np.uint8)])
        outcomes.append(is_rejected_or_usable(path))
    assert set(outcomes) == {True, False}


def list_entries(document):
    """Return every (container, key) in a JSON document."""
    entries, stack = [], [document]
    while stack:
        item = stack.pop()
        if isinstance(item, dict | list):
            keys = list(item) if isinstance(item, dict) else range(len(item))
            entries += [(item, key) for key in keys]
            stack += [item[key] for key in keys]
    return entries


JSON_VALUES = [None, True, -1, 0, 2**31, 2**80, 0.5, "", "|O", "<f4", "load", "date", [], {}, [0]]


@pytest.mark.parametrize("name", EXAMPLES)
def test_corrupted_header_with_a_valid_checksum_never_crashes(name, path):
    clone(EXAMPLES[name][0]).fit(X, EXAMPLES[name][1]).save(path)
    _, header, data = read_file(path)
    rng = random.Random(2)
    outcomes = []
    for _ in range(400):
        document = json.loads(header)
        (parent, key), (other, other_key) = rng.sample(list_entries(document), 2)
        action = rng.choice(["replace", "replace", "copy", "delete"])
        if action == "delete":
            del parent[key]
        elif action == "copy":
            parent[key] = json.loads(json.dumps(other[other_key]))
        else:
            parent[key] = rng.choice(JSON_VALUES)
        write_file(path, json.dumps(document).encode(), [data])
        outcomes.append(is_rejected_or_usable(path))
    assert set(outcomes) == {True, False}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"CARTClassifier"', b'"load"', "not one of sapwood's estimators"),
        (b'"CARTClassifier"', b'"CARTRegressor"', "Cannot load"),
        (b'"Tree"', b'"pathlib.Path"', "record 'pathlib.Path' is unknown"),
        (b'"classes_"', b'"__class__"', "not a fitted attribute"),
        (b'"<f8"', b'"|O"', "unknown dtype"),
        (b'"shape":[', b'"shape":[1000000000000,', "past the end"),
        (b'"parameters":', b'"parameters":' + b"[" * 100_000, "malformed"),
    ],
    ids=range(7),
)
def test_header_cannot_import_code_or_force_large_allocations(old, new, message, path):
    _, header, data = read_file(CLASSIFIER)
    write_file(path, header.replace(old, new, 1), [data])
    with pytest.raises(ValueError, match=message):
        sapwood.load(path)


@pytest.mark.parametrize(("field", "invalid"), [("left", 10**9), ("left", 0), ("feature", 5)])
def test_corrupted_tree_raises_from_file_and_pickle(field, invalid, path, monkeypatch):
    model = sapwood.load(CLASSIFIER)
    array = getattr(model.tree_, field).copy()
    array[0] = invalid
    override_stored_attribute(model, "tree_", replace(model.tree_, **{field: array}), monkeypatch)
    model.save(path)
    with pytest.raises(ValueError, match="Node 0"):
        sapwood.load(path)
    with pytest.raises(ValueError, match="Node 0"):
        pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("invalid", [-1, 2**31, 2**62, 2**80])
@pytest.mark.parametrize(("component", "field"), [("tree", "n_features"), ("ruleset", "default")])
def test_a_pickled_integer_of_any_size_is_checked(component, field, invalid):
    trial = sapwood.load(VERSION_1_DIRECTORY / "c50-boosted-rules.sapwood").trials_[0]
    trial = replace(trial, **{component: replace(getattr(trial, component), **{field: invalid})})
    with pytest.raises(ValueError, match=r"class|features"):
        pickle.loads(pickle.dumps(trial))


@pytest.mark.parametrize("name", ["tree_", "full_tree_", "trials_"])
def test_pickled_n_features_cannot_force_a_large_allocation(name, monkeypatch):
    model = sapwood.load(VERSION_1_DIRECTORY / "c50-boosted-rules.sapwood")
    wide = replace(model.tree_, n_features=2**31 - 1)
    value = (replace(model.trials_[0], tree=wide),) if name == "trials_" else wide
    override_stored_attribute(model, name, value, monkeypatch)
    with pytest.raises(ValueError, match="width"):
        pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("feature", [Feature(Kind.BOOLEAN), Feature(Kind.ORDERED, ("low", "high"))])
def test_fuzzy_interval_is_checked_against_its_feature(feature, path):
    x = np.arange(40.0)[:, None]
    model = sapwood.C50Classifier(fuzzy=True).fit(x, x[:, 0] > 19)
    model.model_ = replace(model.model_, schema=replace(model.schema_, features=(feature,)))
    model.save(path)
    with pytest.raises(ValueError, match="band does not suit"):
        sapwood.load(path)


def test_fuzzy_interval_of_a_boolean_feature_round_trips(path):
    x = np.arange(40)[:, None] > 19
    model = sapwood.C50Classifier(fuzzy=True).fit(x, x[:, 0])
    model.save(path)
    assert sapwood.load(path).trials_[0].bands[0].tolist() == [0, 1]


def test_tree_is_checked_against_schema_and_classes(path, monkeypatch):
    model = sapwood.load(CLASSIFIER)
    features = model.schema_.features

    def replace_levels(*levels):
        wood = Feature(Kind.CATEGORY, levels)
        return replace(model.schema_, features=(features[0], wood, *features[2:]))

    for name, invalid, message in [
        ("classes_", model.classes_[:2], "do not fit the classes"),
        ("classes_", model.classes_[[0, 0, 1]], "distinct labels"),
        ("schema_", replace(model.schema_, features=features[:4], names=None), "width"),
        ("schema_", replace(model.schema_, names=("a",) * 5), "one name each"),
        ("schema_", replace_levels("ash"), "level that its column lacks"),
        ("schema_", replace_levels("ash", "ash", "oak", "yew"), "not distinct"),
        ("tree_", model.schema_, "tree_ has the wrong type"),
    ]:
        with monkeypatch.context() as patch:
            override_stored_attribute(model, name, invalid, patch)
            model.save(path)
        with pytest.raises(ValueError, match=message):
            sapwood.load(path)
