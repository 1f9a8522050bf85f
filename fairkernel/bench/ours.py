"""Our methods and the plain learner, ready to run."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.linear_model import LogisticRegression

from fairkernel.arrays import Array
from fairkernel.bench.judge import COUNTED_LABELS
from fairkernel.bench.method import Method
from fairkernel.fairness.criteria import COMPARISONS
from fairkernel.influence.reweigher import InfluenceReweigher
from fairkernel.learners.copies import fresh_copy, make_repeatable
from fairkernel.learners.learner import Learner
from fairkernel.learners.routing import weight_route
from fairkernel.postprocessing.postprocessor import FairPostprocessor
from fairkernel.reduction.classifier import ExponentiatedGradient
from fairkernel.sampling.reweigh import reweigh
from fairkernel.sampling.sampler import PreferentialSampler
from fairkernel.support.arguments import choice, number
from fairkernel.training.classifier import FairClassifier
from fairkernel.training.engines import engine_for
from fairkernel.training.logistic import is_logistic

_PLAIN_ITERATIONS = 1000  # scikit-learn's 100 often stop short of the model that our solver finds


def _seeded_copy(estimator: Any) -> Any:
    model = fresh_copy(estimator)
    make_repeatable(model, 0)
    return model


def _reweighed(estimator: Any, keyword: str, X: Any, y: Array, groups: Array) -> Any:
    model = _seeded_copy(estimator)
    with config_context(enable_metadata_routing=False):  # the keyword names a Pipeline's step
        model.fit(X, y, **{keyword: reweigh(y, sensitive_features=groups)})
    model.n_fits_ = 1
    return model


def _resampled(estimator: Any, X: Any, y: Array, groups: Array) -> Any:
    model = _seeded_copy(estimator)
    sampler = PreferentialSampler(estimator)
    model.fit(*sampler.fit_resample(X, y, sensitive_features=groups))
    model.n_fits_ = sampler.cv + 1
    return model


def _changing_the_data(estimator: Any) -> list[Method]:
    """They even out the labels' rates, which aims at demographic parity, and they take no tolerance."""
    methods = []
    if (route := weight_route(estimator)) is not None and not route.needs_routing:
        methods.append(Method("reweigh", partial(_reweighed, estimator, route.keyword)))
    if hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function"):
        methods.append(Method("PreferentialSampler", partial(_resampled, estimator)))
    return methods


def our_methods(
    estimator: Any = None,
    constraint: str = "demographic_parity",
    tolerances: float | Iterable[float] = 0.01,
    *,
    compare: str = "pairwise",
) -> list[Method]:
    """The plain learner, and then each of our methods that suits it and the constraint, at default settings.

    Parameters
    ----------
    estimator : classifier, optional
        The learner. By default, logistic regression.
    constraint : str
        One of the criteria of `run`.
    tolerances : float or list of float
        Each method that takes a tolerance comes once for each, as "ExponentiatedGradient 0.01".
    compare : str
        "pairwise" or "overall", as in `run`.

    Returns
    -------
    list of Method
        The first is named "plain".
    """
    choice("constraint", constraint, COUNTED_LABELS)
    choice("compare", compare, COMPARISONS)
    given = tolerances if isinstance(tolerances, Iterable) and not isinstance(tolerances, str) else [tolerances]
    levels = np.unique([number("tolerances", tolerance, 0, 1) for tolerance in given]).tolist()
    if not levels:
        raise ValueError("tolerances is empty.")
    estimator = LogisticRegression(max_iter=_PLAIN_ITERATIONS) if estimator is None else estimator
    learner = Learner(estimator, None)
    kinds: dict[type, dict[str, Any]] = {}
    if weight_route(learner.last) is not None:
        kinds[ExponentiatedGradient] = {"compare": compare}
    kinds[FairPostprocessor] = {"compare": compare}
    if engine_for(learner) is not None:
        kinds[FairClassifier] = {"compare": compare}
    if is_logistic(learner) and compare == "pairwise" and constraint != "error_rate_parity":
        kinds[InfluenceReweigher] = {}
    methods = [Method("plain", estimator)]
    for kind, settings in kinds.items():
        for tolerance in levels:
            model = kind(estimator, constraint, tolerance, **settings)
            methods.append(Method(f"{kind.__name__} {tolerance:g}", model, family=kind.__name__))
    return methods + (_changing_the_data(estimator) if constraint == "demographic_parity" else [])
