from pathlib import Path

from bench.problems import Problem, codes, encode, random_split, read


def load(folder: Path | None) -> Problem:
    frame = read(folder, "german")
    y = (frame.credit == 1).to_numpy(int)
    return Problem(encode(frame.drop(columns="credit")), y, {2: codes(frame.age > 30)}, random_split(len(frame)))
