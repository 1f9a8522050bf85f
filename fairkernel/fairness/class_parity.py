"""A user's fairness settings, applied to several classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.cell_table import CellTable
from fairkernel.fairness.class_rates import class_rates
from fairkernel.fairness.criteria import Rate
from fairkernel.fairness.error_costs import costs_by_true_class, read_error_costs
from fairkernel.fairness.parity import Parity


@dataclass(frozen=True)
class ClassParity(Parity):
    """The classifier has an output for each class. Two classes may take this form too."""

    @classmethod
    def of(cls, parity: Parity, classes: Sequence[Any]) -> "ClassParity":
        if parity.false_positive_cost is not None or parity.false_negative_cost is not None:
            raise ValueError(
                f"false_positive_cost and false_negative_cost need two classes, and y has {len(classes)}. "
                "Pass error_costs, or pos_label for one class against the rest."
            )
        return cls(**vars(replace(parity, classes=tuple(classes))))

    @property
    def error_costs(self) -> Array:
        """(k, k), by the true and then the chosen class."""
        assert self.classes is not None
        if self.cost_matrix is None:
            return costs_by_true_class(np.ones(len(self.classes)))
        return read_error_costs(self.cost_matrix, self.classes)

    @property
    def stated_costs(self) -> Array:
        return self.error_costs

    def priced(self, class_weights: Array, table: CellTable) -> "ClassParity":
        costs = costs_by_true_class(class_weights) if self.cost_matrix is None else self.error_costs
        mean_by_class = costs.sum(axis=1) / (len(costs) - 1)
        return replace(self, cost_matrix=costs, cost_scale=self._mean_cost(mean_by_class, table))

    @property
    def _screened_rates(self) -> list[Rate]:
        """One for each set of rows that a rate is a share of."""
        assert self.classes is not None
        by_rows: dict[str, Rate] = {}
        for rate in class_rates(self._compared_rates, self.classes):
            by_rows.setdefault(rate.rows, rate)
        return list(by_rows.values())
