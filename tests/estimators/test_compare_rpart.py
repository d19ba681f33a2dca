"""CART matches the results recorded from rpart."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.conformance._rpart_nodes import read_sapwood
from tests.estimators.rpart_records import RECORDING_PATH, get_test_slice, make_task, summarize_tree

RECORDS = json.loads(RECORDING_PATH.read_text(encoding="utf-8"))


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("name", RECORDS)
def test_fit_matches_recorded_rpart_fit(name):
    task, recorded = make_task(*name.split(": ")), RECORDS[name]
    model, X_test = task.model, task.X_test.iloc[get_test_slice(task)]
    table = model.cp_table_.copy()
    table["xstd"] /= np.sqrt(task.weights.mean())  # rpart's depends on the scale of the weights.
    actual = summarize_tree(read_sapwood(model, task.X)) | {
        "cp_table": [table[column] for column in table.dtype.names],
        "importance": model.feature_importances_ * sum(recorded["importance"]),
        "predictions": task.job.encoding.encode_target(model.predict(X_test)),
    }
    if task.is_classification:
        actual["probabilities"] = model.predict_proba(X_test)[:, 0]
    for quantity, expected in recorded.items():
        assert_allclose(
            np.ravel(actual[quantity]), expected, rtol=1e-8, atol=1e-10, err_msg=quantity
        )
