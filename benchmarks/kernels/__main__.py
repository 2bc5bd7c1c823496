"""Fit the weights in fftgc_cufft/fused/cost.py to a card. Only the step "time" needs one."""

import argparse
import pickle
from pathlib import Path

from benchmarks.kernels import fit, trials

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kernels", description=__doc__)
    steps = parser.add_subparsers(dest="step", required=True)
    drawing = steps.add_parser(
        "draw", help="write a file of passes from the speed benchmark, with geometries"
    )
    drawing.add_argument("file", type=Path)
    drawing.add_argument("seeds", type=int, nargs="+", help="do not publish figures from these seeds")
    drawing.add_argument("--each", type=int, default=8, help="geometries for each pass (default: 8)")
    steps.add_parser("time", help="add the time of each to that file").add_argument("file", type=Path)
    steps.add_parser("fit", help="print the weights that suit such files").add_argument(
        "files", type=Path, nargs="+"
    )
    args = parser.parse_args()

    if args.step == "draw":
        args.file.write_bytes(pickle.dumps(trials.draw(args.seeds, args.each)))
    elif args.step == "time":
        from benchmarks.kernels import timing

        args.file.write_bytes(pickle.dumps(timing.timed(pickle.loads(args.file.read_bytes()))))
    else:
        fit.report([trial for file in args.files for trial in pickle.loads(file.read_bytes())])
