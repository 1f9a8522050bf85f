"""What removing each training row would do to a logistic model (Li and Liu, 2022)."""

from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.against_rest import against_rest
from fairkernel.data.cells import Cells
from fairkernel.data.columns import check_rows, numbers, row_weights
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.groups import TWO_CLASSES
from fairkernel.data.labels import encode_labels
from fairkernel.data.reading import read_shards
from fairkernel.data.shards import InMemory
from fairkernel.influence.fit import LOG_LOSS, Fit, Weighting, cells_by_label
from fairkernel.linear.design import Design, not_finite, numeric_matrix
from fairkernel.linear.newton import LogisticSettings
from fairkernel.support.arguments import number, whole_number


class LogisticInfluence:
    """Fits L2 logistic regression and scores its training rows' influence, with no n x d gradient matrix.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n, d)
        Numeric. For a neural network, pass the inputs of its last layer.
    y : array of shape (n,)
        Two labels, or several classes with `pos_label`. For all classes at once, see `FairPostprocessor` and
        `ExponentiatedGradient`.
    C : float
        The inverse strength of the penalty, as in scikit-learn.
    fit_intercept : bool
        False holds the intercept at 0.
    sample_weight : array of shape (n,), optional
        Not negative. They multiply the rows' losses, as in scikit-learn.
    pos_label : label, optional
        The positive label. Needed unless the labels are 0/1, -1/1 or booleans. Of several classes, it is set
        against the rest.

    Attributes
    ----------
    coef : array of shape (d + 1,)
        The weights and then the intercept.
    """

    _labels_seen: Set[Any] = frozenset()  # those of the training rows. An older pickle has none

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        C: float = 1.0,
        fit_intercept: bool = True,
        sample_weight: Any = None,
        pos_label: Any = None,
    ) -> None:
        self._pos_label = pos_label
        self._columns = FeatureColumns.of(X)
        settings = LogisticSettings(number("C", C, 0, ends="()"), bool(fit_intercept))
        check_rows(X=X, y=y, sample_weight=sample_weight)
        (labels,), self._labels_seen = encode_labels(pos_label, y=y)
        cells = cells_by_label(labels, row_weights(sample_weight))
        self._fit = Fit.first(InMemory(Design(numeric_matrix(X))), settings, Weighting.of(InMemory(cells)))
        self.coef = self._fit.newton.original(self._fit.parameters)

    def _read_cells(self, X: Any, y: Any, sample_weight: Any) -> Cells:
        check_rows(X=X, y=y, sample_weight=sample_weight)
        if len(self._labels_seen) > len(TWO_CLASSES):  # these rows may hold any few of the classes
            labels = against_rest(y, "y", self._labels_seen, self._pos_label)
        else:
            (labels,), _ = encode_labels(self._pos_label, y=y)
        return cells_by_label(labels, row_weights(sample_weight))

    def loss_gradient(self, X: Any, y: Any, sample_weight: Any = None) -> Array:
        """The gradient by `coef` of these rows' summed log-loss.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (m, d)
        y : array of shape (m,)
        sample_weight : array of shape (m,), optional
            Weights of 1/k on a group's k rows give the gradient of its mean.

        Returns
        -------
        array of shape (d + 1,)
        """
        cells = self._read_cells(X, y, sample_weight)
        self._columns.check(X, type(self).__name__)
        design = validation_design(X, np.zeros(len(self.coef) - 1), "X")
        margins = finite_margins(design, self.coef, "X")
        return design.row_sum(LOG_LOSS.terms(cells, margins).gradient)

    def scores(self, gradient: Any) -> Array:
        """For each training row, the predicted change in a quantity when the row is removed.

        Parameters
        ----------
        gradient : array of shape (d + 1,) or (k, d + 1)
            The gradient by `coef` of one quantity, or of k.

        Returns
        -------
        array of shape (n,) or (k, n)
        """
        gradients = np.array(gradient, float, ndmin=2)
        if gradients.shape[1:] != self.coef.shape or not np.isfinite(gradients).all():
            raise ValueError(
                f"gradient must be finite, with {len(self.coef)} entries: the weights and then the intercept."
            )
        gradients[:, :-1] -= np.outer(gradients[:, -1], self._fit.newton.shift)
        scores = self._fit.influence(self._fit.directions(gradients)).only()
        return scores[0] if np.ndim(gradient) == 1 else scores


def validation_design(X: Any, shift: Array, name: str) -> Design:
    matrix = numeric_matrix(X, name)
    if matrix.shape[1] != len(shift):
        raise ValueError(f"{name} has {matrix.shape[1]} columns, but the training rows have {len(shift)}.")
    return Design(matrix, shift)


def finite_margins(design: Design, coef: Array, name: str) -> Array:
    if not np.isfinite(margins := design.margins(coef)).all():
        raise not_finite(name)
    return margins


class InfluentialRows(NamedTuple):
    """Row numbers, strongest first."""

    harmful: Array  # removing them lowers the gap or loss
    helpful: Array  # removing them raises it


def most_influential(influence: Any, n_rows: int = 10) -> InfluentialRows:
    """The rows that most harm, and most help, a gap or a loss.

    Parameters
    ----------
    influence : array or Dask array of shape (n,)
        The change in the gap or loss when each row is removed, such as a reweigher's `fairness_influence_`.
    n_rows : int
        The most rows of each kind.

    Returns
    -------
    harmful, helpful : arrays of row numbers
        A named tuple, strongest first. Removing a harmful row lowers the quantity; removing a helpful one raises it.
    """
    count = whole_number("n_rows", n_rows, 1)
    lengths, places, extremes = zip(*read_shards(_extremes, {"influence": influence}, count).collect(), strict=True)
    starts = np.cumsum([0, *lengths[:-1]])
    rows = np.concatenate([start + own for start, own in zip(starts, places, strict=True)])
    scores = np.concatenate(extremes)
    return InfluentialRows(rows[_most_negative(scores, count)], rows[_most_negative(-scores, count)])


def _extremes(columns: Mapping[str, Any], is_whole: bool, count: int) -> tuple[int, Array, Array]:
    """One shard's length, and the places and scores of its strongest rows of both kinds."""
    check_rows(**columns)
    scores = numbers(columns["influence"], "influence")
    places = np.concatenate([_most_negative(scores, count), _most_negative(-scores, count)])
    return len(scores), places, scores[places]


def _most_negative(keys: Array, count: int) -> Array:
    """The places of up to `count` negative keys, lowest first."""
    if not len(keys):
        return np.empty(0, np.intp)
    last = min(count, len(keys)) - 1
    places = np.flatnonzero((keys <= np.partition(keys, last)[last]) & (keys < 0))
    return places[np.argsort(keys[places], kind="stable")[:count]]
