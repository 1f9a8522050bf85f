"""Cut-offs per group on given scores, for a gap of 0."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from sklearn.linear_model import LogisticRegression

from bench.methods import Case, Options, judge, random_rows


def cases(options: Options) -> Iterator[Case]:
    splits = [] if options.quick else [("generated", 2, random_rows(10**6, 2), random_rows(10**6, 2, seed=1))]
    for (name, problem), n_groups in product(
        options.problems(*("adult", "compas")[: 1 if options.quick else 2]), (2,) if options.quick else (2, 10)
    ):
        train, test = problem.split(n_groups)
        model = LogisticRegression(max_iter=1000).fit(train.X, train.y)
        splits.append((name, n_groups, *(replace(rows, X=model.predict_proba(rows.X)[:, 1]) for rows in (train, test))))
    for (name, n_groups, train, test), criterion in product(splits, ("demographic_parity", "equalized_odds")):
        labels = {"problem": name, "rows": len(train.y), "groups": n_groups, "criterion": criterion}
        # OxonFair's search grows exponentially with the groups.
        yield Case(
            labels,
            {"criterion": criterion, "train": train},
            judge(criterion, train, test),
            leave_out=("oxonfair",) * (n_groups > 2),
        )
