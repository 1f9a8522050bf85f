"""Figures that others have published: ProPublica's and Aequitas's for COMPAS, and Kamiran and Calders's tree."""

from collections.abc import Iterator

from sklearn.tree import DecisionTreeClassifier

import fairkernel as fk
from bench import problems
from bench.methods import Options, gap
from fairkernel.bench.report import Record


def run(options: Options) -> Iterator[Record]:
    train, test = problems.load("adult", None).split(2)
    sampled = fk.PreferentialSampler().fit_resample(train.X, train.y, sensitive_features=train.groups)
    for name, rows, published in (("plain", (train.X, train.y), 0.16), ("preferential sampling", sampled, 0.03)):
        decisions = DecisionTreeClassifier(min_samples_leaf=20, random_state=0).fit(*rows).predict(test.X)
        measured = {
            "measured": gap("demographic_parity", test, decisions),
            "accuracy": float((decisions == test.y).mean()),
        }
        yield {"figure": f"Adult, selection gap of a tree, {name}", "published": published} | measured
    for name, _ in options.problems("compas"):
        frame = problems.read(options.data, name)
        report = fk.assess(frame.two_year_recid, frame.decile_score > 4, sensitive_features=frame.race)
        ratios = report.disparities("false_positive_rate", reference="Caucasian")["ratio"]
        yield {
            "figure": "COMPAS, false_positive_rate, African-American over Caucasian",
            "published": 1.912,
            "measured": float(ratios[report.groups.index("African-American")]),
        }
        rates = report.to_dict()
        for metric, values in (("false_positive_rate", (0.4485, 0.2345)), ("false_negative_rate", (0.2799, 0.4772))):
            for race, published in zip(("African-American", "Caucasian"), values, strict=True):
                yield {
                    "figure": f"COMPAS, {metric}, {race}",
                    "published": published,
                    "measured": rates[metric]["by_group"][race],
                }
