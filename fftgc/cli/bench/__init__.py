"""``fftgc bench``: checks fftgc and the other libraries installed, and times them side by side."""

import argparse
import fnmatch
import platform
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import fftgc
from fftgc.cli import devices, terminal
from fftgc.cli.bench import engine, host_peers, peers
from fftgc.cli.bench.cases import Case, Checked, Data, Work
from fftgc.cli.bench.forms import Form
from fftgc.cli.bench.report import Report, summary
from fftgc.cli.bench.results import Result
from fftgc.cli.bench.suite import EFFORTS, Suite, short
from fftgc.devices.threads import default_threads
from fftgc.registry import find_device

_KINDS = {"host": "cpu", "sycl": "sycl", "cuda": "cuda"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=_KINDS, default="host", help="where to run (default: host)")
    parser.add_argument(
        "--output", type=Path, metavar="DIR", help="write speed-DEVICE.md, .json and .png into this folder"
    )
    parser.add_argument(
        "--only",
        action="append",
        metavar="PATTERN",
        help="run the cases whose names contain this, with * as a wildcard; may be repeated",
    )
    parser.add_argument(
        "--threads", action="append", type=positive, metavar="N", help="threads on the host; may be repeated"
    )
    parser.add_argument(
        "--effort",
        choices=EFFORTS,
        help="time only this effort (default: both, but estimate in the full suite's drawn and CUDA cases)",
    )
    parser.add_argument(
        "--part",
        type=_part,
        metavar="K/N",
        help="run every Nth case from the Kth; N processes at once fill the caches of compiled kernels",
    )
    parser.add_argument(
        "--without",
        action="append",
        choices=peers.NAMES,
        metavar="PEER",
        help=f"leave out one of {', '.join(peers.NAMES)}; may be repeated",
    )


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1; got {text!r}")
    return int(text)


