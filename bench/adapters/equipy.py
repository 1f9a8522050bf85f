from collections.abc import Callable

import numpy as np
import pandas as pd
from equipy.fairness import FairWasserstein

from bench.methods.repair import Scored


def repair(fitted: Scored, new: Scored) -> Callable[[], np.ndarray]:
    fitted_groups, new_groups = (pd.DataFrame({"group": rows.groups}) for rows in (fitted, new))

    def call() -> np.ndarray:
        model = FairWasserstein()
        model.fit(fitted.scores, fitted_groups)
        return model.transform(new.scores, new_groups)

    return call
