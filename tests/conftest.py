"""Fixtures shared by all test directories."""

import pytest

from sapwood._training.simd import dispatch

# The kernel module of each instruction set that this CPU supports, slowest first.
KERNELS_BY_INSTRUCTION_SET = {"portable": None}
if (_kernels := dispatch.ACTIVE_KERNELS) is not None:
    KERNELS_BY_INSTRUCTION_SET[_kernels.__name__.rpartition(".")[2]] = _kernels


@pytest.fixture(params=KERNELS_BY_INSTRUCTION_SET)
def instruction_set(request, monkeypatch):
    """Run a test once for each instruction set that this CPU supports, and return its name."""
    monkeypatch.setattr(dispatch, "ACTIVE_KERNELS", KERNELS_BY_INSTRUCTION_SET[request.param])
    return request.param
