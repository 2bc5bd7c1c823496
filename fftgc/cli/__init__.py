"""The command line: ``fftgc info``, ``fftgc demo``, ``fftgc check`` and ``fftgc bench``."""

import argparse
from collections.abc import Sequence

import fftgc
from fftgc.cli import bench, check, demo, info, terminal


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0 for success and 1 for a failure; bad arguments exit with 2."""
    parser = argparse.ArgumentParser(prog="fftgc", description="FFT plans on oneMKL and cuFFT.")
    parser.add_argument("--version", action="version", version=f"fftgc {fftgc.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def add(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")

    add("info", "list the backends and their devices").set_defaults(run=lambda _: info.run())
    add("demo", "run transforms in flat memory on every device").set_defaults(run=lambda _: demo.run())
    checking = add("check", "try random problems on every device, and report any wrong result")
    check.add_arguments(checking)
    checking.set_defaults(run=check.run)
    timing = add("bench", "time fftgc against the other FFT libraries installed")
    bench.add_arguments(timing)
    timing.set_defaults(run=bench.run)

    args = parser.parse_args(argv)
    if "run" not in args:
        parser.print_help()
        return 0
    return terminal.exit_status(lambda: args.run(args))
