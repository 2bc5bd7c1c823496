"""Time fftgc against its peers and the bare vendor calls, and judge the results against its speed goals."""

import argparse
import functools
import sys

from benchmarks.speed.suites import CASES, full
from fftgc.cli import bench, terminal

PROGRAM = "python -m benchmarks.speed"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog=PROGRAM, description=__doc__)
    bench.add_arguments(parser)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the drawn cases (default: 0)")
    parser.add_argument(
        "--cases",
        type=bench.positive,
        default=CASES,
        metavar="N",
        help=f"plain transforms to draw; the jobs and DCTs grow in step (default: {CASES})",
    )
    args = parser.parse_args()
    suite = functools.partial(full, seed=args.seed, count=args.cases)
    program = f"{PROGRAM} --seed {args.seed} --cases {args.cases}"
    sys.exit(terminal.exit_status(lambda: bench.run(args, suite, program)))
