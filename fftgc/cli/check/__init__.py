"""``fftgc check``: tries random problems on every device present, against a reference in double precision."""

import argparse
import collections
import dataclasses
import math
import os
import secrets
import shlex
import sys
import time

from tqdm import tqdm

import fftgc
from fftgc.cli import problems
from fftgc.cli.check import routes, trial
from fftgc.cli.devices import Device, device_names, open_device, present_devices
from fftgc.cli.terminal import UsageError, complain, last_words, say
from fftgc.registry import DEVICES, kind_of

_RECLAIM_EVERY = (
    32  # problems. No two have the same shape, so what the pools and the cache keep is of no use.
)
_SETTINGS = ("FFTGC_KERNELS", "FFTGC_MEMORY_LIMIT")  # that change which route a problem takes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=_seed, metavar="N", help="the first problem (default: a random one)")
    parser.add_argument(
        "--seconds",
        type=_seconds,
        default=60.0,
        metavar="S",
        help="how long to go on, shared among the devices; 0 tries one problem on each (default: 60)",
    )
    parser.add_argument(
        "--device",
        metavar="NAME",
        help='"host", "sycl", "cuda", or one device as `fftgc info` names it (default: all)',
    )


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number, 0 or more; got {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        if 0 <= (seconds := float(text)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number, 0 or more; got {text!r}")


@dataclasses.dataclass
class Tally:
    """What the problems on one device have come to."""

    device: Device
    checked: int = 0
    wrong: int = 0
    skipped: int = 0
    fell_back: int = 0
    routes: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    largest_errors: list[float] = dataclasses.field(default_factory=lambda: [0.0, 0.0])  # single, double

    def add(self, work: problems.Workload) -> None:
        """Run a problem, and report it at once if it fails."""
        if work.double and not self.device.has_double:
            self.skipped += 1
            return
        try:
            outcome = trial.run(self.device, work)
        except MemoryError:
            self.skipped += 1
            return
        self.checked += 1
        self.fell_back += outcome.fell_back
        self.routes.update(outcome.routes)
        self.largest_errors[work.double] = max(self.largest_errors[work.double], outcome.error)
        if outcome.faults:
            self.wrong += 1
            with tqdm.external_write_mode():
                say(f"  WRONG: {work}")
                for fault in outcome.faults:
                    say(f"    {fault}")
                say(f"    {_reproduction(self.device, work)}")
        if self.checked % _RECLAIM_EVERY == 0:
            fftgc.memory.reclaim(self.device.name)


def _reproduction(device: Device, work: problems.Workload) -> str:
    settings = [f"{name}={shlex.quote(os.environ[name])}" for name in _SETTINGS if os.environ.get(name)]
    return " ".join([*settings, f"fftgc check --seed {work.seed} --seconds 0 --device {device.name}"])


def run(args: argparse.Namespace) -> int:
    """Returns 1 if any result is wrong, or if a device could run none of the problems."""
    names, absent = present_devices() if args.device is None else (_named(args.device), [])
    seed = secrets.randbits(32) if args.seed is None else args.seed
    say(f"Random problems from seed {seed}. Each is checked forward, inverse, adjoint and as a multiple.")
    failed, skipped = [], 0
    for name in names:
        try:
            tally = _check(open_device(name), seed, args.seconds / len(names))
        except fftgc.BackendUnavailableError as error:
            complain(f"{name}: {error}")
            failed.append(name)
            continue
        skipped += tally.skipped
        if tally.wrong or not tally.checked:
            failed.append(name)
    say()
    if absent:
        say(f"Not available here: {', '.join(absent)}. `fftgc info` says why.")
    if failed:
        say(f"FAILED on {', '.join(failed)}.")
        return 1
    say("All results are correct" + (f", but {skipped} of the problems could not run." if skipped else "."))
    return 0


def _named(name: str) -> list[str]:
    name = "cpu" if name == "host" else name
    if kind_of(name) not in DEVICES:
        raise UsageError(f'unknown device {name!r}; give "host", "sycl", "cuda" or a name from `fftgc info`')
    present = device_names(kind_of(name))
    if chosen := [each for each in present if name in (each, kind_of(each))]:
        return chosen
    raise UsageError(f"there is no device {name!r}; of its kind there are: {', '.join(present) or 'none'}")


def _check(device: Device, seed: int, seconds: float) -> Tally:
    description = device.backend.describe()[1][device.name]
    say(f"\n{device.name}: {description}; backend {device.backend.name} ({device.version})")
    tally, start = Tally(device), time.monotonic()
    layout = "  {percentage:3.0f}% |{bar}| {desc}"
    bar = tqdm(total=1, bar_format=layout, leave=False, disable=not sys.stderr.isatty())
    with bar, last_words() as in_case_of_a_crash:
        for work in problems.workloads(seed):
            bar.set_description_str(f"{tally.checked} problems, {tally.wrong} wrong")
            in_case_of_a_crash(f"\n  CRASHED: {work}\n    {_reproduction(device, work)}")
            tally.add(work)
            if (elapsed := time.monotonic() - start) >= seconds:
                break
            bar.n = elapsed / seconds
    _report(tally, lists_the_rest=seconds > 0)
    return tally


def _report(tally: Tally, lists_the_rest: bool) -> None:
    say("  Routes reached, by number of problems:")
    for name, count in sorted(tally.routes.items()):
        say(f"  {count:>6}  {name}")
    if lists_the_rest and (missed := routes.possible(tally.device.backend.rules) - set(tally.routes)):
        say("  Routes not reached, which more --seconds would try:")
        for name in sorted(missed):
            say(f"  {'':>6}  {name}")
    if tally.fell_back:
        say(f"  {tally.fell_back} of the problems fell back to the vendor's plain route. The tuned one was")
        say("  refused or did not fit the memory limit.")
    single, double = tally.largest_errors
    say(f"  Largest error of a right result: {single:.1e} in single precision, {double:.1e} in double.")
    skipped = f", {tally.skipped} skipped for lack of memory or double precision" if tally.skipped else ""
    say(f"  {tally.checked} problem{'s' * (tally.checked != 1)} checked, {tally.wrong} wrong{skipped}.")
