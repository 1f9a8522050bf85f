"""The search for a less discriminatory alternative: what each degree of fairness costs."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairkernel import plot
from fairkernel.data.columns import check_rows, numbers
from fairkernel.data.rows import RowArguments
from fairkernel.learners.folds import ids_among
from fairkernel.reduction.classifier import ExponentiatedGradient
from fairkernel.reduction.curves import Axis, Curve, MixtureCurve, Point, SingleCurve
from fairkernel.support.arguments import choice
from fairkernel.support.errors import warn
from fairkernel.support.threads import thread_limit
from fairkernel.training.classifier import FairClassifier

_DEFAULT_TOLERANCES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2)
_HEADINGS = "AUC", "error", "selected", "worst ratio", "violation", "status"
_COLUMN_WIDTH = 12


class Frontier:
    """The trade-off that `frontier` found. It prints as a table, and keeps the fitted models and none of the rows.

    Attributes
    ----------
    tolerances, ratios : array of shape (n_points,) or None
        The one that was varied, in the order given. The other is None.
    errors, violations, selection_rates : array of shape (n_points,)
        On the measured rows. With several classes the selection rates are NaN.
    worst_ratios : array of shape (n_points,)
        The smallest ratio between two groups' constrained rates.
    aucs : array of shape (n_points,)
        Of a FairClassifier's score. A mixture has none, so its AUC is that of its decisions, and for several classes
        the mean of each one's against the rest.
    plain : named tuple
        The `auc`, `error`, `selection_rate`, `worst_ratio` and `violation` of the model without limits.
    n_fits : int
        The learner's fits for all the points.
    measured_on : str
        As `measured_on_` in `ExponentiatedGradient`.
    """

    def __init__(self, curve: Curve, axis: Axis, values: list[float]) -> None:
        self._curve = curve
        self._axis = axis
        self._values = values
        self._points = list(map(curve.point, values))
        self.tolerances = np.array(values) if axis.name == "tolerance" else None
        self.ratios = np.array(values) if axis.name == "ratio" else None
        self.aucs = np.array([point.auc for point in self._points])
        self.errors = np.array([point.error for point in self._points])
        self.selection_rates = np.array([point.selection_rate for point in self._points])
        self.worst_ratios = np.array([point.worst_ratio for point in self._points])
        self.violations = np.array([point.violation for point in self._points])
        self.plain = curve.plain
        self.n_fits = curve.n_fits
        self.measured_on = curve.measured_on

    def model(self, tolerance: float | None = None, *, ratio: float | None = None) -> Any:
        """The fitted model at a point, with no further fit.

        Give the tolerance or the ratio, whichever was varied; a lone number is taken for it. Mixtures can be had
        between the points too.
        """
        if (tolerance is None) == (ratio is None) or (ratio is not None and self.ratios is None):
            raise TypeError(f"model takes one {self._axis.name}.")
        return self._curve.model(self._axis.checked(ratio if tolerance is None else tolerance))

    def to_dict(self) -> dict[str, list[Any]]:
        """The table as columns. Its first row is the plain model, which has no tolerance or ratio."""
        columns = zip(self.plain, *self._points, strict=True)
        return {self._axis.name: [None, *self._values]} | dict(zip(Point._fields, map(list, columns), strict=True))

    def to_frame(self, backend: str = "pandas") -> Any:
        """`to_dict` as a "pandas", "polars" or "pyarrow" table."""
        import narwhals

        choice("backend", backend, ("pandas", "polars", "pyarrow"))
        return narwhals.from_dict(self.to_dict(), backend=backend).to_native()  # type: ignore[arg-type]

    def __repr__(self) -> str:
        lines = [[self._axis.name, *_HEADINGS]]
        for value, *figures, status in zip(*self.to_dict().values(), strict=True):
            lines.append(["none" if value is None else f"{value:g}", *(f"{figure:.3f}" for figure in figures), status])
        return "\n".join("".join(cell.rjust(_COLUMN_WIDTH) for cell in line) for line in lines)

    def plot(self, ax: Any = None) -> Any:
        """Draw the error's curve and return the axes. `plot.alternatives` draws the other figures too."""
        return plot.frontier(self, ax=ax)


def frontier(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any,
    tolerances: Sequence[float] | None = None,
    ratios: Sequence[float] | None = None,
    sample_weight: Any = None,
    control_features: Any = None,
    row_ids: Any = None,
    fit_params: dict[str, Any] | None = None,
    **options: Any,
) -> Frontier:
    """Fit a model for each of several tolerances or ratios, each with the help of the others.

    The row arguments are those of `ExponentiatedGradient.fit`.

    Parameters
    ----------
    estimator : FairClassifier, classifier or None
        A `FairClassifier` gives one such model per point. Any other learner gives the reduction's mixtures, for
        little more than the fits of the tightest alone.
    tolerances, ratios : sequence of float, optional
        The points of the curve. Give one of them; by default, nine tolerances from 0.005 to 0.2.
    fit_params : dict, optional
        For the learner's `fit`.
    **options
        Any setting of `ExponentiatedGradient` or of the `FairClassifier`, such as `constraint`, `validation` or
        `limits`, except `tolerance`, `ratio` and `method`.

    Returns
    -------
    Frontier
    """
    if fixed := options.keys() & {"tolerance", "ratio", "method"}:
        raise TypeError(f"frontier varies the tolerance or ratio by its own method, so it takes no {fixed.pop()}.")
    axis, values = _points_wanted(tolerances, ratios)
    other = "tolerance" if axis.name == "ratio" else "ratio"
    settings: dict[str, Any] = options | {other: None, axis.name: axis.tightest_first(values)[0]}
    is_single = isinstance(estimator, FairClassifier)
    if is_single and (dropped := getattr(estimator, other)) is not None:
        warn(f"The estimator's {other}={dropped} is ignored, since frontier varies the {axis.name} in its place.")
    template = (
        copy.copy(estimator).set_params(**settings) if is_single else ExponentiatedGradient(estimator, **settings)
    )
    row_ids, fit_params = ids_among(template.validation, row_ids, fit_params or {}, template.estimator)
    arguments = RowArguments(X, y, sensitive_features, control_features, sample_weight, row_ids)
    make_curve = SingleCurve if is_single else MixtureCurve
    with thread_limit(template.n_jobs):
        return Frontier(make_curve(template, arguments, fit_params, axis, values), axis, values)


def _points_wanted(tolerances: Any, ratios: Any) -> tuple[Axis, list[float]]:
    if tolerances is not None and ratios is not None:
        raise TypeError("frontier takes tolerances or ratios, and not both.")
    axis = Axis("tolerance" if ratios is None else "ratio")
    given = ratios if ratios is not None else _DEFAULT_TOLERANCES if tolerances is None else tolerances
    name = f"{axis.name}s"
    check_rows(**{name: given})
    return axis, list(map(axis.checked, numbers(given, name).tolist()))
