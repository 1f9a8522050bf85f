"""The three ways to the scores that a rule is chosen on: given, from a fitted model, or out of fold."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.column_order import refuse_shuffled
from fairkernel.data.columns import numbers
from fairkernel.data.feature_names import FeatureColumns
from fairkernel.data.labels import LabelColumn
from fairkernel.data.reading import labels_of_all
from fairkernel.data.rows import Rows, Shard
from fairkernel.data.scored import ScoredRows, ScoredShard
from fairkernel.data.shards import InMemory
from fairkernel.fairness.parity import Parity
from fairkernel.learners.binary import BinaryLearner, score_method
from fairkernel.learners.classes import ClassLearner
from fairkernel.learners.given import given_scorer, model_classes
from fairkernel.learners.learner import Learner
from fairkernel.learners.problem import Problem, checked_parity
from fairkernel.learners.validation import with_people
from fairkernel.postprocessing import score_tables
from fairkernel.postprocessing.form import ClassColumn
from fairkernel.postprocessing.risk_curves import with_risks
from fairkernel.postprocessing.score_tables import TableFormat, fitted_scorer, model_logits
from fairkernel.rules.cutoff_classifier import CutoffClassifier

GIVEN = "given"


class Scored(NamedTuple):
    """The measured rows, and where their scores came from."""

    measured: ScoredRows  # with a score (n,), or for several classes their logits (n, k)
    scorers: list[Any]
    fold_shares: Array
    parity: Parity
    rows: Rows
    measured_on: str
    sign: float = 1.0
    table_format: TableFormat | None = None  # of precomputed scores with a column for each class
    column: int | None = None  # the positive one among several classes' scores


def _given(rows: Rows, score: Callable[[Any], Array], scorers: list[Any], parity: Parity) -> Scored:
    """`score` gets each shard's X, where that lies."""
    measured = ScoredRows.of(with_people(rows, thorough=False).shards.map(_scored, score))
    return Scored(measured, scorers, np.ones(1), parity, rows, GIVEN)


def _scored(shard: Shard, score: Callable[[Any], Array]) -> ScoredShard:
    return ScoredShard(shard.cells, score(shard.X))


def from_given_scores(rows: Rows, y: Any, parity: Parity) -> Scored:
    parity = checked_parity(parity, rows)
    assert rows.outcomes is not None
    if rows.layout.has_several_classes:
        return _from_table(rows, rows.outcomes.tolist(), parity)
    if rows.total(_holds_table) and len(classes := sorted(_all_labels(y, rows))) > 2:
        if not rows.shards.is_local:
            raise TypeError(f"With Dask collections, X must be one column: the score of {_positive(rows)!r}.")
        return _from_one_column(rows, _read_labels(y, rows).positions(classes), classes, parity)
    return _given(replace(rows.map(_as_numbers), columns=FeatureColumns(None, None)), np.asarray, [], parity)


def _holds_table(shard: Shard) -> bool:
    return score_tables.is_table(shard.X)


def _as_numbers(shard: Shard) -> Shard:
    return replace(shard, X=numbers(shard.X, "X (the scores)"))


def _all_labels(y: Any, rows: Rows) -> set[Any]:
    return labels_of_all(y, _positive(rows)) or _read_labels(y, rows).labels


def _read_labels(y: Any, rows: Rows) -> LabelColumn:
    """All the classes of y, which the cells of one class against the rest do not tell."""
    return LabelColumn.read(y, "y", _positive(rows))


def _positive(rows: Rows) -> Any:
    assert rows.outcomes is not None
    return rows.outcomes.tolist()[1]


def _as_table(shard: Shard, classes: list[Any]) -> tuple[Shard, bool]:
    """With a column for each class, and whether those went by name."""
    return replace(shard, X=score_tables.as_matrix(shard.X, classes)), score_tables.goes_by_name(shard.X, classes)


def _table_kind(read: tuple[Shard, bool]) -> tuple[bool, bool]:
    shard, goes_by_name = read
    return score_tables.in_unit_range(shard.X), goes_by_name


def _read_table(rows: Rows, classes: list[Any]) -> tuple[Rows, TableFormat]:
    """The rows' `columns` are those that a later X must have."""
    read = rows.shards.map(_as_table, classes).keep()
    in_range, by_name = zip(*read.map(_table_kind).collect(), strict=True)
    columns = FeatureColumns(None, None) if any(by_name) else rows.columns
    tables = replace(rows, shards=read.map(itemgetter(0)), columns=columns)
    return tables, TableFormat(classes=classes, are_probabilities=all(in_range))


