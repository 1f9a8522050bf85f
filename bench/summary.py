"""Each peer against each form of ours, by kind of data and learner."""

from collections import defaultdict
from itertools import groupby, product
from statistics import fmean, geometric_mean

from fairkernel.bench.report import Record

_ALL_DATA = "all"


def is_ours(implementation: str) -> bool:
    return implementation.startswith("fairkernel")


def _figures(pairs: list[tuple[Record, Record]]) -> Record:
    """Ratios are the peer's over ours, and extra error is ours minus the peer's."""
    ratios = [theirs["seconds"] / ours["seconds"] for ours, theirs in pairs]
    row = {"cases": len(pairs), "time ratio": geometric_mean(ratios), "least": min(ratios), "most": max(ratios)}
    if all(record.get("fits") for pair in pairs for record in pair):
        row["fits ratio"] = geometric_mean(theirs["fits"] / ours["fits"] for ours, theirs in pairs)
    if all("test error" in record for pair in pairs for record in pair):
        for rows in ("train", "test"):
            extra = [ours[f"{rows} error"] - theirs[f"{rows} error"] for ours, theirs in pairs]
            row |= {f"mean extra {rows} error": fmean(extra), f"worst extra {rows} error": max(extra)}
        for rows in ("train", "test"):
            row[f"our worst {rows} gap"] = max(ours[f"{rows} gap"] for ours, _ in pairs)
            row[f"their worst {rows} gap"] = max(theirs[f"{rows} gap"] for _, theirs in pairs)
    return row


def summary(records: list[Record]) -> list[Record]:
    """Ratios are averaged geometrically. A case in which either side failed is left out."""
    timed = [record for record in records if {"case", "implementation", "seconds"} <= record.keys()]
    contests: dict[tuple[str, ...], dict[str, list[tuple[Record, Record]]]] = defaultdict(lambda: defaultdict(list))
    for _, of_case in groupby(timed, lambda record: record["case"]):
        for ours, theirs in product(list(of_case), repeat=2):
            if is_ours(ours["implementation"]) and not is_ours(theirs["implementation"]):
                contest = ours["implementation"], theirs["implementation"], ours.get("learner", "")
                contests[contest][ours.get("data", _ALL_DATA)].append((ours, theirs))
    rows = []
    for (ours, peer, learner), by_data in contests.items():
        if len(by_data) > 1:
            by_data[_ALL_DATA] = [pair for pairs in by_data.values() for pair in pairs]
        for data, pairs in by_data.items():
            rows.append({"ours": ours, "peer": peer, "learner": learner, "data": data} | _figures(pairs))
    return rows
