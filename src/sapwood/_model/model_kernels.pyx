"""Compiled prediction: tree structure, traversal, linear leaves and rule matching."""

cimport cython
from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport free
from libc.string cimport memset

from sapwood._common.buffers cimport ByteBuffer, append_bytes
from sapwood._common.memory cimport allocate, get_data_pointer, prefetch, unlikely
from sapwood._data.column_kernels cimport RowEncoder
from sapwood._data.table cimport (
    COLUMNS, FLOAT32, FLOAT64, SPARSE_COLUMNS, SPARSE_ROWS, ColumnView, Table, TableView,
    read_feature_values, read_value, read_values,
)
from sapwood._model.conditions cimport (
    ConditionsView, RuleCondition, get_rule_condition, is_satisfied, make_conditions_view,
)
from sapwood._model.fractional_traversal cimport (
    FractionalTraversal, RowFraction, accumulate_leaf_values, advance_to_leaf, free_traversal,
    interpolate_left_fraction, make_traversal, start_traversal,
)
from sapwood._model.level_lookup cimport (
    NOT_IN_LOOKUP, LevelLookup, build_level_lookup, look_up_branch,
)
from sapwood._model.routing cimport ALL_BRANCHES, SplitCondition
from sapwood._model.tree_view cimport (
    FRACTIONAL_FALLBACK, GENERAL_FALLBACK, SplitArrays, TreeView, has_surrogates, load_condition,
    select_branch,
)

import numpy as np

include "structure.pxi"
include "tree_predictor.pxi"
include "fractional_predictor.pxi"
include "linear_predictor.pxi"
include "rule_matcher.pxi"
include "single_row.pxi"
