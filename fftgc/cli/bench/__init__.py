"""``fftgc bench``: checks fftgc and the other libraries installed, and times them side by side."""

import argparse
import fnmatch
import platform
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import fftgc
from fftgc.api.documentation import Effort
from fftgc.cli import devices, terminal
from fftgc.cli.bench import engine, host_peers, peers
from fftgc.cli.bench.cases import Case, Data, Work
from fftgc.cli.bench.forms import Form
from fftgc.cli.bench.report import Report
from fftgc.cli.bench.results import Result
from fftgc.cli.bench.suite import Suite, short
from fftgc.devices.host import default_threads
from fftgc.registry import find_device

_KINDS = {"host": "cpu", "sycl": "sycl", "cuda": "cuda"}
_EFFORTS: Sequence[Effort] = ("estimate", "measure")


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
        "--threads", action="append", type=_count, metavar="N", help="threads on the host; may be repeated"
    )
    parser.add_argument("--effort", choices=_EFFORTS, help="time only this effort (default: both)")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1; got {text!r}")
    return int(text)


def run(
    args: argparse.Namespace,
    make_suite: Callable[[str, Sequence[int] | None], Suite] = short,
    program: str = "fftgc bench",
) -> int:
    """Run a suite. Returns 1 if fftgc failed or was wrong in any case; a missed goal is only reported."""
    kind, efforts = _KINDS[args.device], [args.effort] if args.effort else _EFFORTS
    if args.threads and kind != "cpu":
        raise terminal.UsageError("--threads applies only to --device host")
    suite = make_suite(kind, args.threads and list(dict.fromkeys(args.threads)))
    cases = _select(suite.cases, args.only)
    stem = args.output and args.output / f"speed-{args.device}"
    if stem:
        args.output.mkdir(parents=True, exist_ok=True)
    field = peers.load(kind)
    names = devices.device_names(kind)
    if not names:
        raise fftgc.BackendUnavailableError(f"there is no {args.device} device; see fftgc info")
    device = devices.open_device(names[0])
    if isinstance(device, devices.TorchCudaDevice):
        raise fftgc.BackendUnavailableError(
            "the benchmark keeps its arrays in CuPy; install cupy-cuda12x or 13x"
        )
    report = _new_report(_command(program, args), device, field)

    def lineup(work: Work) -> Sequence[Form]:
        return list(suite.lineups[work.case.contest](work, efforts, field.peers))

    for result in _results(device, cases, lineup):
        report.results.append(result)
        report.complete = len(report.results) == len(cases)
        report.verdicts = suite.judge(report.results, efforts) if suite.judge else []
        if stem:
            report.write(stem)
        terminal.say(f"[{len(report.results):>{len(str(len(cases)))}}/{len(cases)}] {_summary(result)}")
    terminal.say(f"\n{report.markdown()}")
    if stem:
        _plot(report, stem.with_suffix(".png"))
    faults = [
        f"{result.case.name}: {entry.column} {entry.status}, {entry.detail}"
        for result in report.results
        for entry in result.entries
        if entry.role == "fftgc" and entry.status != "ok"
    ]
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
    device: devices.Device, cases: Sequence[Case], lineup: Callable[[Work], Sequence[Form]]
) -> Iterator[Result]:
    data = None
    for case in cases:
        terminal.progress(f"{case.name} ...")
        if data is not None and not data.serves(case):
            data = None
            fftgc.memory.reclaim(device.name)
        if _footprint(case) > find_device(device.name).capacity():
            yield Result(case, [], "skipped for lack of memory")
            continue
        data = data or Data(device, case)
        yield _contest(Work(case, data), lineup)


def _contest(work: Work, lineup: Callable[[Work], Sequence[Form]]) -> Result:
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
    for flag, values in (("only", args.only), ("threads", args.threads), ("effort", [args.effort])):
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


def _summary(result: Result) -> str:
    ours = [entry for entry in result.entries if entry.role == "fftgc"]
    if fault := next((entry for entry in ours if entry.status != "ok"), None):
        return f"{result.case.name}: {fault.column} {fault.status.upper()}, {fault.detail}"
    leads = " / ".join(f"{lead:.2f}" for entry in ours if (lead := result.speedup(entry.column)))
    outcome = f"{leads} times the speed of {result.fastest_peer()}" if leads else result.skipped or "done"
    return f"{result.case.name}: {outcome}"


def _plot(report: Report, path: Path) -> None:
    path.unlink(missing_ok=True)
    try:
        from fftgc.cli.bench import plot
    except ImportError:
        terminal.complain("no plot was drawn; for one, pip install matplotlib")
    else:
        plot.draw(report, path)
