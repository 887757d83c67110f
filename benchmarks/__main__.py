"""Run Foldbox and its peers in turn, and print medians and ratios."""

import argparse
import importlib
import tempfile
from pathlib import Path

from benchmarks import report
from benchmarks.rig import Rig
from foldbox.broker import LocalKafka, free_ports

SUITES = ["throughput", "latency", "embedded", "scaling", "size", "wide"]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--only", default="", help="only work whose name has one of these,words")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes")
    parser.add_argument("--plot", type=Path, default=Path("build/benchmarks.png"))
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")

    with (
        tempfile.TemporaryDirectory(prefix="foldbox-benchmarks-") as scratch,
        LocalKafka(Path(scratch), free_ports(1), {"log.segment.delete.delay.ms": 0}) as kafka,
    ):
        rig = Rig(kafka.address, Path(scratch), options.runs, options.scale, options.only)
        try:
            for suite in options.suites or SUITES:
                importlib.import_module(f"benchmarks.{suite}").run(rig)
        finally:
            print(report.markdown(rig.samples))
            options.plot.parent.mkdir(parents=True, exist_ok=True)
            report.plot(rig.samples, options.plot)


main()
