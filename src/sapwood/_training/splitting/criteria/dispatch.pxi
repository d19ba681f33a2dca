"""Map a node's run-time `AccumulatorKind` to the compile-time `Accumulator`."""

from sapwood._training.splitting.criteria cimport (
    BINARY_GINI, RUNNING_MEDIAN, UNWEIGHTED_ENTROPY, UNWEIGHTED_GINI, UNWEIGHTED_SQUARED_ERROR,
    WEIGHTED_ENTROPY, WEIGHTED_GINI, WEIGHTED_SQUARED_ERROR, AbsoluteError, AccumulatorKind,
    BinaryGini, Entropy, GenericSums, Gini, SquaredError, WeightedEntropy, WeightedGini,
    WeightedSquaredError,
)
from sapwood._training.splitting.scanner cimport Scanner


cdef int dispatch_request(Scanner* scanner, const SearchRequest* request) except -1 nogil:
    cdef AccumulatorKind kind = scanner.node_targets.accumulator_kind
    if kind == UNWEIGHTED_SQUARED_ERROR:
        return run_request(<SquaredError*>NULL, scanner, request)
    if kind == WEIGHTED_SQUARED_ERROR:
        return run_request(<WeightedSquaredError*>NULL, scanner, request)
    if kind == BINARY_GINI:
        return run_request(<BinaryGini*>NULL, scanner, request)
    if kind == UNWEIGHTED_GINI:
        return run_request(<Gini*>NULL, scanner, request)
    if kind == UNWEIGHTED_ENTROPY:
        return run_request(<Entropy*>NULL, scanner, request)
    if kind == WEIGHTED_GINI:
        return run_request(<WeightedGini*>NULL, scanner, request)
    if kind == WEIGHTED_ENTROPY:
        return run_request(<WeightedEntropy*>NULL, scanner, request)
    if kind == RUNNING_MEDIAN:
        return run_request(<AbsoluteError*>NULL, scanner, request)
    return run_request(<GenericSums*>NULL, scanner, request)
