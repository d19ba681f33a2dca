"""Predict a StarCraft player's league with rpart's method, then tune 1,000 settings.

    python docs/examples/skillcraft.py SkillCraft1_Dataset.csv

The table is the UCI repository's SkillCraft1 Master Table, by Mark Blair, Joe Thompson, Andrew
Henrey and Bill Chen. Without a path, scikit-learn's diabetes table is used. It needs pandas.
"""

import argparse

import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from sapwood import CARTRegressor, TreeSearchCV

parser = argparse.ArgumentParser(description="Fit, tune and refit a regression tree.")
parser.add_argument("path", nargs="?", help="SkillCraft1_Dataset.csv")
if path := parser.parse_args().path:
    X = pd.read_csv(path, na_values="?").drop(columns="GameID")
    y = X.pop("LeagueIndex")
else:
    X, y = load_diabetes(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)


def print_summary(title: str, model: CARTRegressor) -> None:
    """Print a model's size and its sum of squared errors on the test rows."""
    sse = ((y_test - model.predict(X_test)) ** 2).sum()
    print(f"{title}: {model.get_n_leaves()} leaves, test SSE {sse:,.1f}")


model = CARTRegressor.rpart().fit(X_train, y_train)
print(pd.DataFrame(model.cp_table_))
print_summary("rpart's defaults", model)

# rpart derives minbucket from minsplit, so each minsplit has its own grid.
grids = [
    {
        "min_samples_split": [minsplit],
        "min_samples_leaf": [CARTRegressor.rpart(minsplit=minsplit).min_samples_leaf],
        "cp": [0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5],
        "max_depth": list(range(1, 11)),
    }
    for minsplit in range(5, 51, 5)
]
search = TreeSearchCV(CARTRegressor.rpart(xval=0), grids, cv=10, scoring="neg_mean_squared_error")
search.fit(X_train, y_train)  # This also refits the best setting on all the training rows.
print(f"Best of {len(search.cv_results_['params']):,} settings: {search.best_params_}")
print_summary("Tuned", search.best_estimator_)
print(pd.Series(search.best_estimator_.feature_importances_, X.columns).nlargest(5))
