"""Learners that memorise, at default settings with a tolerance of 0.01, on rows that they have not seen."""

from collections.abc import Iterator
from itertools import product

from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from bench import problems
from bench.adapters import fairlearn
from bench.methods import Options, gap
from bench.problems import Rows
from bench.runner import Record


def generated(n_rows: int, seed: int) -> Rows:
    data = fk.datasets.make_biased(n_rows, bias=3.0, random_state=seed)
    return Rows(data.X, data.y, data.sensitive["group"])


def run(options: Options) -> Iterator[Record]:
    forest, seeds = RandomForestClassifier(50, n_jobs=-1), range(1 if options.quick else 5)
    population, adult = generated(300_000, 99), problems.load("adult", None).split(2)
    settings = [
        ("generated", "tree", DecisionTreeClassifier(), "pairwise"),
        ("generated", "forest", forest, "pairwise"),
        ("adult", "forest", forest, "overall"),
    ]
    for (name, title, learner, compare), criterion in product(settings, ("demographic_parity", "equalized_odds")):
        splits = [adult if name == "adult" else (generated(40_000, seed), population) for seed in seeds]
        results = {"fairkernel": [], "fairlearn": []}
        for seed, (train, test) in enumerate(splits):
            model = fk.ExponentiatedGradient(learner, criterion, compare=compare, random_state=seed)
            results["fairkernel"].append(
                model.fit(train.X, train.y, sensitive_features=train.groups).decision_proba(test.X)
            )
        if title == "tree" or (name, criterion) == ("adult", "demographic_parity"):  # the rest take it many minutes
            results["fairlearn"].append(fairlearn.reduction(learner, criterion, splits[0][0])().chances(test))
        for implementation, all_chances in results.items():
            if all_chances:
                labels = {
                    "problem": name,
                    "model": title,
                    "criterion": criterion,
                    "by": implementation,
                    "seeds": len(all_chances),
                }
                worst_error = max(float(abs(chances - test.y).mean()) for chances in all_chances)
                yield labels | {
                    "worst error": worst_error,
                    "worst gap": max(gap(criterion, test, chances, compare) for chances in all_chances),
                }
