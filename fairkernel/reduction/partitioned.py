"""The logistic learner for rows that lie in Dask partitions."""

from dataclasses import replace
from typing import Any

from fairkernel.arrays import Array
from fairkernel.data.cells import WEIGHT_MEANINGS, Cells
from fairkernel.data.dask.partitions import Partitions
from fairkernel.data.fitted_columns import describe_columns
from fairkernel.data.groups import Layout
from fairkernel.data.spread import partition_cells, take_census
from fairkernel.learners.base import describe_labels
from fairkernel.learners.binary import BinaryLearner, compiled_settings
from fairkernel.learners.learner import Learner
from fairkernel.learners.logistic_trainer import LogisticTrainer, RemoteShards, Shard
from fairkernel.learners.trainer import Trainer
from fairkernel.linear.design import Design, choose_shift, numeric_matrix
from fairkernel.linear.newton import Newton
from fairkernel.rules.row_sample import RowSample, sample_partitions
from fairkernel.support.arguments import choice


def _read_partition(arguments: dict[str, Any], pos_label: Any) -> tuple[Any, Cells]:
    return numeric_matrix(arguments["X"]), partition_cells(arguments, pos_label)


def _their_cells(partition: tuple[Any, Cells]) -> Cells:
    return partition[1]


def _their_shift(partition: tuple[Any, Cells]) -> tuple[int, Array]:
    return partition[0].shape[0], choose_shift(partition[0])


def _shard(partition: tuple[Any, Cells], layout: Layout, shift: Array) -> Shard:
    return Shard(Design(partition[0], shift), partition[1].placed_in(layout))


def _is_sparse(shard: Shard) -> bool:
    return shard.design.sparse


def on_partitions(
    model: Any, learner: Learner, rows: dict[str, Any], seed: int
) -> tuple[Trainer, Array, Layout, Array, Array, dict[str, Any], RowSample]:
    settings = compiled_settings(learner)
    if settings is None or not learner.is_bare or model.validation not in ("auto", None):
        raise TypeError(
            'Dask collections need L2 logistic regression as the learner, and validation="auto" or None. '
            "Otherwise call .compute() on them first."
        )
    partitions = Partitions.read(_read_partition, rows, model.pos_label).persist()
    census = take_census(partitions.map(_their_cells), model.pos_label)
    if choice("weights_are", model.weights_are, WEIGHT_MEANINGS) == "frequencies":
        census = replace(census, squares=census.totals)
    _, shift = max(partitions.map(_their_shift).compute(), key=lambda pair: pair[0])
    shards = partitions.map(_shard, census.layout, shift).persist()
    newton, remote = (Newton(settings, shift, any(shards.map(_is_sparse).compute())), RemoteShards(shards))
    columns = describe_columns(getattr(rows["X"], "_meta", None)) | {"n_features_in_": len(shift)}
    known: dict[str, Any] = (
        columns
        | describe_labels(rows["y"]._meta, census.layout.classes, model.pos_label)
        | {"measured_on_": "training"}
    )
    binary = BinaryLearner(learner, known["outcomes_"], census.totals, "linear")
    trainer = LogisticTrainer(newton, census.totals, remote, remote, binary.exporter(columns, []), binary.mean_weight)
    sample = sample_partitions(partitions, census.layout, seed)
    return trainer, binary.class_weights, census.layout, census.totals, census.squares, known, sample
