"""What a careful user would write with NumPy, scikit-learn and HiGHS. None of it checks its input."""

from collections.abc import Callable

import highspy
import numpy as np
from scipy.linalg import solve
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from bench.methods import Fitted
from bench.methods.repair import Scored
from bench.problems import Rows


def _whole_lp(scores: np.ndarray, limits: np.ndarray) -> np.ndarray:
    (k, n), highs = scores.shape, highspy.Highs()
    highs.silent()
    highs.setOptionValue("presolve", "off")
    highs.addRows(k, np.full(k, -np.inf), limits, 0, np.zeros(k, np.int32), [], [])
    highs.addCols(
        n, np.ones(n), np.zeros(n), np.ones(n), k * n, k * np.arange(n), np.tile(np.arange(k), n), scores.T.ravel()
    )
    highs.run()
    return 1 - np.array(highs.getSolution().col_value)


def weights(influence: np.ndarray, limits: np.ndarray) -> Callable[[], np.ndarray]:
    return lambda: _whole_lp(influence, limits)


def influence(train: Rows, held: Rows, C: float, beta: float, gamma: float) -> Callable[[], Fitted]:
    def call() -> Fitted:
        model = LogisticRegression(C=C, fit_intercept=False, solver="newton-cholesky", tol=1e-8, warm_start=True)
        coef = model.fit(train.X, train.y).coef_[0]
        chances, margins = expit(train.X @ coef), held.X @ coef
        curved = train.X * np.sqrt(chances * (1 - chances))[:, None]
        first, second = ((held.groups == group) * held.y for group in (0, 1))
        contrast = first / first.sum() - second / second.sum()
        unfairness, residuals = contrast @ np.logaddexp(0, -margins), expit(margins) - held.y
        gradients = np.array([np.sign(unfairness) * contrast * residuals, residuals]) @ held.X
        directions = solve(curved.T @ curved + np.eye(len(coef)) / C, gradients.T, assume_a="pos")
        scores = (train.X @ directions).T * (chances - train.y)
        limits = np.array([-(1 - beta) * abs(unfairness), gamma * np.minimum(scores[1], 0).sum()])
        model.fit(train.X, train.y, sample_weight=_whole_lp(scores, limits).clip(0))
        return Fitted(lambda rows: model.predict(rows.X))

    return call


def assessment(y: np.ndarray, decisions: np.ndarray, groups: np.ndarray) -> Callable[[], float]:
    def call() -> float:
        counts = np.bincount(4 * groups + 2 * y + decisions).reshape(-1, 2, 2)
        return np.ptp(counts[..., 1] / counts.sum(axis=2), axis=0).max()

    return call


def sampling(rows: Rows) -> Callable[[], np.ndarray]:
    def call() -> np.ndarray:
        cells = 2 * rows.groups + rows.y
        counts = np.bincount(cells).reshape(-1, 2)
        positives = np.rint(counts.sum(axis=1) * counts[:, 1].sum() / len(cells)).astype(int)
        chosen = []
        for cell, wanted in enumerate(np.column_stack([counts.sum(axis=1) - positives, positives]).ravel()):
            own = np.flatnonzero(cells == cell)
            keys, (whole, extra) = rows.X[own] if cell % 2 else -rows.X[own], divmod(wanted, len(own))
            if whole:
                chosen += [own] * whole + [own[np.argpartition(keys, extra)[:extra]]]
            else:
                chosen.append(own[np.argpartition(keys, -wanted)[-wanted:]])
        return np.concatenate(chosen)

    return call


def reweighing(rows: Rows) -> Callable[[], np.ndarray]:
    def call() -> np.ndarray:
        cells = 2 * rows.groups + rows.y
        counts = np.bincount(cells).reshape(-1, 2)
        return (np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(cells) / counts).ravel()[cells]

    return call


def _rows_by_group(groups: np.ndarray) -> list[np.ndarray]:
    counts = np.bincount(groups)
    codes = groups.astype(np.min_scalar_type(len(counts)))  # NumPy sorts small integers by radix
    return np.split(codes.argsort(kind="stable"), counts.cumsum()[:-1])


def repair(fitted: Scored, new: Scored) -> Callable[[], np.ndarray]:
    """It makes no draws, so tied scores stay unfair."""
    levels = np.linspace(0, 1, 1025)

    def quantiles(rows: np.ndarray) -> tuple[np.ndarray, float]:
        scores = fitted.scores.take(rows)
        if fitted.weights is None:
            scores.sort()  # several times quicker than np.quantile
            return scores[np.rint(levels * (len(rows) - 1)).astype(int)], len(rows)
        order = scores.argsort()
        reached = fitted.weights.take(rows).take(order).cumsum()
        return scores[order[reached.searchsorted(levels * reached[-1])]], reached[-1]

    def call() -> np.ndarray:
        knots, totals = zip(*map(quantiles, _rows_by_group(fitted.groups)), strict=True)
        target = np.average(knots, axis=0, weights=totals)
        out = np.empty(len(new.scores))
        for own, rows in zip(knots, _rows_by_group(new.groups), strict=True):
            out[rows] = np.interp(new.scores.take(rows), own, target)
        return out

    return call
