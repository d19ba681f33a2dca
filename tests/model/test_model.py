"""The public `Model`: loading without scikit-learn, immutability and pickles."""

import io
import json
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier

import sapwood
from sapwood import CARTClassifier, CARTRegressor, TreeSearchCV
from tests.persistence.examples import EXAMPLES, LABELS, VERSION_1_DIRECTORY, X

PREDICT_SCRIPT = """
import json, sys
import numpy as np
import sapwood

for path in sys.argv[1:]:
    model = sapwood.load_model(path)
    row = [None] * len(model.schema.features)
    assert model.predict(np.full((2, len(row)), np.nan))[0] == model.predict_one(row)
    assert model.to_text() and model.explain(row).lines
print(json.dumps(list(sys.modules)))
"""


def fit_example(name):
    return clone(EXAMPLES[name][0]).fit(X, EXAMPLES[name][1])


def list_pickled_modules(value):
    """Return the modules from which unpickling `value` imports names."""
    modules = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    RecordingUnpickler(io.BytesIO(pickle.dumps(value))).load()
    return modules


@pytest.mark.parametrize("name", EXAMPLES)
def test_loaded_and_unpickled_models_give_the_results_of_the_estimator(name, tmp_path):
    estimator = fit_example(name)
    estimator.save(tmp_path / "model")
    row, unpickled = X.iloc[0], pickle.loads(pickle.dumps(estimator.model_))
    for model in sapwood.load_model(tmp_path / "model"), unpickled:
        assert type(model) is sapwood.Model
        assert_array_equal(model.predict(X), estimator.predict(X), strict=True)
        assert_array_equal(model.apply(X), estimator.apply(X), strict=True)
        assert model.predict_one(row) == estimator.predict_one(row)
        assert model.to_text() == estimator.to_text()
        if is_classifier(estimator):
            assert_array_equal(model.predict_proba(X), estimator.predict_proba(X), strict=True)
        else:
            with pytest.raises(AttributeError, match="has no classes"):
                model.predict_proba(X)


def test_load_model_imports_no_heavy_library_and_no_training_code():
    paths = sorted(VERSION_1_DIRECTORY.glob("*.sapwood"))
    command = [sys.executable, "-W", "ignore", "-c", PREDICT_SCRIPT, *paths]
    modules = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    forbidden = {"sklearn", "scipy", "joblib", "narwhals", "pandas", "sapwood._training"}
    assert forbidden.intersection(modules) == set()


@pytest.mark.parametrize("name", EXAMPLES)
def test_pickles_name_only_public_paths(name):
    estimator = fit_example(name)
    for value in estimator, estimator.model_, estimator.tree_, TreeSearchCV(estimator, {}):
        modules = list_pickled_modules(value)
        assert {module for module in modules if module.startswith("sapwood")} == {"sapwood"}


@pytest.mark.parametrize("name", ["cart-rpart", "c50-boosted-rules", "m5-regressor", "id3", "c45"])
def test_version_1_pickle_loads_in_a_process_that_has_not_imported_sapwood(name):
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).get_n_leaves())"
    path = VERSION_1_DIRECTORY / f"{name}.pickle"
    output = subprocess.check_output([sys.executable, "-c", script], input=path.read_bytes())
    assert int(output) == sapwood.load(path.with_suffix(".sapwood")).get_n_leaves()


def test_assigning_to_the_fitted_model_raises():
    estimator = CARTClassifier().fit(X, LABELS)
    attributes = (estimator, "tree_"), (estimator, "classes_"), (estimator.model_, "members")
    for target, name in attributes:
        with pytest.raises(AttributeError):
            setattr(target, name, getattr(target, name))


@pytest.mark.parametrize("estimator_class", [CARTClassifier, CARTRegressor, sapwood.C50Classifier])
def test_prediction_during_a_refit_uses_the_old_model_or_the_new_one(estimator_class):
    x = np.arange(60)[:, None]
    targets = [x[:, 0] // 30, 5 + x[:, 0] // 10]
    estimator, is_done = estimator_class().fit(x, targets[0]), threading.Event()

    def refit_repeatedly():
        try:
            for index in range(300):
                estimator.fit(x, targets[index % 2])
        finally:
            is_done.set()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    thread, predictions = threading.Thread(target=refit_repeatedly), set()
    try:
        thread.start()
        while not is_done.is_set():
            predictions.add(tuple(estimator.predict(x).tolist()))
    finally:
        sys.setswitchinterval(interval)
        thread.join()
    assert predictions <= {tuple(y.tolist()) for y in targets}
    assert predictions
