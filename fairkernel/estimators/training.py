"""Everything between a classifier's `fit` arguments and the solver: the oracle and its constraints."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.core.arguments import flag, number
from fairkernel.core.cells import Cells, read_cells
from fairkernel.core.columns import check_rows
from fairkernel.core.criteria import rates_of
from fairkernel.core.errors import warn
from fairkernel.core.fitted_columns import describe_columns
from fairkernel.core.groups import Layout
from fairkernel.core.partitions import any_dask
from fairkernel.core.screening import name_unmeasured_groups
from fairkernel.estimators.base import describe_labels, or_logistic
from fairkernel.estimators.folds import MIN_ROWS_TO_SPLIT, Plan, optimism, plan_validation
from fairkernel.estimators.partitioned import on_partitions
from fairkernel.learners.binary import GAINS_ON_POSITIVES, BinaryLearner, is_bare_logistic, score_method
from fairkernel.learners.learner import Learner
from fairkernel.reduction.oracles import CutoffOracle, FoldTrainer, Trainer
from fairkernel.reduction.parity import Parity

_FLATTERY = 0.03  # in error, with the labels weighted equally
_MEASURED_ROWS = 2500  # behind each rate; fewer call for more folds


@dataclass(frozen=True)
class Setup:
    oracle: CutoffOracle
    layout: Layout
    totals: Array  # of the rows that are measured
    squares: Array
    parity: Parity  # with its costs settled
    spare_seconds: list[float]
    attributes: dict[str, Any]  # the fitted attributes that are known already

    @property
    def fit_seconds(self) -> list[float]:
        return self.spare_seconds + self.oracle.trainer.fit_seconds

    @property
    def n_fits(self) -> int:
        return len(self.fit_seconds)


def learner_of(model: Any, fit_params: dict[str, Any], model_seed: int) -> Learner:
    return Learner(or_logistic(model.estimator), model_seed, fit_params, verbose=model.verbose)


def set_up(model: Any, parity: Parity, rows: dict[str, Any], learner: Learner, model_seed: int) -> Setup:
    """`rows` holds X, y, sensitive_features, control_features and sample_weight."""
    flag("randomized", model.randomized)
    learner.require_refits()
    learner.require_weights()
    rows = rows | {"sample_weight": learner.row_weights(rows["sample_weight"])}
    is_auto = isinstance(model.cutoff, str) and model.cutoff == "auto"
    cutoff = None if is_auto else number("cutoff", model.cutoff, 0, 1, "()")
    method = score_method(learner, probabilities=parity.of_scores or cutoff not in (None, 0.5))
    if is_auto and (model.method == "classic" or parity.of_scores):  # a fair score must also be the one that decides
        cutoff = 0.5
    trainer: Trainer
    if any_dask(*rows.values()):
        trainer, class_weights, layout, totals, squares, known = on_partitions(model, learner, rows)
        parity = parity.priced(class_weights, totals)
        spare_seconds = []
        parity.screen(layout, totals, squares)
    else:
        X, cells = rows["X"], read_cells(**rows, pos_label=model.pos_label)
        check_rows(X=X)
        known = describe_columns(X) | describe_labels(rows["y"], cells.labels_seen, model.pos_label)
        binary = BinaryLearner(learner, known["outcomes_"], cells.totals, method)
        parity = parity.priced(binary.class_weights, cells.totals)
        parity.constraints(cells.layout, cells.totals, cells.squares)  # refuse bad settings before any fit
        parity.screen(cells.layout, cells.totals, cells.squares)
        plan = _plan(model, parity, binary, X, cells, model_seed)
        trainer, layout = FoldTrainer(plan.fitters), cells.layout
        spare_seconds = [seconds for spare in plan.spares for seconds in spare.fit_seconds]
        totals, squares, known["measured_on_"] = plan.measured.totals, plan.measured.squares, plan.measured_on
        name_unmeasured_groups(cells, plan.measured)
    known |= {"groups_": layout.groups, "strata_": layout.strata, "seed_": model_seed}
    known["error_costs_"] = tuple(parity.error_costs.tolist())
    return Setup(CutoffOracle(trainer, totals, cutoff), layout, totals, squares, parity, spare_seconds, known)


def _plan(model: Any, parity: Parity, learner: BinaryLearner, X: Any, cells: Cells, model_seed: int) -> Plan[Trainer]:
    def prepare(train: Array | None, measured: Array | None) -> Trainer:
        return learner.trainer(learner.part(X, cells, train, measured))

    def is_flattered(trainer: Trainer, train: Array, held: Array) -> bool:
        costs = GAINS_ON_POSITIVES * parity.error_costs / parity.cost_scale
        if not (models := trainer.fit(np.broadcast_to(costs, cells.shape))):
            return False
        if parity.confidence is not None:  # a guarantee cannot rest on rows that a flexible learner has seen
            return True
        seen, unseen, noise = optimism(models[0].predict(X) != cells.labels, cells, train, held)
        return unseen - seen > 2.5 * noise and (unseen - seen > _FLATTERY or seen < unseen / 2)

    def folds_needed(n_folds: int) -> int:
        if not model.randomized:
            return 1
        bases = np.concatenate([rate.base(cells.counts).ravel() for rate in rates_of(parity.constraint)])
        thinnest = bases[bases > 0].min(initial=len(cells))
        return n_folds if parity.confidence is not None else int(np.ceil(_MEASURED_ROWS * n_folds / thinnest))

    # Logistic regression can memorise too, but only with nearly as many columns as rows.
    is_stiff = is_bare_logistic(learner.learner) and 4 * describe_columns(X).get("n_features_in_", 0) < len(cells)
    plan = plan_validation(
        model.validation, X, cells, model_seed, prepare, None if is_stiff else is_flattered, folds_needed
    )
    if len(plan.fitters) > 1 and not model.randomized:
        raise ValueError(
            "randomized=False needs one model, so validation must be a single split and not several folds."
        )
    if isinstance(model.validation, str) and not is_stiff and len(cells) < MIN_ROWS_TO_SPLIT:
        warn(
            f"With under {MIN_ROWS_TO_SPLIT} rows none are held out, so a learner that memorises them would look fair."
        )
    return plan
