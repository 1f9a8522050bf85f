"""A booster trained under limits, in one run. Its library is imported only once a learner has come from it."""

from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.features import take_rows
from fairkernel.data.scored import ScoredRows
from fairkernel.learners.boosters import booster_library
from fairkernel.learners.learner import Learner
from fairkernel.training.finish import ROUNDING
from fairkernel.training.job import Job, Trained
from fairkernel.training.lightgbm_run import LightGBMRun
from fairkernel.training.log_odds import last_class_log_odds
from fairkernel.training.xgboost_run import XGBoostRun

_LIBRARIES: dict[tuple[str | None, str], type[LightGBMRun | XGBoostRun]] = {
    ("lightgbm", "LGBMClassifier"): LightGBMRun,
    ("xgboost", "XGBClassifier"): XGBoostRun,
}
_DOUBTFUL = 1e-4  # a margin this small could change its sign in the library's own sums, of single precision


def _library_of(learner: Learner) -> type[LightGBMRun | XGBoostRun] | None:
    return _LIBRARIES.get((booster_library(learner.last), type(learner.last).__name__))


def is_booster(learner: Learner) -> bool:
    """Whether it adds trees to a binary log-loss, from the start, and never changes the trees that it has."""
    library = _library_of(learner)
    return library is not None and library.takes(learner)


def train_booster(job: Job) -> Trained:
    if job.constraints.outputs != ("decision",):
        raise ValueError("A booster is trained in one run only under limits on decisions. Use ExponentiatedGradient.")
    library = _library_of(job.learner.learner)
    assert library is not None
    training = library(job)
    training.train()
    run = training.run
    candidate, constraints = run.outcome()
    model = training.export(candidate)
    rows = job.part.measured.whole()
    margins = candidate.margins
    if library is LightGBMRun and model.get_params().get("pred_early_stop") is not None:
        # It skips the late trees for some rows, which may undo what those trees were grown for.
        hasty = run.sign * last_class_log_odds(model, rows.X)
        if constraints.worst_excess(rows.cells.selected_shares(hasty)) <= ROUNDING:
            margins = hasty
        else:
            model.set_params(pred_early_stop=False)
    measured = ScoredRows.in_memory(rows.cells, _as_the_model_decides(margins, training, model))
    vars(training).clear()  # the library's hooks refer back to it, which would keep the rows until a collection
    return Trained(model, measured, constraints, run.history, None, run.multipliers.shifts)


def _as_the_model_decides(margins: Array, training: LightGBMRun | XGBoostRun, model: Any) -> Array:
    """The run's margins, with those at the very cut-off put on the side that the model's own probability gives."""
    rows = np.flatnonzero(np.abs(margins) < _DOUBTFUL)
    if not len(rows):
        return margins
    X = take_rows(training.run.job.part.measured.whole().X, rows)
    is_selected = (model.predict_proba(X)[:, 1] > 0.5) == (training.run.sign > 0)
    sizes = np.maximum(np.abs(margins[rows]), np.finfo(float).tiny)
    settled = margins.copy()
    settled[rows] = np.where(is_selected, sizes, -sizes)
    return settled
