"""Compiling ahead of time."""

import warnings
from itertools import product

import numpy as np
from scipy.sparse import csr_array

from fairkernel.assessment.assess import assess, assess_many, compile_classes, compile_distributions
from fairkernel.assessment.slices.worst import compile_slices
from fairkernel.data.groups import encode_slots
from fairkernel.datasets import make_biased
from fairkernel.influence.reweigher import InfluenceReweigher
from fairkernel.kernels import expgrad_pool, expgrad_step
from fairkernel.postprocessing.classes.precompile import compile_class_postprocessing
from fairkernel.postprocessing.postprocessor import FairPostprocessor
from fairkernel.postprocessing.score_repair import compile_repair
from fairkernel.reduction.classifier import ExponentiatedGradient
from fairkernel.reduction.precompile import compile_class_reduction
from fairkernel.sampling.precompile import compile_class_sampling
from fairkernel.sampling.resample import preferential_sample
from fairkernel.support.errors import FairnessWarning
from fairkernel.training.classifier import FairClassifier
from fairkernel.training.precompile import compile_boosting

_LABEL_TYPES = np.int8, np.int32, np.int64, np.float64
_N_ROWS = 20_000  # enough to reach the kernels that small inputs skip
_CODE_TYPES = np.int8, np.int16, np.int32, np.int64


def _compile_public_steps() -> None:
    """No fit calls these two: the searches use the kernels behind them."""
    sides = np.zeros((2, 1))
    events = np.zeros(1, np.int64)
    work = np.zeros((4, 1))
    out = np.empty_like(sides)
    expgrad_step(sides, sides, 1.0, 1.0, events, work, out)
    expgrad_pool(np.zeros(1), np.zeros((1, 2)), sides, np.ones(1), events, 1, np.empty((4, 2)), work, out)


def warmup() -> None:
    """Compile every kernel for every input type, so that no later call has to. It takes a minute or two.

    Run it while building a container image, on the kind of processor that will run the image.
    """
    _compile_public_steps()
    compile_boosting()
    compile_slices()
    compile_classes()
    compile_distributions()
    compile_class_sampling()
    compile_class_reduction()
    compile_class_postprocessing()
    compile_repair()
    data = make_biased(_N_ROWS, n_features=4)
    X = data.X
    y = data.y
    groups = data.sensitive["group"]
    scores = data.X[:, 1]
    weightings = None, np.full(len(y), 0.5)
    with warnings.catch_warnings(action="ignore", category=FairnessWarning):
        for truth, decisions, codes in product(_LABEL_TYPES, _LABEL_TYPES, _CODE_TYPES):
            assess(y.astype(truth), y.astype(decisions), sensitive_features=groups.astype(codes))
        for labels, codes, weights in product(_LABEL_TYPES, _CODE_TYPES, weightings):
            rows = {"sensitive_features": groups.astype(codes), "sample_weight": weights}
            assess((2 * y - 1).astype(labels), (2 * y - 1).astype(labels), **rows)
            assess(y.astype(labels), y_score=scores, **rows).to_dict(["mean_score", "auc"])
            assess(scores, scores, task="regression", **rows)
            assess_many(y, y_score=scores, cutoffs=[0.0], **rows)
        for first, second in product(_CODE_TYPES, _CODE_TYPES):
            encode_slots(groups.astype(first), y.astype(second), None)
        for unusual in (groups.astype(str), groups.astype("S1"), groups * 10**12):
            encode_slots(unusual, None, None)
        # A lone positive needs hundreds of copies, which are counted in a wider type.
        for outcome in (y, np.where(groups == 0, np.arange(len(y)) == groups.argmin(), y)):
            preferential_sample(outcome, scores, sensitive_features=groups)
        for dtype, index, weights in product((np.float64, np.float32), (np.int32, np.int64), weightings):
            dense = X.astype(dtype)
            sparse = csr_array(np.where(X > 0, X, 0).astype(dtype))
            sparse.indices = sparse.indices.astype(index)
            sparse.indptr = sparse.indptr.astype(index)
            for features in (dense, np.tile(dense, 8), np.where(X > 1, dense, 0), sparse):
                rows = {"sensitive_features": groups, "sample_weight": weights}
                ExponentiatedGradient(method="classic", max_iter=3).fit(features, y, **rows).predict(features)
                ExponentiatedGradient().fit(features, y, **rows).predict(features)
                FairClassifier(limits={"selection_rate": (0.7, None)}).fit(features, y, **rows).predict_proba(features)
                InfluenceReweigher(max_iter=2).fit(features, y, **rows)
            FairPostprocessor("precomputed").fit(scores, y, **rows).predict(scores, sensitive_features=groups)
