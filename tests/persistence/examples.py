"""The estimators and the training data of the stored models in `models/`."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from sapwood import (
    C45Classifier,
    C50Classifier,
    CARTClassifier,
    CARTRegressor,
    ID3Classifier,
    M5Regressor,
)

MODELS_DIRECTORY = Path(__file__).parent / "models"
VERSION_1_DIRECTORY = MODELS_DIRECTORY / "version-1"
VERSION_2_DIRECTORY = MODELS_DIRECTORY / "version-2"

_ROW = np.arange(48)
X = pd.DataFrame(
    {
        "height": np.where(_ROW % 7 == 0, np.nan, _ROW * 37 % 48 / 4),
        "wood": [["oak", "ash", "yew", "elm", None][row % 5] for row in _ROW],
        "grade": pd.Categorical.from_codes(_ROW % 3, ["low", "mid", "high"], ordered=True),
        "planted": [date(2000 + row * 11 % 24, 3, 1) for row in _ROW],
        "coppiced": _ROW % 4 == 0,
    }
)
TARGETS = (X["height"].fillna(9) + 6 * X["wood"].isin(["oak", "elm"]) + _ROW % 3).to_numpy()
LABELS = np.array(["keep", "thin", "fell"])[np.digitize(TARGETS, [7, 12])]

# By file name: an unfitted estimator and its target.
EXAMPLES = {
    "cart-classifier": (CARTClassifier(max_depth=4, class_weight={"fell": 2}), LABELS),
    "cart-regressor": (CARTRegressor(max_depth=4), TARGETS),
    "id3": (ID3Classifier(max_depth=2), LABELS),
    "c45": (C45Classifier(laplace=True), LABELS),
    "c50-fuzzy": (C50Classifier(fuzzy=True, costs={("keep", "fell"): 3}), LABELS),
    "c50-boosted-rules": (C50Classifier(trials=3, use_rules=True, early_stopping=False), LABELS),
    "m5-regressor": (M5Regressor(max_depth=2, prune=False), TARGETS),
    "cart-rpart": (
        CARTClassifier.rpart(minsplit=4, xval=_ROW % 4, loss={("keep", "fell"): 3}).set_params(
            prune="1se"
        ),
        LABELS,
    ),
}
