"""Runs in FairGBM's own environment: `python -I fairgbm_fit.py rows.npz results.npz`."""

import sys
import time

import numpy as np

MULTIPLIER_RATES = 0.01, 0.1, 1.0  # around its default


def main(source: str, target: str) -> None:
    from fairgbm import FairGBMClassifier

    rows = dict(np.load(source))
    results: dict[str, list] = {"seconds": [], "train": [], "test": []}
    for rate in MULTIPLIER_RATES:
        model = FairGBMClassifier(
            constraint_type="FPR,FNR",
            constraint_fpr_threshold=float(rows["tolerance"]),
            constraint_fnr_threshold=float(rows["tolerance"]),
            multiplier_learning_rate=rate,
            n_jobs=1,
            random_state=0,
        )
        started = time.perf_counter()
        model.fit(rows["train"], rows["y"], constraint_group=rows["groups"])
        results["seconds"].append(time.perf_counter() - started)
        for name in ("train", "test"):
            results[name].append(model.predict(rows[name]))
    np.savez(target, rates=MULTIPLIER_RATES, **results)


if __name__ == "__main__":
    main(*sys.argv[1:])
