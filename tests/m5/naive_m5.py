"""Naive M5: dense indicator columns, exhaustive split search, and least squares from the rows."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd


def make_encoder(X, y, weights):
    """Return a function from a frame to an imputed numeric matrix, and each column's source."""
    column_encoders, source_columns = [], []
    for index, (name, column) in enumerate(X.items()):
        is_known = column.notna().to_numpy()
        if pd.api.types.is_numeric_dtype(column):
            mean = np.average(column[is_known], weights=weights[is_known])
            column_encoders.append(lambda frame, name=name, mean=mean: frame[name].fillna(mean))
            source_columns.append(index)
            continue
        mode = pd.Series(weights).groupby(column.to_numpy()).sum().idxmax()
        imputed = column.fillna(mode).to_numpy()
        levels = sorted(set(imputed))
        levels.sort(
            key=lambda level: np.average(y[imputed == level], weights=weights[imputed == level])
        )
        for k in range(1, len(levels)):
            source_columns.append(index)
            column_encoders.append(
                lambda frame, name=name, mode=mode, levels=levels, k=k: (
                    frame[name].where(frame[name].isin(levels), mode).isin(levels[k:])
                )
            )
    return lambda frame: np.column_stack(
        [encode_column(frame) for encode_column in column_encoders]
    ).astype(float), np.array(source_columns)


def compute_variance(y, weights):
    return (
        0.0
        if np.ptp(y) == 0
        else np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    )