def _part(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
        raise argparse.ArgumentTypeError(f"must be K/N, with K from 1 to N; got {text!r}")
    return int(index), int(count)


def run(
    args: argparse.Namespace,
    make_suite: Callable[[str, Sequence[int] | None], Suite] = short,
    program: str = "fftgc bench",
) -> int:
    """Run a suite. Returns 1 if fftgc failed or was wrong in any case; a missed goal is only reported."""
    kind = _KINDS[args.device]
    if args.threads and kind != "cpu":
        raise terminal.UsageError("--threads applies only to --device host")
    suite = make_suite(kind, args.threads and list(dict.fromkeys(args.threads)))
    cases = _select(suite.cases, args.only)
    name = f"speed-{args.device}"
    if args.part:
        index, count = args.part
        cases, name = cases[index - 1 :: count], f"{name}-{index}-of-{count}"
    efforts = {case: [args.effort] if args.effort else suite.default_efforts(case) for case in cases}
    judged = [effort for effort in EFFORTS if any(effort in each for each in efforts.values())]
    stem = args.output and args.output / name
    if stem:
        args.output.mkdir(parents=True, exist_ok=True)
    field = peers.load(kind, args.without or ())
    names = devices.device_names(kind)
    if not names:
        raise fftgc.BackendUnavailableError(f"there is no {args.device} device; see fftgc info")
    device = devices.open_device(names[0])
    if isinstance(device, devices.TorchCudaDevice):
        raise fftgc.BackendUnavailableError(
            "the benchmark keeps its arrays in CuPy; install cupy-cuda12x or 13x"
        )
    report = _new_report(_command(program, args), device, field)
    report.notes += suite.notes

    def lineup(work: Checked) -> Sequence[Form]:
        return list(suite.lineups[work.case.contest](work, efforts[work.case], field.peers))

    start = time.perf_counter()
    for result in _results(device, suite, cases, lineup):
        report.results.append(result)
        report.complete = len(report.results) == len(cases)
        report.verdicts = suite.judge(report.results, judged) if suite.judge else []
        if stem:
            report.write(stem)
        done, elapsed = f"{len(report.results):>{len(str(len(cases)))}}", time.perf_counter() - start
        terminal.say(f"[{done}/{len(cases)} {elapsed:3.0f} s] {result.case.name}: {summary(result)}")
    terminal.say(f"\n{report.markdown(brief=True)}")
    if stem:
        _plot(report, stem.with_suffix(".png"))
    faults = [
        f"{result.case.name}: {entry.column} {entry.status}, {entry.detail}"
        for result in report.results
        for entry in result.entries
        if entry.role == "fftgc" and entry.status != "ok"
    ]
    faults += [f"{result.case.name}: {result.skipped}" for result in report.results if result.broken]
    for fault in faults:
        terminal.complain(fault)
    return 1 if faults else 0


def _select(cases: Sequence[Case], patterns: Sequence[str] | None) -> list[Case]:
    """The cases asked for, with those that can share their data next to each other."""
    groups: dict[Any, list[Case]] = {}
    for case in dict.fromkeys(cases):
        if any(fnmatch.fnmatchcase(case.name, f"*{pattern}*") for pattern in patterns or [""]):
            groups.setdefault((case.shape, case.dims, case.dtype), []).append(case)
    if not groups:
        listing = "".join(f"\n  {case.name}" for case in cases)
        raise terminal.UsageError(f"--only matches none of the cases, which are:{listing}")
    return [case for group in groups.values() for case in group]


def _results(
    device: devices.Device, suite: Suite, cases: Sequence[Case], lineup: Callable[[Checked], Sequence[Form]]
) -> Iterator[Result]:
    data = None
    for case in cases:
        terminal.progress(f"{case.name} ...")
        try:
            if data is None or case.task == "job" or not data.serves(case):
                data = None
                fftgc.memory.reclaim(device.name)
            if _footprint(case) > find_device(device.name).capacity():
                result = Result(case, [], "skipped for lack of memory")
            elif case.task == "job":
                result = _contest(suite.jobs[case.kind](device, case), lineup)
            else:
                data = data or Data(device, case)
                result = _contest(Work(case, data), lineup)
        except Exception as error:
            data, result = None, Result(case, [], f"could not be run, {terminal.reason(error)}", broken=True)
        yield result


def _contest(work: Checked, lineup: Callable[[Checked], Sequence[Form]]) -> Result:
    try:
        return engine.contest(work, lineup(work))
    finally:
        try:
            work.cleanup.close()
        except Exception as error:
            terminal.complain(f"{work.case.name}: a peer failed to clean up, {terminal.reason(error)}")


def _footprint(case: Case) -> int:
    """A generous guess at the bytes that the arrays, references and workspaces take together."""
    return (5 if 0 not in case.dims else 10) * case.size * case.complex_dtype.itemsize


def _command(program: str, args: argparse.Namespace) -> str:
    words = ["--device", args.device]
    flags = {"only": args.only, "threads": args.threads, "effort": [args.effort], "without": args.without}
    flags["part"] = [args.part and "/".join(map(str, args.part))]
    for flag, values in flags.items():
        words += [word for value in values or () if value for word in (f"--{flag}", str(value))]
    return f"{program} {shlex.join(words)}"


def _new_report(command: str, device: devices.Device, field: peers.Field) -> Report:
    versions = {
        "fftgc": f"{fftgc.__version__} on {device.backend.name} ({device.version})",
        **field.versions,
        "numpy": np.__version__,
        "Python": platform.python_version(),
    }
    notes = []
    if device.name == "cpu":
        notes.append(
            f"A case that names no thread count may use {default_threads()}. numpy.fft has only one."
        )
    if "pyfftw" in versions:
        notes.append(f"FFTW_MEASURE may take {host_peers.FFTW_PLANNING_SECONDS:g} s for each plan.")
    if "nvmath" in versions:
        notes.append("The peers run without user-written callbacks or kernels.")
    return Report(command, device.model, device.is_gpu, versions, field.absent, notes)


def _plot(report: Report, path: Path) -> None:
    path.unlink(missing_ok=True)
    try:
        from fftgc.cli.bench import plot
    except ImportError:
        terminal.complain("no plot was drawn; for one, pip install matplotlib")
    else:
        plot.draw(report, path)
