from typing import Any, Self

from sapwood._model.tree import Floats, Mask

class SplitPolicy:
    supports_parallel_search: bool
    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_rows_to_split: int = 2,
        min_rows: int = 1,
        min_weight: float = 0.0,
        max_exhaustive_levels: int = 12,
        tie_break: str = "first",
        first_feature: int = 0,
        is_penalized: Mask | None = None,
        needs_positive_score: bool = False,
    ) -> None: ...
    def replace(self, **changes: Any) -> Self: ...

class CartPolicy(SplitPolicy):
    def __init__(
        self,
        *,
        n_features: int,
        max_features: int | None = None,
        uses_random_thresholds: bool = False,
        is_constrained: bool = False,
        min_gain: float = 0.0,
        min_loss: float = -1.0,
        threshold_goes_right: bool = False,
        needs_gain: bool = False,
        accuracy: float = 0.0,
        cp: float = 0.0,
        min_risk: float = 0.0,
        n_classes: int = 0,
        n_outputs: int = 1,
        costs: Floats | None = None,
        max_surrogates: int | None = None,
        case_weights: Floats | None = None,
        has_missing_values: Mask | None = None,
        **options: Any,
    ) -> None: ...

class M5Policy(SplitPolicy):
    def __init__(
        self,
        *,
        min_cases: float,
        min_impurity: float,
        tolerance: float,
        allows_unbalanced: bool,
        **options: Any,
    ) -> None: ...

class QuinlanPolicy(SplitPolicy):
    min_cases: float
    is_ordered: Mask
    def __init__(
        self,
        *,
        n_features: int,
        n_classes: int,
        has_fractional_routing: bool,
        min_cases: float,
        max_depth: int | None = None,
        ordered: Mask | bool = False,
        many_valued: Mask | bool = False,
        excluded: Mask | bool = False,
    ) -> None: ...

class Id3Policy(QuinlanPolicy):
    def __init__(self, *, min_gain: float = 0.0, **options: Any) -> None: ...

class C45Policy(QuinlanPolicy): ...

class C50Policy(QuinlanPolicy):
    def __init__(
        self,
        *,
        subsets: bool,
        max_levels: int,
        mean_gain_fraction: float,
        penalty_fraction: float,
        leaves_per_case: float = ...,
        **options: Any,
    ) -> None: ...
