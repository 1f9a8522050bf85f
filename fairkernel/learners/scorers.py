"""Gaps as scikit-learn scorers."""

from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from fairkernel.assessment.assess import assess, assess_among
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
        if self.criterion == "mean_score_parity":
            outputs = {"y_score": _positive_chances(estimator, X, pos_label)}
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


def _positive_chances(estimator: Any, X: Any, pos_label: Any) -> Any:
    chances = estimator.predict_proba(X)
    if chances.shape[1] == 2:  # the gap is the same for either class's probability
        return chances[:, 1]
    classes = list(estimator.classes_)
    if pos_label not in classes:
        raise ValueError(f"mean_score_parity of several classes needs one of them as pos_label; got {pos_label!r}.")
    return chances[:, classes.index(pos_label)]


def gap_scorer(criterion: str = "demographic_parity", *, compare: str = "pairwise", pos_label: Any = None) -> GapScorer:
    """A scorer that gives minus the gap, so that higher is better. It gets the groups by metadata routing."""
    return GapScorer(choice("criterion", criterion, CRITERIA), choice("compare", compare, COMPARISONS), pos_label)
