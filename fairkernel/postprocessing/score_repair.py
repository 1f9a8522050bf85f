"""The same distribution of scores in every group."""

from collections.abc import Mapping
from copy import copy
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import TransformerTags
from sklearn.utils.metadata_routing import UNUSED

from fairkernel.arrays import Array
from fairkernel.data.columns import check_rows, numbers
from fairkernel.data.group_columns import Names
from fairkernel.data.groups import NO_STRATA, UNKNOWN, Layout, encode_slots
from fairkernel.data.hashing import check_ids
from fairkernel.data.reading import read_shards
from fairkernel.kernels.quantiles import NO_SLOT
from fairkernel.learners.base import ROUTED, Estimator
from fairkernel.postprocessing.quantile_map import Moved, QuantileMap, draws_by_call, draws_by_id
from fairkernel.postprocessing.score_quantiles import read_quantiles
from fairkernel.rules.batches import TooFewToSplitError
from fairkernel.support.arguments import choice, number, seed
from fairkernel.support.errors import listing, warn
from fairkernel.support.lookup import looked_up

_TIES = ("spread", "keep")
_BATCH_ROWS = 100  # calls this large seldom hold the same scores twice, or else hold enough of each to spread evenly
_FEW_ROWS = 30  # the quantiles of a smaller group leave it about 0.15 or more from the others on new rows


