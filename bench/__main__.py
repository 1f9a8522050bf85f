"""Run benchmarks: `python -m bench [--quick] [--data FOLDER] [NAME ...]`."""

import argparse
import logging
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path

from bench import cases, files
from bench.methods import Options
from bench.methods.reduction import LEARNERS, SOURCES
from bench.summary import is_ours, summary
from fairkernel.bench.report import Record, cell, markdown
from fairkernel.bench.runner import gather

METHODS = cases.modules("methods")
STUDIES = cases.modules("studies")


def _one_of(known: Iterable[str]) -> Callable[[str], list[str]]:
    """A check of a comma-separated list."""
    options = list(dict.fromkeys(known))

    def names(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in options]:
            raise argparse.ArgumentTypeError(f"unknown: {', '.join(unknown)}. There are {', '.join(options)}")
        return text.split(",")

    return names


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"methods: {', '.join(METHODS)}; or studies: {', '.join(STUDIES)}")
    add("--quick", action="store_true", help="a few small cases of each method, in about two minutes")
    add("--data", type=Path, help="the folder that holds the data sets other than Adult")
    add("--out", type=Path, default=Path("bench/results"), help="where the JSON and Markdown go")
    problems = _one_of([*cases.modules("problems"), *(source.name for source in SOURCES)])
    add("--problems", type=problems, default=(), metavar="A,B", help="only these, such as adult,counts_20000x13")
    add("--learners", type=_one_of(LEARNERS), default=(), metavar="A,B", help="only these of the reduction's learners")
    add("--release", type=Path, metavar="FOLDER", help="a checkout of release 0.2.0, for the study new_people")
    add("--reuse", type=Path, metavar="JSON", help="take the peers' records from this earlier run on this machine")
    return parser


def _printed(name: str, source: Iterable[Record]) -> Iterator[Record]:
    for record in source:
        print(name, *(f"{key}={cell(value)}" for key, value in record.items()), flush=True)
        yield record


def main() -> None:
    parser = _parser()
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*METHODS, *STUDIES}:
        parser.error(f"unknown: {', '.join(unknown)}")
    try:
        saved = files.reusable_records(arguments.reuse) if arguments.reuse else []
    except (OSError, ValueError) as error:
        parser.error(str(error))
    logging.disable(logging.WARNING)
    adapters, missing = cases.load_adapters()
    warnings.simplefilter("ignore")
    n_failures = 0
    for name in arguments.names or [name for name in METHODS if name != "headline"]:  # `reduction` has its cases
        skipped = dict(missing) if name in METHODS else {}
        options = Options(
            arguments.quick, arguments.data, skipped, arguments.problems, arguments.learners, arguments.release
        )
        if name in METHODS:
            source = cases.run_method(name, adapters, options, saved)
        else:
            source = import_module(f"bench.studies.{name}").run(options)
        records, was_interrupted = gather(_printed(name, source))
        if was_interrupted:
            skipped["the remaining cases"] = "interrupted"
        for what, reason in skipped.items():
            print(name, f"skipped {what}: {reason}")
        if not records:
            print(name, "ran no case, so nothing is written")
        else:
            files.write(arguments.out, name, records, skipped)
        if rows := summary(records):
            print(markdown(rows))
        if was_interrupted:
            sys.exit("Interrupted.")
        n_failures += sum("failure" in record and is_ours(record.get("implementation", "")) for record in records)
    if n_failures:
        sys.exit(f"fairkernel failed in {n_failures} cases.")


if __name__ == "__main__":
    main()
