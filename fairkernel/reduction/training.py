"""Everything between a classifier's `fit` arguments and the solver: the oracle and its constraints."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cells import read_cells
from fairkernel.data.columns import check_rows
from fairkernel.data.dask.partitions import any_dask
from fairkernel.data.fitted_columns import describe_columns
from fairkernel.data.groups import Layout
from fairkernel.fairness.parity import Parity
from fairkernel.fairness.screening import name_unmeasured_groups
from fairkernel.learners.base import describe_labels, or_logistic
from fairkernel.learners.binary import BinaryLearner, score_method
from fairkernel.learners.learner import Learner
from fairkernel.learners.trainer import FoldTrainer, Trainer
from fairkernel.learners.validation import Validation
from fairkernel.reduction.oracles import CutoffOracle
from fairkernel.reduction.partitioned import on_partitions
from fairkernel.reduction.search import Settings
from fairkernel.rules.row_sample import RowSample, sample_rows
from fairkernel.support.arguments import flag, number


@dataclass(frozen=True)
class Setup:
    oracle: CutoffOracle
    layout: Layout
    totals: Array  # of the rows that are measured
    squares: Array
    parity: Parity  # with its costs settled
    shares: Array  # of each fold's model in a fit
    attributes: dict[str, Any]  # the fitted attributes that are known already
    sample: RowSample

    @property
    def fit_seconds(self) -> list[float]:
        return self.oracle.trainer.fit_seconds

    @property
    def n_fits(self) -> int:
        return len(self.fit_seconds)


def settings_of(model: Any) -> Settings:
    return Settings.checked(model.method, model.bound, model.learning_rate, model.max_iter, model.precision)


def learner_of(model: Any, fit_params: dict[str, Any], model_seed: int) -> Learner:
    return Learner(or_logistic(model.estimator), model_seed, fit_params, verbose=model.verbose)


def set_up(model: Any, parity: Parity, rows: dict[str, Any], learner: Learner, model_seed: int) -> Setup:
    """`rows` holds X, y, sensitive_features, control_features, sample_weight and row_ids."""
    flag("randomized", model.randomized)
    learner.require_refits()
    learner.require_weights()
    rows = rows | {"sample_weight": learner.row_weights(rows["sample_weight"])}
    row_ids = rows.pop("row_ids")
    is_auto = isinstance(model.cutoff, str) and model.cutoff == "auto"
    cutoff = None if is_auto else number("cutoff", model.cutoff, 0, 1, "()")
    method = score_method(learner, probabilities=parity.of_scores or cutoff not in (None, 0.5))
    if is_auto and (model.method == "classic" or parity.of_scores):  # a fair score must also be the one that decides
        cutoff = 0.5
    trainer: Trainer
    if any_dask(*rows.values()):
        trainer, class_weights, layout, totals, squares, known, sample = on_partitions(model, learner, rows, model_seed)
        parity = parity.priced(class_weights, totals)
        shares = np.ones(1)
        parity.screen(layout, totals, squares)
    else:
        cells = read_cells(**rows, pos_label=model.pos_label, weights_are=model.weights_are)
        check_rows(X=rows["X"])
        known = describe_columns(rows["X"]) | describe_labels(rows["y"], cells.layout.classes, model.pos_label)
        binary = BinaryLearner(learner, known["outcomes_"], cells.totals, method)
        parity = parity.priced(binary.class_weights, cells.totals)
        parity.constraints(cells.layout, cells.totals, cells.squares)  # refuse bad settings before any fit
        parity.screen(cells.layout, cells.totals, cells.squares)
        guaranteed = parity.confidence is not None
        validation = Validation(model.validation, "validation", model_seed, row_ids, not model.randomized, guaranteed)
        plan = validation.plan(learner, rows["X"], cells, binary.target(cells), parity.rate_sizes)
        trainer = FoldTrainer([binary.trainer(part) for part in plan.parts])
        measured = plan.measured
        name_unmeasured_groups(cells, measured)
        layout, totals, squares, shares = cells.layout, measured.totals, measured.squares, plan.shares
        known["measured_on_"] = plan.measured_on
        sample = sample_rows(rows["X"], cells, model_seed)
    known |= {"groups_": layout.groups, "strata_": layout.strata, "seed_": model_seed}
    known["error_costs_"] = tuple(parity.error_costs.tolist())
    return Setup(CutoffOracle(trainer, totals, cutoff), layout, totals, squares, parity, shares, known, sample)
