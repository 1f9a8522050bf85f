"""What a post-processor's fit ends with."""

from typing import NamedTuple

from fairkernel.arrays import Array
from fairkernel.data.rows import Rows
from fairkernel.fairness.constraints import Constraints
from fairkernel.fairness.parity import Parity
from fairkernel.postprocessing.classes.form import ClassForm
from fairkernel.postprocessing.form import Form


class PostResult(NamedTuple):
    form: Form | ClassForm
    status: str
    means: Array  # per cell of the measured rows
    plain_means: Array  # those of the best rule without the constraint
    constraints: Constraints
    parity: Parity  # with its costs settled
    rows: Rows
    measured_on: str
