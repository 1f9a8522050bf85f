"""A 95% interval for the selection gap, from 1,000 resamples."""

from collections.abc import Iterator

from bench.methods import Case, Options, random_rows


def cases(options: Options) -> Iterator[Case]:
    for n_rows, n_resamples in [(1000, 50)] if options.quick else [(1000, 1000), (10_000, 1000)]:
        rows = random_rows(n_rows, 8)
        inputs = {
            "y": rows.y,
            "decisions": (rows.X > 0.45).astype(int),
            "groups": rows.groups,
            "n_resamples": n_resamples,
        }
        yield Case(
            {"rows": n_rows, "resamples": n_resamples},
            inputs,
            lambda ends: {"low": float(ends[0]), "high": float(ends[1])},
        )
