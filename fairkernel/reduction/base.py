"""What the reduction's classifier and regressor share."""

from fairkernel.arrays import Array
from fairkernel.learners.base import Estimator
from fairkernel.reduction.search import Record, Settings
from fairkernel.support.stored import State

_RENAMED_IN_FORMAT_2 = {"gap_": "optimality_gap_", "gap": "optimality_gap"}


class Reduction(Estimator):
    weights_: Array
    optimality_gap_: float
    bound_: float
    history_: list[Record]
    n_iter_: int
    n_fits_: int

    def _search_settings(self) -> Settings:
        return Settings.checked(self.method, self.bound, self.learning_rate, self.max_iter, self.precision)

    def _migrate(self, state: State, version: int) -> State:
        if version == 1 and "history_" in state:
            state = _renamed(state) | {"history_": list(map(_renamed, state["history_"]))}
        return super()._migrate(state, version)


def _renamed(entries: State) -> State:
    return {_RENAMED_IN_FORMAT_2.get(name, name): value for name, value in entries.items()}
