"""The equalized-odds gap of int64 columns, checks included."""

from collections.abc import Iterator

from bench.methods import Case, Options, random_rows


def cases(options: Options) -> Iterator[Case]:
    for n_rows, n_groups in (
        [(1000, 8), (10**5, 8)] if options.quick else [(1000, 8), (10**6, 2), (10**6, 8), (10**7, 8), (10**7, 1000)]
    ):
        rows = random_rows(n_rows, n_groups)
        inputs = {"y": rows.y, "decisions": (rows.X > 0.45).astype(int), "groups": rows.groups}
        too_slow = ("fairlearn",) * (n_rows > 10**6) + ("aif360",) * (n_groups > 2)  # AIF360 compares two groups
        yield Case({"rows": n_rows, "groups": n_groups}, inputs, lambda gap: {"gap": float(gap)}, leave_out=too_slow)
