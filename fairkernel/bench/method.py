"""One contestant."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from fairkernel.bench.calling import call_with_groups, fitter, speaks_of_columns
from fairkernel.bench.judge import Fitted, Rows
from fairkernel.bench.problem import checked_name
from fairkernel.bench.reading import count_fits, read_model
from fairkernel.learners.copies import fresh_copy, make_repeatable, settings_of


class Method:
    """A way to make a classifier from training rows.

    Parameters
    ----------
    name : str
        What the results call it.
    estimator : estimator or callable
        An estimator in scikit-learn's style, which is copied for each fit. Or a function `(X, y, groups)` that returns
        a fitted estimator, or that returns a function from `X` or `(X, groups)` to decisions or their chances.
    family : str, optional
        The plot joins the methods of one family with a line, in the order given.
    """

    def __init__(self, name: str, estimator: Any, *, family: str | None = None) -> None:
        self.name = checked_name(name)
        if isinstance(estimator, type):
            raise TypeError(f"Pass an instance, {estimator.__name__}(), and not the class.")
        if not (hasattr(estimator, "fit") or callable(estimator)):
            raise TypeError(f"estimator must have a fit method or be a function; got a {type(estimator).__name__}.")
        if not (family is None or isinstance(family, str)):
            raise TypeError(f"family must be text; got {family!r}.")
        for setting, value in settings_of(estimator).items():
            if setting.endswith("pos_label") and value not in (None, 1):
                raise ValueError(f"Methods get y as 0 and 1, so give pos_label={value!r} to the Problem instead.")
        self.estimator = estimator
        self.family = name if family is None else family

    def given(self, rows: Rows) -> Rows:
        # Its own copy of the rows, with the groups in the form that its settings speak of.
        groups = rows.sensitive_features if speaks_of_columns(self.estimator) else rows.groups
        return deepcopy(Rows(rows.X, rows.y, groups))

    def prepared(self, train: Rows, seed: int) -> Callable[[], Any]:
        # The call to time. It has its own copy of the rows and of the estimator, so it can spoil neither.
        rows = self.given(train)
        if not hasattr(self.estimator, "fit"):
            return partial(call_with_groups, self.estimator, rows.X, rows.y, groups=rows.groups)
        model = fresh_copy(self.estimator)
        make_repeatable(model, seed)
        return partial(fitter(model), rows.X, rows.y, rows.groups)

    def read(self, model: Any) -> Fitted:
        # From what the prepared call returned.
        return read_model(model, count_fits(model, was_fitted_once=hasattr(self.estimator, "fit")))

    def __repr__(self) -> str:
        return f"<Method {self.name!r}>"
