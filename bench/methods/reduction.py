"""The reduction at tolerance 0.01 against the overall rate, measured on the training rows."""

from collections.abc import Iterator
from itertools import product

from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from bench.methods import Case, Options, judge

LEARNERS = {
    "logistic": LogisticRegression(max_iter=1000),
    "tree": DecisionTreeClassifier(max_depth=8, random_state=0),
    "lightgbm": LGBMClassifier(verbose=-1, random_state=0, n_jobs=0),  # 0 follows the OpenMP setting
}
PROBLEMS = "adult", "compas", "bank", "census", "gaussian", "gaussian_float32", "gaussian_csr"


def cases(options: Options) -> Iterator[Case]:
    for name, problem in options.problems(*PROBLEMS[: 1 if options.quick else None]):
        for learner, n_groups, criterion in product(LEARNERS, (2, 10), ("demographic_parity", "equalized_odds")):
            is_first = (n_groups, criterion) == (2, "demographic_parity")
            if (name.startswith("gaussian") and learner != "logistic") or (
                options.quick and (not is_first or learner == "lightgbm")
            ):
                continue
            train, test = problem.split(n_groups)
            yield Case(
                {"problem": name, "learner": learner, "groups": n_groups, "criterion": criterion},
                {"learner": LEARNERS[learner], "criterion": criterion, "train": train},
                judge(criterion, train, test, "overall"),
                family=(name, learner),
                # AIF360 wraps Fairlearn, so one case shows enough.
                leave_out=() if is_first and (name, learner) == ("adult", "logistic") else ("aif360",),
            )
