from pathlib import Path

from bench.problems import Problem, codes, encode, read


def load(folder: Path | None) -> Problem:
    frame = read(folder, "census_kdd")
    frame = frame.groupby("split").head(50_000)  # on all 199,523 rows, one Fairlearn fit can take six minutes
    X = encode(frame.drop(columns=["income_gt_50k", "instance_weight", "split"]))
    y = (frame.income_gt_50k == "50000+.").to_numpy(int)
    groupings = {2: codes(frame.sex), 10: codes(frame.sex, frame.race)}
    return Problem(X, y, groupings, (frame.split == "train").to_numpy())
