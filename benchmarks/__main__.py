"""Prints the table of docs/benchmarks.md."""

import argparse

from benchmarks import audit, deploy, preview, rate_limits, rollouts, status, verdict
from benchmarks.measuring import HEADER

BENCHMARKS = {
    module.__name__.removeprefix("benchmarks."): module.run
    for module in (preview, rollouts, rate_limits, deploy, verdict, audit, status)
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; default: all")
names = parser.parse_args().names or list(BENCHMARKS)
for unknown in sorted(set(names) - BENCHMARKS.keys()):
    parser.error(f"there is no benchmark {unknown!r}. Choose from {', '.join(BENCHMARKS)}.")

print(HEADER, flush=True)
for name in names:
    for row in BENCHMARKS[name]():
        print(row, flush=True)
