"""Gaps as scikit-learn scorers."""

from dataclasses import dataclass
from inspect import signature
from typing import Any

from sklearn.utils.metadata_routing import MetadataRequest

from fairkernel.assessment.assess import assess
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
        pos_label = getattr(estimator, "pos_label", None) if self.pos_label is None else self.pos_label
        rows = {"sensitive_features": sensitive_features, "control_features": control_features}
        last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
        wanted = {
            name: value
            for name, value in rows.items()
            if value is not None and name in signature(last.predict).parameters
        }
        if self.criterion == "mean_score_parity":  # the gap is the same for either class's probability
            outputs = {"y_score": estimator.predict_proba(X)[:, 1]}
        else:
            outputs = {"y_pred": estimator.predict(X, **wanted)}
        report = assess(y, **outputs, **rows, sample_weight=sample_weight, pos_label=pos_label)
        return -report.gap(self.criterion, self.compare)

    def get_metadata_routing(self) -> Any:
        request = MetadataRequest(owner=type(self).__name__)
        for name in ("sensitive_features", "control_features", "sample_weight"):
            request.score.add_request(param=name, alias=True)
        return request


def gap_scorer(criterion: str = "demographic_parity", *, compare: str = "pairwise", pos_label: Any = None) -> GapScorer:
    """A scorer that gives minus the gap, so that higher is better. It gets the groups by metadata routing."""
    return GapScorer(choice("criterion", criterion, CRITERIA), choice("compare", compare, COMPARISONS), pos_label)
