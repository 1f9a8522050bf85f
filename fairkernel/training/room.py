"""How much room the limits leave, which decides how far inside them an engine can aim."""

import numpy as np

from fairkernel.arrays import Array
from fairkernel.fairness.constraints import Constraints

_TYPICAL_RATE = 0.5  # turns the room under a ratio or a bound into a gap


def room_within_margins(constraints: Constraints) -> Array:
    """(m,): what is left of each rate's room once both of its sides have their margins."""
    return np.asarray(np.maximum(constraints.room(_TYPICAL_RATE) - 2 * constraints.margins, 0.0))
