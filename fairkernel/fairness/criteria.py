"""The one definition of each fairness criterion: which rates must agree between groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.support.arguments import choice

COMPARISONS = ("pairwise", "overall")


@dataclass(frozen=True)
class Rate:
    """The mean of `offset[label] + slope[label] * decision` over the rows whose label is counted."""

    name: str
    counted: tuple[float, ...]
    slope: tuple[float, ...]
    offset: tuple[float, ...] = (0, 0)
    of_scores: bool = False  # a mean of scores, not of decisions

    @property
    def rows(self) -> str:
        """What a message calls the rows that are counted."""
        if all(self.counted):
            return "rows"
        return "positives" if self.counted[1] else "negatives"

    @property
    def family(self) -> "Rate":
        """The rate for yes or no that this one is, or extends to several classes."""
        return self

    def outputs_among(self, outputs: tuple[str, ...]) -> Array:
        """(n_classes,): the position of the output that stands for `decision` on each label's rows."""
        return np.full(len(self.counted), outputs.index("score" if self.of_scores else "decision"))

    def base(self, totals: Array) -> Array:
        """The weight that the rate is a share of. The last axis is the label."""
        return np.asarray(totals @ np.array(self.counted, float))

    def hits(self, totals: Array, selected: Array) -> Array:
        return np.asarray(totals @ np.array(self.offset, float) + selected @ np.array(self.slope, float))


SELECTION = Rate("selection_rate", counted=(1, 1), slope=(1, 1))
TRUE_POSITIVE = Rate("true_positive_rate", counted=(0, 1), slope=(0, 1))
FALSE_POSITIVE = Rate("false_positive_rate", counted=(1, 0), slope=(1, 0))
ERROR = Rate("error_rate", counted=(1, 1), slope=(1, -1), offset=(0, 1))
TRUE_NEGATIVE = Rate("true_negative_rate", counted=(1, 0), slope=(-1, 0), offset=(1, 0))
FALSE_NEGATIVE = Rate("false_negative_rate", counted=(0, 1), slope=(0, -1), offset=(0, 1))
ACCURACY = Rate("accuracy", counted=(1, 1), slope=(-1, 1), offset=(1, 0))
MEAN_SCORE = Rate("mean_score", counted=(1, 1), slope=(1, 1), of_scores=True)

LINEAR_RATES = {
    rate.name: rate
    for rate in (SELECTION, TRUE_POSITIVE, FALSE_POSITIVE, TRUE_NEGATIVE, FALSE_NEGATIVE, ERROR, ACCURACY)
}

CRITERIA: dict[str, tuple[Rate, ...]] = {
    "demographic_parity": (SELECTION,),
    "equal_opportunity": (TRUE_POSITIVE,),
    "equalized_odds": (TRUE_POSITIVE, FALSE_POSITIVE),
    "false_positive_rate_parity": (FALSE_POSITIVE,),
    "error_rate_parity": (ERROR,),
    "mean_score_parity": (MEAN_SCORE,),
}


def rates_of(constraint: Any) -> list[Rate]:
    """The distinct rates behind one criterion or a list of them."""
    names = constraint if isinstance(constraint, list | tuple) and constraint else [constraint]
    return list(dict.fromkeys(rate for name in names for rate in CRITERIA[choice("constraint", name, CRITERIA)]))


def divide(top: Array, bottom: Array) -> Array:
    """NaN where there is nothing to divide by."""
    return top / np.where(bottom == 0, np.nan, bottom)
