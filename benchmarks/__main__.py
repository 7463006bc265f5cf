"""Run PeakScope beside its peers, and write the tables of docs/benchmarks.md."""

import argparse
import os
from pathlib import Path

from peakscope.benchmarks import checks, comparison, time_spent
from peakscope.benchmarks.datasets import REAL, SIMULATED
from peakscope.benchmarks.measure import thread_environment
from peakscope.benchmarks.report import write_section

PARTS = ("peers", "devices", "checks", "profile")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m peakscope.benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--sets", nargs="+", choices=[*REAL, *SIMULATED], default=[*REAL, *SIMULATED]
    )
    parser.add_argument("--threads", type=int, default=1, help="for every method")
    parser.add_argument(
        "--results", type=Path, default=Path(__file__).with_name("results"),
        help="finished measurements are kept here, and are not made again",
    )  # fmt: skip
    options = parser.parse_args()
    os.environ.update(thread_environment(options.threads))
    results = options.results.absolute()
    if "peers" in options.parts:
        for name, table in comparison.tables(options.sets, results, options.threads).items():
            write_section(name, table)
    if "devices" in options.parts:
        write_section("devices", comparison.devices(options.sets, results))
    if "checks" in options.parts:
        for name, table in checks.tables(results).items():
            write_section(name, table)
    if "profile" in options.parts:
        write_section("profile", time_spent.table(results))


main()
