"""A learner of several classes."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.data.rows import Rows
from fairkernel.learners.arguments import with_evaluation_labels
from fairkernel.learners.copies import estimators_within, settings_of
from fairkernel.learners.labelled import ONE_CLASS_ONLY, LabelledLearner
from fairkernel.learners.learner import Learner, Part
from fairkernel.learners.logistic import fitted_logistic
from fairkernel.learners.multinomial import MultinomialFits
from fairkernel.rules.offset_classifier import OffsetClassifier


def method_for_classes(last: Any, method: str) -> str:
    """A decision function of several classes may not be log-odds, or even have a column for each class."""
    if method != "decision_function":
        return method
    if hasattr(last, "predict_proba"):
        return "predict_proba"
    settings = [item for part in estimators_within(last) for item in settings_of(part).items()]  # frozen ones too
    shapes = [value for name, value in settings if name.endswith("decision_function_shape")]
    return "predict" if "ovo" in shapes else method


def _only(labels: Array, is_present: Array) -> list[Any]:
    return [label if is_there else None for label, is_there in zip(labels.tolist(), is_present, strict=True)]


class ClassLearner(LabelledLearner):
    """Labels are positions in `outcomes`, which are sorted."""

    def __init__(self, learner: Learner, rows: Rows, method: str) -> None:
        if isinstance(learner.last, RegressorMixin):
            raise TypeError(
                f"{type(learner.last).__name__} is a regressor, and y has {rows.layout.n_classes} classes. "
                "Pass a classifier, or pos_label for one class against the rest."
            )
        super().__init__(learner, rows, method_for_classes(learner.last, method))

    def own_targets(self, table: CellTable) -> Array:
        """(n_cells, k): in the learner's own fit, a row teaches its own class with that class's weight."""
        targets = np.tile(np.diag(self.class_weights), (table.totals.size // len(self.outcomes), 1))
        return np.asarray(targets * (table.totals.reshape(-1, 1) > 0))

    def fit_own(self, part: Part) -> OffsetClassifier:
        """The fit that the user would have made on these rows."""
        targets = self.own_targets(part.train.table)
        if np.count_nonzero(targets.any(axis=0)) < 2:
            raise ValueError(ONE_CLASS_ONLY)
        if self.logistic is not None:
            return self.fit_compiled(part, self.compiled_fits(part), targets)
        cells = part.cells
        return self.fit_classes(part, cells.labels, None if cells.weights is None else cells.weights.copy())

    def compiled_fits(self, part: Part) -> MultinomialFits:
        assert self.logistic is not None
        return MultinomialFits(self.logistic, part.train)

    def fit_compiled(self, part: Part, fits: MultinomialFits, targets: Array) -> OffsetClassifier:
        """An ordinary LogisticRegression from our own solver. `targets` are as `own_targets`."""
        is_present = np.asarray(targets.any(axis=0))
        coef = fits.coefficients(targets[:, is_present])
        last = fitted_logistic(self.learner.last, coef, part.train.columns, self._taught[is_present])
        return self.classifier(part, last, _only(self._taught, is_present))

    def fit_classes(
        self, part: Part, labels: Array, weights: Array | None, changes: dict[str, Any] | None = None
    ) -> OffsetClassifier:
        """The learner fitted to `labels`, among which some classes may be missing."""
        is_present = np.bincount(labels, minlength=len(self.outcomes)) > 0
        if is_present.all():
            last = self.fit_labels(part, labels, weights, changes)
            return self.classifier(part, last, self._taught.tolist())
        places = is_present.cumsum() - 1  # XGBoost allows no gaps
        last = self._fit_some(part, places, labels, weights, changes)
        return self.classifier(part, last, _only(places, is_present))

    def _fit_some(
        self,
        part: Part,
        places: Array,
        labels: Array,
        weights: Array | None,
        changes: dict[str, Any] | None,
    ) -> Any:
        # An evaluation row of a missing class is wrong whatever the learner says, so it takes a neighbour's place.
        params = with_evaluation_labels(part.fit_params, lambda y: places.take(self._places_of(y)).clip(0))
        if changes is None and self.has_class_weights:  # its own setting would name classes that are not there
            weights = self.class_weights.take(labels) * (1.0 if weights is None else weights)
        off = {name: None if name.endswith("class_weights") else value for name, value in self.switch_off.items()}
        return self.learner.fit_last(
            replace(part, fit_params=params), places.take(labels), weights, (changes or {}) | off
        )

    def classifier(self, part: Part, last: Any, labels: list[Any]) -> OffsetClassifier:
        """The fitted learner as it would decide by itself."""
        return OffsetClassifier(self.learner.whole(part.front, last), self.method, np.zeros(len(labels)), tuple(labels))
