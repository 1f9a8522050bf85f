"""Run benchmarks: `python -m bench [--quick] [--data FOLDER] [NAME ...]`."""

import argparse
import logging
import warnings
from importlib import import_module
from pathlib import Path

from bench import report, runner
from bench.methods import Options


def main() -> None:
    methods, studies = runner.modules("methods"), runner.modules("studies")
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"methods (the default): {', '.join(methods)}; or studies: {', '.join(studies)}",
    )
    parser.add_argument("--quick", action="store_true", help="a few small cases of each method, in about two minutes")
    parser.add_argument("--data", type=Path, help="the folder that holds the data sets other than Adult")
    parser.add_argument("--out", type=Path, default=Path("bench/results"), help="where the JSON and Markdown go")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*methods, *studies}:
        parser.error(f"unknown: {', '.join(unknown)}")
    logging.disable(logging.WARNING)
    adapters, missing = runner.load_adapters()
    warnings.simplefilter("ignore")
    for name in arguments.names or methods:
        options, records = Options(arguments.quick, arguments.data, dict(missing) if name in methods else {}), []
        source = (
            runner.run_method(name, adapters, options)
            if name in methods
            else import_module(f"bench.studies.{name}").run(options)
        )
        for record in source:
            records.append(record)
            print(name, *(f"{key}={report.cell(value)}" for key, value in record.items()), flush=True)
        for what, reason in options.skipped.items():
            print(name, f"skipped {what}: {reason}")
        report.write(arguments.out, name, records, options.skipped)


if __name__ == "__main__":
    main()
