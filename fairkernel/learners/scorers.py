"""Gaps as scikit-learn scorers."""

from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils.metadata_routing import MetadataRequest

from fairkernel.assessment.assess import assess, assess_among
from fairkernel.assessment.distributions import SCORE_DISTRIBUTION
from fairkernel.fairness.criteria import COMPARISONS, CRITERIA
from fairkernel.support.arguments import choice


@dataclass(frozen=True)
class GapScorer:
    criterion: str
    compare: str
    pos_label: Any

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        control_features: Any = None,
        sample_weight: Any = None,
    ) -> float:
        rows = {"sensitive_features": sensitive_features, "control_features": control_features}
        last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
        own_label = getattr(estimator, "pos_label", getattr(last, "pos_label", None))
        pos_label = own_label if self.pos_label is None else self.pos_label
        wanted = {
            name: value
            for name, value in rows.items()
            if value is not None and name in signature(last.predict).parameters
        }
        if self.criterion == SCORE_DISTRIBUTION:
            scores = _scores(estimator, X, pos_label, wanted)
            return -assess(y_score=scores, **rows, sample_weight=sample_weight).gap(self.criterion, self.compare)
        if self.criterion == "mean_score_parity" and is_regressor(estimator):
            report = assess(None, estimator.predict(X), **rows, sample_weight=sample_weight, task="regression")
            return -report.gap("mean_prediction", self.compare)
        if self.criterion == "mean_score_parity":
            outputs = {"y_score": _of_class(estimator.predict_proba(X), estimator, pos_label, self.criterion)}
        else:
            outputs = {"y_pred": estimator.predict(X, **wanted)}
        classes = np.asarray(getattr(estimator, "classes_", ())).tolist()
        if pos_label is None and len(classes) > 2:  # a fold may lack some
            report = assess_among(classes, y_true=y, **outputs, **rows, sample_weight=sample_weight)
        else:
            report = assess(y, **outputs, **rows, sample_weight=sample_weight, pos_label=pos_label)
        return -report.gap(self.criterion, self.compare)

    def get_metadata_routing(self) -> Any:
        request = MetadataRequest(owner=type(self).__name__)
        for name in ("sensitive_features", "control_features", "sample_weight"):
            request.score.add_request(param=name, alias=True)
        return request


def _scores(estimator: Any, X: Any, pos_label: Any, rows: dict[str, Any]) -> Any:
    """A regressor's predictions, or a classifier's scores."""
    if is_regressor(estimator):
        return estimator.predict(X, **rows)
    method = estimator.predict_proba if hasattr(estimator, "predict_proba") else estimator.decision_function
    scores = np.asarray(method(X, **rows))
    return scores if scores.ndim == 1 else _of_class(scores, estimator, pos_label, SCORE_DISTRIBUTION)


def _of_class(scores: Any, estimator: Any, pos_label: Any, criterion: str) -> Any:
    if scores.shape[1] == 2:  # the gap is the same for either class's probability
        return scores[:, 1]
    classes = list(estimator.classes_)
    if pos_label not in classes:
        raise ValueError(f"{criterion} of several classes needs one of them as pos_label; got {pos_label!r}.")
    return scores[:, classes.index(pos_label)]


def gap_scorer(criterion: str = "demographic_parity", *, compare: str = "pairwise", pos_label: Any = None) -> GapScorer:
    """A scorer that gives minus the gap, so that higher is better. It gets the groups by metadata routing."""
    criterion = choice("criterion", criterion, (*CRITERIA, SCORE_DISTRIBUTION))
    return GapScorer(criterion, choice("compare", compare, COMPARISONS), pos_label)
