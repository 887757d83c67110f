"""Harm a real cluster under load, and check that no write is lost, doubled or read stale."""

import argparse
import functools
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from chaos.run import run


def main():
    parser = argparse.ArgumentParser("python tests/chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=8, help="how many (default: one of each)")
    parser.add_argument("--seed", type=int, default=1, help="fixes the order of the faults")
    parser.add_argument("--keep", action="store_true", help="keep the logs of a run that passes")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="foldbox-chaos-"))
    print(f"The logs are in {folder}, which is kept if the run fails.")
    report = run(folder, options.faults, options.seed, functools.partial(print, flush=True))
    for name, count in (report.faults + report.counts).items():
        print(f"{count:9,}  {name}")
    print(f"The longest wait for an answer was {report.longest_wait:.1f} s.")
    print(*report.violations[:50], f"{len(report.violations)} violations.", sep="\n")
    if report.violations:
        sys.exit(1)
    if not options.keep:
        shutil.rmtree(folder)


main()
