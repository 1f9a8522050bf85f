from pathlib import Path

import pandas as pd

from bench.problems import Problem, codes, encode, random_split, read


def load(folder: Path | None) -> Problem:
    frame = read(folder, "compas")
    black = frame.race == "African-American"
    groupings = {2: codes(black), 10: codes(black, pd.qcut(frame.age, 5, labels=False))}
    X = encode(frame.drop(columns=["two_year_recid", "decile_score"]))
    return Problem(X, frame.two_year_recid.to_numpy(), groupings, random_split(len(frame)))
