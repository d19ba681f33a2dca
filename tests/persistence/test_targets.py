"""What `save` can write to, and `load` read from."""

import io
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

import sapwood
from sapwood import CARTRegressor

needs_posix = pytest.mark.skipif(os.name != "posix", reason="It needs FIFOs or file owners.")


def fit_constant(value):
    return CARTRegressor().fit([[0]], [value])


def test_file_object_holds_consecutive_models():
    file = io.BytesIO()
    for value in 3, 4:
        fit_constant(value).save(file)
    file.seek(0)
    assert [sapwood.load(file).predict_one([0]) for _ in range(2)] == [3, 4]
    with pytest.raises(ValueError, match="not a sapwood model"):
        sapwood.load(file)
    for function in sapwood.load, fit_constant(1).save:
        with pytest.raises(TypeError, match="binary file object, got StringIO"):
            function(io.StringIO())


@needs_posix
def test_fifo_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "fifo")
    with ThreadPoolExecutor(1) as executor:
        loading = executor.submit(sapwood.load, path)
        fit_constant(5).save(path)
        assert loading.result().predict_one([0]) == 5
    assert stat.S_ISFIFO(path.stat().st_mode)


@needs_posix
def test_owner_is_kept_and_directory_is_synced(tmp_path, monkeypatch):
    fit_constant(1).save(path := tmp_path / "model")
    owner = (12345, 54321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    synced_inodes = []
    monkeypatch.setattr(os, "fsync", lambda file: synced_inodes.append(os.fstat(file).st_ino))
    fit_constant(2).save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == owner
    assert synced_inodes == [path.stat().st_ino, tmp_path.stat().st_ino]


def test_missing_directory_error_names_the_target(tmp_path):
    with pytest.raises(FileNotFoundError) as error:
        fit_constant(1).save(path := tmp_path / "absent" / "model")
    assert error.value.filename == str(path)