def find_best_split(X, y, weights, exponent, tolerance, allows_unbalanced=None):
    """Return (column, threshold). Unbalanced splits get gain / 4 where `allows_unbalanced`."""
    total_weight, best_split = weights.sum(), (-np.inf, None, None)
    size_limit = max(1, (total_weight + 1e-9) // 5)
    for j, x in enumerate(X.T):
        values = np.unique(x)
        for threshold in (values[1:] + values[:-1]) / 2:
            child_masks = x <= threshold, x > threshold
            min_weight = min(weights[mask].sum() for mask in child_masks)
            is_balanced = min_weight >= size_limit + 0.5
            if not is_balanced and (
                allows_unbalanced is None or not allows_unbalanced[j] or min_weight < 1.5
            ):
                continue
            gain = compute_variance(y, weights) ** exponent
            gain -= sum(
                weights[mask].sum()
                / total_weight
                * compute_variance(y[mask], weights[mask]) ** exponent
                for mask in child_masks
            )
            gain /= 1 if is_balanced else 4
            if gain > best_split[0] + tolerance:
                best_split = gain, j, threshold
    return best_split[1:]


def find_repetitive_columns(X, source_columns):
    """Mark the columns whose source has at most `0.4 * n_rows + 1` distinct values."""
    counts = {j: len(np.unique(X[:, source_columns == j], axis=0)) for j in set(source_columns)}
    return [counts[j] <= 0.4 * len(X) + 1 for j in source_columns]


def solve_least_squares(X, y, weights, columns):
    """Return the coefficients (intercept last), the standardized slopes and the squared error."""
    centred = X[:, columns] - np.average(X[:, columns], axis=0, weights=weights)
    norms = np.sqrt(weights @ centred**2)
    A, b = (
        centred / norms * np.sqrt(weights)[:, None],
        (y - np.average(y, weights=weights)) * np.sqrt(weights),
    )
    ridge = 1e-8 / max(weights.sum() - 1, 1)
    scaled = np.linalg.solve(A.T @ A + ridge * np.eye(len(columns)), A.T @ b)
    equation = np.zeros(X.shape[1] + 1)
    equation[columns] = scaled / norms
    equation[-1] = np.average(y - X @ equation[:-1], weights=weights)
    return equation, np.abs(scaled) / (np.linalg.norm(b) or 1), np.sum((b - A @ scaled) ** 2)


def fit_linear_model(X, y, weights, tested_columns, collinearity_cap):
    columns = [j for j in sorted(tested_columns) if np.ptp(X[:, j])]
    equation, standardized_slopes, error = solve_least_squares(X, y, weights, columns)
    while columns and standardized_slopes.max() > collinearity_cap:
        del columns[standardized_slopes.argmax()]
        equation, standardized_slopes, error = solve_least_squares(X, y, weights, columns)
    initial_error, n_parameters = error, len(columns) + 1
    while columns:
        remaining_columns = (
            columns[: standardized_slopes.argmin()] + columns[standardized_slopes.argmin() + 1 :]
        )
        reduced_fit = solve_least_squares(X, y, weights, remaining_columns)
        if (reduced_fit[2] - error) * (weights.sum() - n_parameters) >= 2 * initial_error:
            break
        columns, (equation, standardized_slopes, error) = remaining_columns, reduced_fit
    return equation, error, len(columns) + 1


def estimate_error(error, n_parameters, total_weight):
    return np.sqrt(error / total_weight) * (
        (total_weight + 2 * n_parameters) / (total_weight - n_parameters)
        if total_weight > n_parameters
        else 10
    )


@dataclass
class Node:
    X: np.ndarray
    y: np.ndarray
    weight: float
    children: list = field(default_factory=list)
    tested_columns: set = field(default_factory=set)


class NaiveM5:
    def __init__(
        self,
        exponent=0.2,
        collinearity_cap=np.inf,
        prune=True,
        smoothing=15,
        clamp=True,
        max_depth=99,
        unbalanced_splits=True,
    ):
        self.exponent, self.collinearity_cap, self.prune, self.smoothing = (
            exponent,
            collinearity_cap,
            prune,
            smoothing,
        )
        self.clamp, self.max_depth, self.unbalanced_splits = clamp, max_depth, unbalanced_splits

    def fit(self, X, y, weights=None):
        weights = np.ones(len(y)) if weights is None else weights / weights.mean()
        self.encode, self.source_columns = make_encoder(X, y, weights)
        self.sigma = compute_variance(y, weights) ** 0.5
        self.root = self.build_node(self.encode(X), y, weights, 0)
        return self

    def build_node(self, X, y, weights, depth):
        node = Node(X, y, weights.sum())
        node.column = None
        if node.weight >= 4 and compute_variance(y, weights) ** 0.5 >= 0.05 * self.sigma:
            tolerance = 1e-9 * self.sigma ** (2 * self.exponent)
            allows_unbalanced = (
                find_repetitive_columns(X, self.source_columns) if self.unbalanced_splits else None
            )
            node.column, node.threshold = find_best_split(
                X, y, weights, self.exponent, tolerance, allows_unbalanced
            )
        if node.column is not None:
            is_left = X[:, node.column] <= node.threshold
            node.children = [
                self.build_node(X[mask], y[mask], weights[mask], depth + 1)
                for mask in (is_left, ~is_left)
            ]
            node.tested_columns = {node.column}.union(
                *(child.tested_columns for child in node.children)
            )
        node.equation, node.error, node.n_parameters = fit_linear_model(
            X, y, weights, node.tested_columns, self.collinearity_cap
        )
        if node.children:
            error = sum(child.error for child in node.children)
            n_parameters = sum(child.n_parameters for child in node.children) + 1
            leaf_error = estimate_error(node.error, node.n_parameters, node.weight)
            should_prune = (
                leaf_error <= estimate_error(error, n_parameters, node.weight)
                or leaf_error < 1e-5 * self.sigma
            )
            if depth >= self.max_depth or (self.prune and should_prune):
                node.children = []
            else:
                node.error, node.n_parameters = error, n_parameters
        node.n_leaves = sum(child.n_leaves for child in node.children) or 1
        return node

    def predict_row(self, x):
        path = [self.root]
        while (node := path[-1]).children:
            path.append(node.children[int(x[node.column] > node.threshold)])
        if self.clamp:
            low, high = node.X.min(axis=0), node.X.max(axis=0)
            x = x.clip(2 * low - high, 2 * high - low)
        x = np.append(x, 1)
        prediction = node.equation @ x
        for child, parent in zip(path[:0:-1], path[-2::-1], strict=True):
            prediction = child.weight * prediction + self.smoothing * (parent.equation @ x)
            prediction /= child.weight + self.smoothing
        if self.clamp is True:
            target_margin = max(np.ptp(node.y), self.sigma)
            prediction = np.clip(
                prediction, node.y.min() - target_margin, node.y.max() + target_margin
            )
        return prediction

    def predict(self, X):
        return np.array([self.predict_row(x) for x in self.encode(X)])