class ScoreRepair(Estimator):
    """Give every group the same distribution of scores at the least squared change, so that any cut-off is fair.

    Each score moves to the weighted mean of all groups' scores at its own rank. The order within a group is kept.

    Parameters
    ----------
    strength : float
        How much of the way each score moves, from 0 to 1. It can be changed after `fit`.
    ties : "spread" or "keep"
        "spread" orders a group's equal scores by lot, without which a cut-off cannot be fair among them. "keep" gives
        them all the result of their middle rank, and `fit` warns if that leaves the groups apart.
    random_state : int or None
        Fixes the lots.
    missing_groups : "error" or "unknown"
        With "unknown", rows without a group take no part in the fit and keep their scores.
    weights_are : "auto", "frequencies" or "sampling"
        "frequencies" if a row stands for that many observed rows. Of sampling weights only the proportions count.
        "auto" is "sampling", with a warning if the weights are whole numbers other than 0 and 1.

    Attributes
    ----------
    groups_, strata_ : list
        The labels along the axes below. Without control features there is one stratum, None.
    levels_ : array of shape (n_levels,)
        Shares from 0 to 1, in steps of 1/1024 and finer in the tails.
    quantiles_ : array of shape (n_strata, n_groups, n_levels)
        The fitted scores at each level, or NaN where a stratum lacks a group.
    targets_ : array of shape (n_strata, n_levels)
        The quantiles that a stratum's groups share after a full repair.
    sizes_ : array of shape (n_strata, n_groups)
        The rows behind the quantiles. With sampling weights, their effective number.
    """

    __module__ = "fairkernel"
    __metadata_request__fit: ClassVar = ROUTED | {"scores": UNUSED, "row_ids": UNUSED}
    __metadata_request__transform: ClassVar = {
        "scores": UNUSED,
        "sensitive_features": True,
        "control_features": True,
        "row_ids": True,
    }

    groups_: list[Any]
    strata_: list[Any]
    group_columns_: Names
    stratum_columns_: Names
    levels_: Array
    quantiles_: Array
    targets_: Array
    runs_: Array
    sizes_: Array
    score_range_: tuple[float, float]
    was_float32_: bool
    batch_rows_: int
    seed_: int

    def __init__(
        self,
        strength: float = 1.0,
        *,
        ties: str = "spread",
        random_state: int | None = 0,
        missing_groups: str = "error",
        weights_are: str = "auto",
    ) -> None:
        self.strength = strength
        self.ties = ties
        self.random_state = random_state
        self.missing_groups = missing_groups
        self.weights_are = weights_are

    def fit(
        self,
        scores: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        control_features: Any = None,
    ) -> "ScoreRepair":
        """Learn each group's quantiles. The arguments may be Dask collections.

        Parameters
        ----------
        scores : array of shape (n_rows,) or (n_rows, 1)
            From rows that the scoring model was not trained on.
        y : ignored
        sensitive_features : array or frame of shape (n_rows,) or (n_rows, n_columns)
            Several columns make a group of each combination.
        sample_weight : array of shape (n_rows,), optional
            Weights, none negative. `weights_are` says what they mean.
        control_features : array or frame, optional
            The groups are made alike within each stratum.
        """
        self._check_settings(sensitive_features)
        model_seed = seed(self.random_state)
        columns = {
            "scores": scores,
            "sensitive_features": sensitive_features,
            "control_features": control_features,
            "sample_weight": sample_weight,
        }
        found = read_quantiles(columns, self.missing_groups, self.weights_are)
        layout = found.layout
        if not layout.compared_groups:
            raise ValueError("sensitive_features is missing in every row, which leaves no group to repair.")
        fitted = QuantileMap.to_barycentre(found)

        shape = len(layout.strata), len(layout.compared_groups)
        self.groups_ = layout.compared_groups
        self.strata_ = layout.strata
        self.group_columns_ = layout.group_columns
        self.stratum_columns_ = layout.stratum_columns
        self.levels_ = fitted.levels.copy()
        self.quantiles_ = fitted.quantiles.reshape(*shape, -1)
        self.targets_ = fitted.targets
        self.runs_ = fitted.runs
        self.sizes_ = fitted.sizes.reshape(shape)
        self.score_range_ = fitted.lowest, fitted.highest
        self.was_float32_ = fitted.was_float32
        self.batch_rows_ = min(_BATCH_ROWS, found.n_rows)
        self.seed_ = model_seed
        self._warn_of_limits()
        return self

    def transform(
        self, scores: Any, *, sensitive_features: Any = None, control_features: Any = None, row_ids: Any = None
    ) -> Any:
        """The repaired scores, as floats. Dask collections give a lazy result.

        Parameters
        ----------
        scores : array of shape (n_rows,) or (n_rows, 1)
        sensitive_features, control_features
            As in `fit`.
        row_ids : array of shape (n_rows,), optional
            One id per person, which fixes their lot among equal scores in every call. Without ids, a call of fewer
            than 100 rows is refused if one of them has a score that much of its group shares.

        Returns
        -------
        array of the shape of `scores`
        """
        if "quantiles_" not in vars(self):
            raise NotFittedError("This ScoreRepair is not fitted yet. Call fit first.")
        self._check_settings(sensitive_features)
        if (control_features is None) != (self.strata_ == NO_STRATA):
            raise ValueError("control_features must be given to transform if, and only if, it was given to fit.")
        columns = {
            "scores": scores,
            "sensitive_features": sensitive_features,
            "control_features": control_features,
            "row_ids": row_ids,
        }
        shards = read_shards(_as_given, columns, for_per_row=True)
        # A lazy result must not follow a later fit or change of settings.
        repaired = shards.per_row((self if shards.is_local else copy(self))._repair)
        is_column = len(getattr(scores, "shape", ())) == 2
        return repaired[:, None] if is_column and not hasattr(repaired, "index") else repaired

    def fit_transform(
        self,
        scores: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        control_features: Any = None,
        row_ids: Any = None,
    ) -> Any:
        """`fit`, and then `transform` of the same rows."""
        groups = {"sensitive_features": sensitive_features, "control_features": control_features}
        return self.fit(scores, sample_weight=sample_weight, **groups).transform(scores, row_ids=row_ids, **groups)

    def _check_settings(self, sensitive_features: Any) -> None:
        number("strength", self.strength, 0, 1)
        choice("ties", self.ties, _TIES)
        if sensitive_features is None:
            raise ValueError("ScoreRepair needs sensitive_features, in fit and in transform.")

    def _layout(self) -> Layout:
        return Layout(self.strata_, self.groups_, self.stratum_columns_, self.group_columns_)

    def _describe(self, slot: int) -> str:
        return self._layout().describe(*divmod(slot, len(self.groups_)))

    def _map(self) -> QuantileMap:
        quantiles = self.quantiles_.reshape(-1, len(self.levels_))
        tables = quantiles, self.targets_, self.runs_, self.sizes_.ravel()
        return QuantileMap(self.levels_, *tables, *self.score_range_, self.was_float32_)

    def _warn_of_limits(self) -> None:
        if len(self.groups_) == 1:
            warn(f"There is only one group, {self.groups_[0]!r}, so the scores stay as they are.")
        elif thin := np.flatnonzero((self.sizes_ > 0) & (self.sizes_ < _FEW_ROWS)).tolist():
            warn(
                f"There are fewer than {_FEW_ROWS} rows in {listing([self._describe(slot) for slot in thin])}. "
                "Their quantiles are rough, so new rows will be repaired only roughly. Merge groups or add rows."
            )
        if self.ties == "keep":
            fitted = self._map()
            blocks = fitted.all_blocks()
            shares = fitted.shares_at_stake(blocks)
            if shares.any():
                slot = int(blocks[shares.argmax()]) // len(self.levels_)
                warn(
                    f'{shares.max():.0%} of {self._describe(slot)} have the same score, and ties="keep" cannot part '
                    'them, so some cut-offs will be unfair. Use ties="spread".'
                )

    def _repair(self, columns: Mapping[str, Any]) -> Array:
        check_rows(**columns)
        scores = numbers(columns["scores"], "scores")
        row_ids = columns.get("row_ids")
        if row_ids is not None:
            check_ids(row_ids)
        slots = self._slots(columns["sensitive_features"], columns.get("control_features"))
        if self.strength == 0:
            return scores.copy()
        fitted = self._map()
        moved = fitted.move(scores, slots)
        repaired = moved.scores
        if len(moved.blocks):
            spread = fitted.spread(moved.blocks, self._draws(fitted, scores, moved, row_ids))
            if len(spread) == len(repaired):
                repaired = spread
            else:
                repaired[moved.tied_rows] = spread
        if self.strength < 1:
            strength = float(self.strength)
            partway = (1 - strength) * scores + strength * repaired
            # Rounding must not carry a score past either end of its way.
            return np.asarray(partway.clip(np.minimum(scores, repaired), np.maximum(scores, repaired)))
        return repaired

    def _slots(self, sensitive_features: Any, control_features: Any) -> Array:
        """Each row's slot among the fitted ones, or `NO_SLOT` for a row without a group."""
        own, layout = encode_slots(sensitive_features, control_features, None, self.missing_groups)
        lookup = layout.slots_in(self._layout())
        is_unseen = (lookup < 0) | (self.sizes_.ravel()[lookup] == 0)
        if layout.groups[-1] is UNKNOWN:
            is_unseen.reshape(layout.shape)[:, -1] = False
            lookup.reshape(layout.shape)[:, -1] = NO_SLOT
        if is_unseen.any() and (unseen := np.intersect1d(np.flatnonzero(is_unseen), own).tolist()):
            names = [layout.describe(*divmod(slot, len(layout.groups))) for slot in unseen]
            raise ValueError(f"There are no quantiles for {listing(names)}, which fit did not see.")
        if np.array_equal(lookup, np.arange(len(lookup))):
            return own.astype(np.int32, copy=False)
        return looked_up(lookup.astype(np.int32), own)

    def _draws(self, fitted: QuantileMap, scores: Array, moved: Moved, row_ids: Any) -> Array:
        if self.ties == "keep":
            return np.full(len(moved.blocks), 0.5)
        if row_ids is not None:
            return draws_by_id(moved, row_ids, self.seed_)
        if len(moved.scores) < self.batch_rows_ and (shares := fitted.shares_at_stake(moved.blocks)).any():
            slot = int(moved.blocks[shares.argmax()]) // len(self.levels_)
            raise TooFewToSplitError(
                f"{shares.max():.0%} of {self._describe(slot)} have the same score and are ordered by lot, and a call "
                "this small would draw the same lots every time. Pass row_ids, with one id for each person, or "
                f"transform at least {self.batch_rows_} rows in each call or Dask partition."
            )
        return draws_by_call(fitted, scores, moved.blocks, self.seed_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        tags.input_tags.one_d_array = True
        tags.input_tags.sparse = False
        tags.target_tags.required = False
        return tags


def _as_given(columns: Mapping[str, Any], is_whole: bool) -> Mapping[str, Any]:
    return columns
