"""Time and extra memory on large problems."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

import fairkernel as fk
from bench.methods import Options
from fairkernel.bench import measure
from fairkernel.bench.report import Record


def fitted(title: str, model: Any, X: Any, y: np.ndarray, groups: np.ndarray) -> Record:
    model.fit(X[:20_000], y[:20_000], sensitive_features=groups[:20_000] % 2)  # loads the kernels
    _, seconds, memory = measure.once(lambda: model.fit(X, y, sensitive_features=groups))
    size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    return {
        "problem": title,
        "X MB": size / 2**20,
        "extra MB": memory,
        "seconds": seconds,
        "iterations": model.n_iter_,
        "status": model.status_,
    }


def run(options: Options) -> Iterator[Record]:
    data = fk.datasets.make_biased(10**6, 20, 200)
    for criterion in ("demographic_parity", "equalized_odds"):
        model = fk.ExponentiatedGradient(None, criterion, compare="overall")
        yield fitted(
            f"reduction, {criterion}, 1,000,000 x 20, 200 groups", model, data.X, data.y, data.sensitive["group"]
        )
    data = data[:200_000]
    columns = np.random.default_rng(0).zipf(1.2, 6_000_000) % 49_980
    words = sparse.csr_array((np.ones(len(columns)), (np.arange(200_000).repeat(30), columns)), shape=(200_000, 49_980))
    X, groups = sparse.hstack([sparse.csr_array(data.X), words], "csr"), data.sensitive["group"] // 100
    yield fitted("reduction, 200,000 x 50,000 sparse", fk.ExponentiatedGradient(validation=None), X, data.y, groups)
    yield fitted("influence, 200,000 x 50,000 sparse", fk.InfluenceReweigher(beta=0.5, gamma=0.0), X, data.y, groups)
    data = fk.datasets.make_biased(5 * 10**6, 50)
    forms = {"float64": np.asarray, "float32": np.float32, "Fortran order": np.asfortranarray}
    for title, form in forms.items():
        yield fitted(
            f"influence, 5,000,000 x 50, {title}",
            fk.InfluenceReweigher(max_utility_loss=0.02),
            form(data.X),
            data.y,
            data.sensitive["group"],
        )
