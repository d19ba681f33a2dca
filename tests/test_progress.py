"""Progress reporting."""

import numpy as np
import pytest
import tqdm.auto

from sapwood._common.progress import Progress
from sapwood._common.threads import Pool
from sapwood._data.read import read_training_table
from sapwood._training.policies.split_policies import CartPolicy
from sapwood._training.scheduler import build_sorted_index, grow_tree
from sapwood._training.target_data import TargetData


@pytest.fixture
def progress_values(monkeypatch):
    """Record the progress bar's value after each update."""
    values = []

    class RecordingBar(tqdm.auto.tqdm):
        def update(self, n):
            super().update(n)
            values.append(self.n)

    monkeypatch.setattr(tqdm.auto, "tqdm", RecordingBar)
    return values


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize(("max_depth", "max_leaves"), [(None, None), (6, None), (6, 64)])
def test_sorting_and_growth_report_progress_in_small_steps(
    progress_values, n_threads, max_depth, max_leaves
):
    X = np.random.default_rng(0).random((60_000, 20), np.float32)
    table, schema = read_training_table(X, None)
    target_data = TargetData("squared_error", X.sum(axis=1, dtype=float)[:, None], 0, None)
    policy = CartPolicy(n_features=20, max_depth=max_depth)
    with Pool(n_threads, progress=Progress(True, len(X), max_depth, n_trees=2)) as pool:
        sorted_index = build_sorted_index(table, schema, pool)
        for grow_pool in pool, pool.make_serial_pool():
            grow_tree(sorted_index, target_data, policy, grow_pool, max_leaves=max_leaves)
    steps = np.diff([0, *progress_values])
    assert progress_values[-1] == pytest.approx(1)
    assert 0 <= steps.min() <= steps.max() < 0.15


def test_progress_reaches_100_percent_only_on_success(capsys):
    with Progress(True, n_trees=4, n_sorts=0) as progress:
        progress.advance(1)
    assert "100%" in capsys.readouterr().err
    with pytest.raises(KeyError), Progress(True):
        raise KeyError
    assert "100%" not in capsys.readouterr().err


def test_verbose_must_be_boolean():
    with pytest.raises(ValueError, match="verbose"):
        Progress("no")
