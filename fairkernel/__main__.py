"""`python -m fairkernel`: a plain logistic model on Adult, beside the ways to make it fairer."""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any

from sklearn.linear_model import LogisticRegression

import fairkernel as fk
from fairkernel.arrays import Array
from fairkernel.datasets import load_adult


def main() -> None:
    argparse.ArgumentParser(prog="python -m fairkernel", description=__doc__).parse_args()
    train, test = load_adult()
    X = train.X
    y = train.y
    sex = train.sensitive["sex"]
    print(
        f"Adult: {len(train):,} training and {len(test):,} test rows. Test gaps are between women and men.\n",
        flush=True,
    )

    def plain(weights: Array | None = None) -> Any:
        return LogisticRegression(solver="newton-cholesky").fit(X, y, sample_weight=weights)

    def sampled() -> Any:
        sampler = fk.PreferentialSampler()
        return LogisticRegression(solver="newton-cholesky").fit(*sampler.fit_resample(X, y, sensitive_features=sex))

    def fitted(model: Any) -> Callable[[], Any]:
        return lambda: model.fit(X, y, sensitive_features=sex)

    methods: dict[str, Callable[[], Any]] = {
        "Plain logistic regression": plain,
        "One model, demographic parity": fitted(fk.FairClassifier(constraint="demographic_parity")),
        "Reduction, demographic parity": fitted(fk.ExponentiatedGradient(constraint="demographic_parity")),
        "Reduction, equalized odds": fitted(fk.ExponentiatedGradient(constraint="equalized_odds")),
        "Influence, equal opportunity": fitted(fk.InfluenceReweigher(max_utility_loss=None)),
        "Preferential sampling": sampled,
        "Reweighing": lambda: plain(fk.reweigh(y, sensitive_features=sex)),
    }
    print(f"{'method':<31}{'accuracy':>9}{'selection gap':>15}{'TPR gap':>9}{'FPR gap':>9}{'seconds':>9}")
    compiling = 0.0
    for name, fit in methods.items():
        seconds: list[float] = []
        for _ in range(1 if fit is plain else 2):  # the second run has nothing left to compile
            started = time.perf_counter()
            with warnings.catch_warnings(action="ignore" if seconds else "default"):
                model = fit()
            seconds.append(time.perf_counter() - started)
        compiling += max(seconds[0] - seconds[-1], 0.0)
        report = fk.assess(test.y, model.predict(test.X), sensitive_features=test.sensitive["sex"])
        accuracy = report.overall("accuracy")
        selection = report.gap("selection_rate")
        tpr = report.gap("true_positive_rate")
        fpr = report.gap("false_positive_rate")
        print(
            f"{name:<31}{accuracy:>9.4f}{selection:>15.4f}{tpr:>9.4f}{fpr:>9.4f}{seconds[-1]:>9.3f}",
            flush=True,
        )
    print(
        f"\nNot counted above: {compiling:.1f} s compiling kernels (on the first run) or loading them from the cache."
    )


if __name__ == "__main__":
    main()
