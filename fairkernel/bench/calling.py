"""How the groups reach other people's estimators and functions."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from inspect import Parameter, signature
from typing import Any

from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from fairkernel.arrays import Array
from fairkernel.learners.arguments import bare_name
from fairkernel.learners.copies import estimators_within, settings_of

_KEYWORD = "sensitive_features"
_WRAPPER_LIBRARIES = "sklearn", "imblearn"
_POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD


def library_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def definer_of(model: Any, method: str) -> tuple[float, Any]:
    """The object or class that defines a method, after its place in the order of look-up. `__getattr__` comes last."""
    owners = enumerate([model, *type(model).__mro__])
    return next((found for found in owners if method in getattr(found[1], "__dict__", ())), (math.inf, None))


def predicts_as_wrapper(model: Any) -> bool:
    """Whether its `predict` is that of a library whose Pipelines and searches only pass the call on."""
    _, definer = definer_of(model, "predict")
    return isinstance(definer, type) and definer.__module__.partition(".")[0] in _WRAPPER_LIBRARIES


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    try:
        return list(signature(function).parameters.values())
    except ValueError:  # some compiled functions have no signature
        return []


def _group_parameter(function: Callable[..., Any], n_before: int) -> Parameter | None:
    """The one that is named for the groups, or else a required one that follows the other arguments."""
    later = _parameters(function)[n_before:]
    named = [parameter for parameter in later if parameter.name in (_KEYWORD, "groups")]
    required = [
        parameter for parameter in later if parameter.kind in _POSITIONAL and parameter.default is Parameter.empty
    ]
    return next(iter(named + required), None)


def takes_groups(function: Callable[..., Any]) -> bool:
    """After X."""
    return _group_parameter(function, 1) is not None


def speaks_of_columns(estimator: Any) -> bool:
    """Whether a fairness setting in it, or one that a search tries, needs the columns that the groups come from."""
    for name, value in _settings_tried(estimator):
        if bare_name(name) == "intersectional" and not value:
            return True
        if bare_name(name) == "reference" and not isinstance(value, str | None):  # text is a joined label
            return True
    return False


def _settings_tried(estimator: Any) -> Iterator[tuple[str, Any]]:
    for name, value in settings_of(estimator).items():
        yield name, value
        if bare_name(name) in ("param_grid", "param_distributions"):
            for grid in [value] if isinstance(value, Mapping) else value:
                yield from ((key, each) for key, tried in grid.items() if isinstance(tried, Iterable) for each in tried)


def call_with_groups(function: Callable[..., Any], *arguments: Any, groups: Array) -> Any:
    """Call it, with the groups if it takes them."""
    parameter = _group_parameter(function, len(arguments))
    if parameter is None:
        return function(*arguments)
    if parameter.kind is Parameter.POSITIONAL_ONLY:
        return function(*arguments, groups)
    return function(*arguments, **{parameter.name: groups})


def _fit_keywords(estimator: Any) -> list[str]:
    """The keywords of `fit` that carry the groups to each part that takes them."""
    if not hasattr(estimator, "fit"):  # such as a Pipeline's "passthrough"
        return []
    if isinstance(estimator, Pipeline):
        return [f"{name}__{keyword}" for name, step in estimator.steps for keyword in _fit_keywords(step)]
    if library_of(estimator) in _WRAPPER_LIBRARIES:  # their own `groups` are for cross-validation
        return _fit_keywords(getattr(estimator, "estimator", None))
    if parameter := _group_parameter(estimator.fit, 2):
        return [parameter.name]
    takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in _parameters(estimator.fit))
    is_transformer = not hasattr(estimator, "predict")
    return [_KEYWORD] if takes_any and not is_transformer else []  # Fairlearn's reductions take them so


def _needs_routing(part: Any) -> bool:
    """Only metadata routing brings the groups to a Pipeline's sampler, or to the scorer of a search."""
    if hasattr(part, "fit_resample"):
        return bool(_fit_keywords(part))
    if not (predicts_as_wrapper(part) and hasattr(part, "scoring")):
        return False
    scoring = getattr(part, "estimator", None) if part.scoring is None else part.scoring
    scorers = scoring.values() if isinstance(scoring, dict) else [scoring]
    return any(get_routing_for_object(scorer).consumes("score", [_KEYWORD]) for scorer in scorers)


def fitter(estimator: Any) -> Callable[[Any, Array, Array], Any]:
    """A function of X, y and the groups, which fits the estimator and returns it."""
    is_routed = any(map(_needs_routing, estimators_within(estimator)))  # otherwise they go by the steps' names
    keywords = [_KEYWORD] if is_routed else _fit_keywords(estimator)

    def fit(X: Any, y: Array, groups: Array) -> Any:
        with config_context(enable_metadata_routing=is_routed):
            estimator.fit(X, y, **dict.fromkeys(keywords, groups))
        return estimator

    return fit