def _from_table(rows: Rows, classes: list[Any], parity: Parity) -> Scored:
    rows, table_format = _read_table(rows, classes)
    as_logits = partial(score_tables.as_logits, are_probabilities=table_format["are_probabilities"])
    return _in_class_order(_given(rows, as_logits, [], parity), classes)._replace(table_format=table_format)


def _in_class_order(scored: Scored, classes: list[Any]) -> Scored:
    refuse_shuffled(scored.measured.shards.map(_with_cell_codes), classes)
    return scored


def _with_cell_codes(shard: ScoredShard) -> tuple[Array, Array]:
    return shard.scores, shard.cells.codes


def _from_one_column(rows: Rows, labels: Array, classes: list[Any], parity: Parity) -> Scored:
    """Scores of several classes, for one against the rest. `labels` are positions in `classes`."""
    rows, table_format = _read_table(rows, classes)
    table = rows.whole().X
    refuse_shuffled(InMemory((score_tables.as_logits(table, table_format["are_probabilities"]), labels)), classes)
    column = classes.index(_positive(rows))
    scores = score_tables.against_the_rest(table, table_format["are_probabilities"], column)
    scored = _given(replace(rows.with_features(scores), columns=rows.columns), np.asarray, [], parity)
    return scored._replace(table_format=table_format, column=column)


def from_fitted_model(model: Any, is_ready: bool, learner: Learner, rows: Rows, y: Any, parity: Parity) -> Scored:
    """A model that is not ready, such as a calibration around a frozen one, is first fitted to these rows."""
    if rows.layout.has_several_classes:
        return _from_model_of_classes(model, is_ready, learner, rows, parity)
    if is_ready and len(model_classes(model) or ()) > 2:
        return _from_one_class(model, rows, y, checked_parity(parity, rows))
    binary = BinaryLearner(learner, rows, score_method(learner))
    parity = checked_parity(parity, rows, binary.class_weights)
    if not is_ready:
        model = binary.fit_own(binary.part(rows)).learner
    scorer, sign = given_scorer(model, binary.outcomes)
    return _given(rows, partial(_signed_scores, scorer, sign), [scorer], parity)._replace(sign=sign)


def _signed_scores(scorer: CutoffClassifier, sign: float, X: Any) -> Array:
    return sign * scorer.scores(X)


def _from_model_of_classes(model: Any, is_ready: bool, learner: Learner, rows: Rows, parity: Parity) -> Scored:
    several = ClassLearner(learner, rows, score_method(learner))
    parity = checked_parity(parity, rows, several.class_weights)
    classes = several.outcomes.tolist()
    scorer = fitted_scorer(model, classes) if is_ready else several.fit_own(several.part(rows))
    return _in_class_order(_given(rows, partial(model_logits, scorer), [scorer], parity), classes)


def _from_one_class(model: Any, rows: Rows, y: Any, parity: Parity) -> Scored:
    """A model of several classes, for one against the rest. y need not hold all the others."""
    own = sorted(model_classes(model) or ())
    labels = _all_labels(y, rows)
    is_yes_or_no = labels <= {0, 1}  # which would not say what class the 1 stands for
    classes = own if labels <= set(own) and not is_yes_or_no else sorted(labels)
    scorer = fitted_scorer(model, classes)
    column = classes.index(_positive(rows))
    return _given(rows, ClassColumn(scorer, column).scores, [scorer], parity)._replace(column=column)


def from_folds(problem: Problem, *, may_use_risks: bool) -> Scored:
    plan = problem.plan
    scorers: list[Any]
    if problem.rows.layout.has_several_classes:
        scorers, measured = plan.scored(problem.several.fit_own, model_logits)
    else:
        scorers, measured = plan.scored(problem.binary.fit_own, CutoffClassifier.scores)
        constraints = problem.parity.constraints(plan.measured)
        if may_use_risks and plan.folds and constraints.uses_labels and plan.measured.class_totals.all():
            measured = with_risks(measured, constraints.sizes, problem.binary.method)
    return Scored(measured, scorers, plan.shares, problem.parity, plan.rows, plan.measured_on)
