from pathlib import Path

import numpy as np

from bench.problems import Problem, codes
from fairkernel.datasets import load_adult


def load(folder: Path | None) -> Problem:
    train, test = load_adult()
    sex, race = (np.r_[train.sensitive[name], test.sensitive[name]] for name in ("sex", "race"))
    is_train = np.arange(len(sex)) < len(train)
    return Problem(np.r_[train.X, test.X], np.r_[train.y, test.y], {2: codes(sex), 10: codes(sex, race)}, is_train)
