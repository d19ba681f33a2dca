"""Compiled input conversion: factorization, column statistics, and the encoding of values."""

cimport cython
from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from libc.math cimport INFINITY, NAN, fabs, floor, fmod
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from sapwood._common.cancellation cimport is_cancelled
from sapwood._common.memory cimport allocate, get_data_pointer, unlikely
from sapwood._data.table cimport SPARSE_COLUMNS, Table, TableView, read_value, read_values

import numpy as np
import re
import sys
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from unicodedata import normalize

from sapwood._data.detection import has_type
from sapwood._data.float32 import should_match_as_float32
from sapwood._data.matching import check_column_count, get_row_labels, match_columns
from sapwood._data.schema import Kind
from sapwood._data.times import EPOCH, UTC_EPOCH, decode_time, encode_times, get_time_kind

include "factorize.pxi"
include "column_statistics.pxi"
include "values.pxi"
include "feature_reader.pxi"
include "row_encoder.pxi"
