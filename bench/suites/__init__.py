"""The suites. Each is a function from the catalog of real tables to groups of cases."""

from bench.suites import algorithms, cart, export, large, matrix, predict

SUITES = {
    "continuous": cart.make_continuous_groups,
    "real": cart.make_real_groups,
    "cart": cart.make_groups,
    "algorithms": algorithms.make_groups,
    "predict": predict.make_groups,
    "export": export.make_groups,
    "large": large.make_groups,
    "matrix": matrix.make_groups,
}
OPT_IN_SUITES = ("large", "matrix")  # They run only when named.
