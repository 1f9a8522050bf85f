"""What holding rows out costs and buys: learners that memorise, at a tolerance of 0.01, on rows they have not seen."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from bench import problems
from bench.adapters import fairlearn
from bench.methods import Options, gap
from bench.problems import Rows
from fairkernel.bench.report import Record

CRITERIA = "demographic_parity", "equalized_odds"
COMPARE = "overall"  # as Fairlearn always does


def generated(n_rows: int, seed: int) -> Rows:
    data = fk.datasets.make_biased(n_rows, bias=3.0, random_state=seed)
    return Rows(data.X, data.y, data.sensitive["group"])


def run(options: Options) -> Iterator[Record]:
    adult = problems.load("adult", None).split(2)
    made = generated(4_000 if options.quick else 40_000, 0), generated(300_000, 99)
    settings = [
        ("generated", made, "tree", DecisionTreeClassifier()),
        ("adult", adult, "forest", RandomForestClassifier(20)),
        ("adult", adult, "LightGBM", LGBMClassifier(n_jobs=1, verbose=-1)),
        ("adult", adult, "logistic", None),
    ]
    for (name, (train, test), title, learner), criterion in product(settings[: 1 if options.quick else None], CRITERIA):
        labels = {"problem": name, "learner": title, "criterion": criterion}
        for by, validation in (("default", "auto"), ("training rows", None)):
            model = fk.ExponentiatedGradient(learner, criterion, compare=COMPARE, validation=validation)
            model.fit(train.X, train.y, sensitive_features=train.groups)
            reported = {"by": by, "fits": model.n_fits_, "reported gap": model.violation_}
            yield labels | reported | _on_new_rows(criterion, test, model.decision_proba(test.X))
        if title == "tree":  # the others take it minutes
            chances = fairlearn.reduction(learner, criterion, train)().chances(test)
            yield labels | {"by": "fairlearn"} | _on_new_rows(criterion, test, chances)


def _on_new_rows(criterion: str, test: Rows, chances: np.ndarray) -> Record:
    return {"new gap": gap(criterion, test, chances, COMPARE), "new error": float(abs(chances - test.y).mean())}
