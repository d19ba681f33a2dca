"""Predict a StarCraft player's league with a model tree, and compare it with CART.

    python docs/examples/skillcraft_m5.py SkillCraft1_Dataset.csv

The table is the UCI repository's SkillCraft1 Master Table, by Mark Blair, Joe Thompson, Andrew
Henrey and Bill Chen. Without a path, scikit-learn's diabetes table is used. It needs pandas.
"""

import sys

import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.model_selection import KFold, cross_validate

from sapwood import CARTRegressor, M5Regressor

if len(sys.argv) > 1:
    X = pd.read_csv(sys.argv[1], na_values="?").drop(columns="GameID")
    y = X.pop("LeagueIndex")
else:
    X, y = load_diabetes(return_X_y=True, as_frame=True)

models = {
    "CART, pruned": CARTRegressor(prune="min"),
    "M5, as Weka's M5P": M5Regressor.m5p(),
    "M5": M5Regressor(),
}
folds = KFold(10, shuffle=True, random_state=0)
metrics = ["neg_root_mean_squared_error", "neg_mean_absolute_error"]
print(f"{'':20}{'RMSE':>7}{'MAE':>7}{'leaves':>8}")
for name, model in models.items():
    results = cross_validate(model, X, y, cv=folds, scoring=metrics, return_estimator=True)
    rmse, mae = (-results[f"test_{metric}"].mean() for metric in metrics)
    n_leaves = sum(fitted.get_n_leaves() for fitted in results["estimator"]) / 10
    print(f"{name:20}{rmse:7.3f}{mae:7.3f}{n_leaves:8.1f}")

print(M5Regressor(max_depth=1).fit(X, y).to_text(digits=3))
