"""Arrays in a file: each is described in the header, and its bytes follow the last one's."""

import math
import re
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapwood._model.validation import check_condition
from sapwood._persistence.container import Bytes, compute_padding

# Plain values only: an object dtype would turn bytes of the file into pointers.
_DTYPE = re.compile(r"\|b1|\|[iu]1|<[iuf][248]|(<U|\|S)[1-9]\d{0,7}|<[mM]8\[\w{1,12}\]")


def pack_array(array: NDArray[Any]) -> tuple[dict[str, Any], Bytes]:
    """Return an array's description and its bytes."""
    dtype = array.dtype.newbyteorder("<")
    if not _DTYPE.fullmatch(dtype.str):
        raise TypeError(f"an array of dtype {array.dtype} cannot be stored")
    raw = np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)
    return {"dtype": dtype.str, "shape": list(array.shape)}, raw


class ArrayReader:
    """Returns the arrays of a file's data in order, without copying them."""

    def __init__(self, data: Bytes) -> None:
        self.remaining = data

    def read_array(self, dtype: str, shape: list[int]) -> NDArray[Any]:
        """Return the next array."""
        check_condition(_DTYPE.fullmatch(dtype), f"An array has the unknown dtype {dtype!r}.")
        check_condition(
            len(shape) <= 32 and all(type(size) is int and size >= 0 for size in shape),
            "An array has an impossible shape.",
        )
        n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        check_condition(n_bytes <= len(self.remaining), "An array runs past the end of the file.")
        raw, self.remaining = (
            self.remaining[:n_bytes],
            self.remaining[n_bytes + compute_padding(n_bytes) :],
        )
        array = raw.view(dtype).reshape(shape)
        if array.dtype.kind == "b":
            check_condition(raw.max(initial=0) <= 1, "An array holds an impossible boolean.")
        if array.dtype.kind == "U":
            check_condition(
                raw.view("<u4").max(initial=0) <= sys.maxunicode, "An array holds bad text."
            )
        return array
