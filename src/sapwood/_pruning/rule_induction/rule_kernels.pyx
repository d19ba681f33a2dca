"""Compiled rule induction: generalize a tree's paths into rules, and select a subset of them."""

from libc.math cimport INFINITY, M_LOG2E, floor, lgamma
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from sapwood._common.buffers cimport ByteBuffer, append_bytes, free_buffers
from sapwood._common.cancellation cimport is_cancelled
from sapwood._common.memory cimport get_data_pointer
from sapwood._data.table cimport Table, get_value, read_feature_values
from sapwood._model.conditions cimport (
    ConditionsView, RuleCondition, get_rule_condition, is_satisfied, make_conditions_view,
)
from sapwood._training.splitting.criteria cimport compute_x_log2_x

import numpy as np

include "row_sets.pxi"
include "generalization.pxi"
include "selection.pxi"
