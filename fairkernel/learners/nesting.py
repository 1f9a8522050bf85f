"""Our own estimators, passed where a learner belongs. A learner is given no groups."""

from inspect import signature
from typing import Any

from fairkernel.learners.arguments import FitParams, bare_name
from fairkernel.learners.copies import estimators_within, is_frozen

_GROUPS = "sensitive_features"


def refuse_our_own(estimator: Any, params: FitParams) -> None:
    """They can work if they are fitted already, or get the groups in a keyword, and then predict without them."""
    needs_no_more = is_frozen(estimator) or _GROUPS in map(bare_name, params)
    for outer in estimators_within(estimator):  # twice, since a FrozenEstimator hides the steps of a Pipeline
        for part in filter(_fits_on_groups, estimators_within(outer)):
            if not needs_no_more:
                raise _refusal(part, "to fit")
            if getattr(part, "use_groups", False):
                raise _refusal(part, "to predict")


def _fits_on_groups(estimator: Any) -> bool:
    """A user's subclass with a `fit` of its own may find the groups by itself."""
    is_ours = str(getattr(estimator.fit, "__module__", "")).partition(".")[0] == "fairkernel"
    return is_ours and _GROUPS in signature(estimator.fit).parameters


def _refusal(part: Any, purpose: str) -> TypeError:
    name = type(part).__name__
    return TypeError(
        f"fairkernel's {name} cannot be the learner or a part of it: it needs {_GROUPS} {purpose}, and a learner gets "
        "none. Pass the plain learner, such as LogisticRegression(), and give the fairness settings to the outer call."
    )
