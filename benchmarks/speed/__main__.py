"""Time fftgc against its peers and the bare vendor calls, and judge the results against its speed goals."""

import argparse
import sys

from benchmarks.speed.suites import full
from fftgc.cli import bench, terminal

PROGRAM = "python -m benchmarks.speed"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog=PROGRAM, description=__doc__)
    bench.add_arguments(parser)
    args = parser.parse_args()
    sys.exit(terminal.exit_status(lambda: bench.run(args, full, PROGRAM)))
