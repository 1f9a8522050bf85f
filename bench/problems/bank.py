from pathlib import Path

import pandas as pd

from bench.problems import Problem, codes, encode, random_split, read


def load(folder: Path | None) -> Problem:
    frame = read(folder, "bank")
    groupings = {
        2: codes(frame.age.between(25, 60)),
        10: codes(frame.marital == "married", pd.qcut(frame.age, 5, labels=False)),
    }
    X = encode(frame.drop(columns=["y", "duration"]))  # the call's duration is known only afterwards
    return Problem(X, (frame.y == "yes").to_numpy(int), groupings, random_split(len(frame)))
