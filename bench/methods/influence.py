"""Li and Liu's published one-step run: equal opportunity on Adult with beta 0.5 and gamma 0.2."""

from collections.abc import Iterator

from sklearn.preprocessing import StandardScaler

from bench.methods import Case, Options, judge
from bench.problems import Rows
from fairkernel.datasets import load_adult

C = 1 / 2.2622


def published_split() -> list[Rows]:
    """Training, validation and test rows."""
    whole, test = load_adult()
    scale = StandardScaler().fit(whole.X[:22_622]).transform
    return [
        Rows(scale(part.X), part.y, (part.sensitive["sex"] == "Male").astype(int))
        for part in (whole[:22_622], whole[22_622:], test)
    ]


def cases(options: Options) -> Iterator[Case]:
    train, held, test = published_split()
    yield Case(
        {"problem": "adult"},
        {"train": train, "held": held, "C": C, "beta": 0.5, "gamma": 0.2},
        judge("equal_opportunity", train, test),
    )
