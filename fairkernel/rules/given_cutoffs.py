"""Decisions on given scores in one pass. Only the rows between their slot's cut-offs need a chance."""

from typing import Any, NamedTuple

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.columns import frozen, numbers
from fairkernel.kernels.bands import place_rows
from fairkernel.rules.lots import Split
from fairkernel.rules.rule import GIVEN_NAME, Rule, Votes, snapped
from fairkernel.support.errors import checked
from fairkernel.support.threads import fill_blocks

_INSIDE, _ABOVE = 1, 2  # the ends of its band that a score is above
_FEWEST_ROWS = 8192  # fewer get their chances sooner than the pass is set up


class GivenCutoffs(NamedTuple):
    """`Judged` by a rule whose one score is X itself."""

    rule: Rule
    X: Any
    slots: Array

    def split(self) -> Split:
        if len(self.slots) < _FEWEST_ROWS:
            return Split.of(self.rule.chances(self.X, frozen(self.slots.astype(np.int32))))
        scores = numbers(self.X, GIVEN_NAME, check=False)
        slots = frozen(self.slots if self.slots.dtype == np.int64 else self.slots.astype(np.int32, copy=False))
        ends = self._ends()

        def place(own_scores: Array, own_slots: Array, out: Array) -> int:
            return place_rows(own_scores, own_slots, *ends, out)

        places = np.empty(len(scores), np.int8)
        if refused := fill_blocks(place, scores, slots, places):
            numbers(self.X, GIVEN_NAME)  # which names the row
            checked(-refused)
        decisions = (places == _ABOVE).view(np.int8)
        inside = np.flatnonzero(places == _INSIDE)
        if not len(inside):
            return Split(decisions, inside, np.empty(0))
        own = Split.of(self.rule.chances(scores.take(inside), frozen(slots.take(inside).astype(np.int32))))
        decisions[inside] = own.decisions
        return Split(decisions, inside.take(own.by_lot), own.chances)

    def _ends(self) -> tuple[Array, Array]:
        """Each (n_slots,): rows up to the first have no chance, and rows above the second are certain."""
        (votes,) = self.rule.votes
        assert isinstance(votes, Votes)
        is_used = votes.weights > 0
        lowest = np.where(is_used, votes.cutoffs, np.inf).min(axis=1)
        highest = np.where(is_used, votes.cutoffs, -np.inf).max(axis=1)
        return lowest, np.where(snapped(votes.weights.sum(axis=1)) == 1, highest, np.inf)
