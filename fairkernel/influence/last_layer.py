"""A Pipeline or a network as logistic regression on fixed features."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from fairkernel.arrays import Array
from fairkernel.data.rows import Rows
from fairkernel.learners.binary import BinaryLearner, is_bare_logistic
from fairkernel.learners.folds import Fold
from fairkernel.learners.learner import Learner
from fairkernel.learners.logistic import fitted_logistic
from fairkernel.linear.design import numeric_matrix
from fairkernel.linear.newton import LogisticSettings
from fairkernel.rules.cutoff_classifier import transformed

_AUTO_BATCH = 200  # scikit-learn's batch_size="auto"
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda values: values,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda values: np.maximum(values, 0),
}


@dataclass(frozen=True)
class LastLayer:
    settings: LogisticSettings
    features: Callable[[Any], Any]
    rebuild: Callable[[Array, Array], Any]  # from the layer's coefficients and the classes


def _is_network(learner: Learner) -> bool:
    return type(learner.last).__name__ == "MLPClassifier"


def features_learn_labels(learner: Learner) -> bool:
    """Whether the last layer's inputs may be fitted to y. They must then not see the rows that measure the model."""
    return math.isinf(learner.n_parameters(1))


def last_layer(binary: BinaryLearner, rows: Rows, fold: Fold | None) -> LastLayer:
    learner = binary.learner
    if binary.logistic is None and not _is_network(learner):
        raise TypeError(
            "estimator must be L2 LogisticRegression, MLPClassifier, or a Pipeline ending in one; "
            f"got {type(learner.last).__name__}. For another network pass its embeddings as X; for another learner "
            "fit it with sample_weight_."
        )
    part = binary.part(rows, None if is_bare_logistic(learner) else fold)  # the compiled solver reads X in place
    front = part.front
    features = partial(transformed, [step for _, step in front])

    if binary.logistic is not None:
        columns = part.train.columns
        template = copy.copy(learner.last)
        if binary.has_class_weights:  # spelled out, since "balanced" would come out otherwise under the new weights
            template.class_weight = dict(zip(binary.outcomes.tolist(), binary.class_weights.tolist(), strict=True))
        return LastLayer(
            binary.logistic,
            features,
            lambda coef, classes: learner.whole(front, fitted_logistic(template, coef, columns, classes)),
        )
    network = binary.fit_labels(part, part.cells.labels, part.cells.weights)

    def embedded(rows: Any) -> Any:
        values = numeric_matrix(features(rows))
        for weights, offsets in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
            values = _ACTIVATIONS[network.activation](values @ weights + offsets)
        return values

    def rebuild(coef: Array, classes: Array) -> Any:
        network.coefs_[-1] = coef[:-1, None]
        network.intercepts_[-1] = coef[-1:]
        network.classes_ = network._label_binarizer.fit(classes).classes_
        return learner.whole(front, network)

    # The network's own penalty, which it spreads over a batch; but never so weak that influence is unstable.
    batch = (
        len(part.cells)
        if network.solver == "lbfgs"
        else min(_AUTO_BATCH if network.batch_size == "auto" else network.batch_size, len(part.cells))
    )
    return LastLayer(LogisticSettings(batch / max(network.alpha * len(part.cells), batch)), embedded, rebuild)
