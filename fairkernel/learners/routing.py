"""How row weights reach a learner's `fit`."""

import dis
import inspect
from typing import Any, NamedTuple

from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from fairkernel.learners.copies import estimators_within

SAMPLE_WEIGHT = "sample_weight"
_WRAPPER_LIBRARIES = ("sklearn.", "imblearn.")


class WeightRoute(NamedTuple):
    keyword: str
    needs_routing: bool = False  # scikit-learn's metadata routing must be on during the fit


def weight_route(estimator: Any) -> WeightRoute | None:
    """None if some model in it would be fitted without the weights."""
    if not _can_be_weighted(estimator):
        return None
    if (keyword := _plain_keyword(estimator)) is not None:
        return WeightRoute(keyword)
    return WeightRoute(SAMPLE_WEIGHT, needs_routing=True)


def request_weights(estimator: Any) -> None:
    """Have metadata routing hand the weights to each model in it. Transformers get them only if they have asked."""
    with config_context(enable_metadata_routing=True):
        for part in estimators_within(estimator):
            if isinstance(getattr(part, "scoring", None), str):
                part.scoring = get_scorer(part.scoring).set_score_request(sample_weight=True)
            for method in ("fit", "score"):
                if _is_undecided(part, method):
                    getattr(part, f"set_{method}_request")(sample_weight=hasattr(part, "predict"))


def _is_undecided(part: Any, method: str) -> bool:
    if not isinstance(part, BaseEstimator):
        return False
    request = get_routing_for_object(part)
    if isinstance(request, MetadataRouter):
        request = part._get_metadata_request()
    return getattr(request, method).requests.get(SAMPLE_WEIGHT, False) is None


def _wrapped_models(estimator: Any) -> list[Any]:
    """The models that one of scikit-learn's wrappers hands its weights to."""
    if not type(estimator).__module__.startswith(_WRAPPER_LIBRARIES):
        return []
    if type(estimator).__name__.startswith(("Bagging", "RANSAC")) or hasattr(estimator, "n_estimators"):
        return []  # these ensembles resample by weight, or refuse by themselves
    settings = estimator.get_params(deep=False)
    members = [member for _, member in settings.get("estimators", [])]
    members += [settings.get(name) for name in ("estimator", "regressor", "final_estimator")]
    return [member for member in members if hasattr(member, "fit")]


def _can_be_weighted(estimator: Any) -> bool:
    if hasattr(estimator, "steps"):
        steps = [step for _, step in estimator.steps]
        changes_rows = any(hasattr(step, "fit_resample") for step in steps)
        return not changes_rows and _can_be_weighted(steps[-1])
    if not all(map(_can_be_weighted, _wrapped_models(estimator))):
        return False
    return _names_weights(estimator) or _reads_keywords(estimator)


def _plain_keyword(estimator: Any) -> str | None:
    """The keyword that gets the weights through without metadata routing, if there is one."""
    if hasattr(estimator, "steps"):
        name, last = estimator.steps[-1]
        inner = _plain_keyword(last)
        return inner and f"{name}__{inner}"
    kind = type(estimator).__name__
    keywords = {_plain_keyword(member) for member in _wrapped_models(estimator)}
    if keywords and kind.endswith(("SearchCV", "TargetRegressor")):  # these pass on any keyword
        return keywords.pop()
    if keywords and not (_names_weights(estimator) or kind.startswith(("Voting", "Stacking"))):
        return None
    return SAMPLE_WEIGHT if keywords <= {SAMPLE_WEIGHT} else None


def _names_weights(estimator: Any) -> bool:
    return SAMPLE_WEIGHT in inspect.signature(estimator.fit).parameters


def demands_weights(estimator: Any) -> bool:
    """Whether its `fit` cannot be called without them."""
    parameter = inspect.signature(estimator.fit).parameters.get(SAMPLE_WEIGHT)
    return parameter is not None and parameter.default is parameter.empty


def _reads_keywords(estimator: Any) -> bool:
    """Whether `fit` has a `**kwargs` that its code looks at. One that it never reads would drop the weights."""
    fit = inspect.unwrap(estimator.fit)
    name = inspect.getfullargspec(fit).varkw
    if name is None:
        return False
    operands = (instruction.argval for instruction in dis.get_instructions(fit))
    # Newer Pythons load two variables in one instruction.
    return any(operand == name or (isinstance(operand, tuple) and name in operand) for operand in operands)
