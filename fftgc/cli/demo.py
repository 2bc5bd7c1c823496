"""``fftgc demo``: the loops that fftgc was made for, checked, on every device present."""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import fftgc
from fftgc.cli.devices import Device, open_device, present_devices, tolerance
from fftgc.cli.terminal import complain, duration, progress, reason, say
from fftgc.lifetime import sizes

_SHAPE = (8, 32000, 64)
_SMALL_LIMIT = 32 << 20
_STAGE_SECONDS = 2.0  # each stage stops after this long, less if there are many devices
_LOOP_SECONDS = 18.0  # in all
_MOST_ROUNDS = 200


class Outcome(NamedTuple):
    calls: int
    error: float
    seconds: float  # a call


class DemoFailure(Exception):
    """A result or an account is not what it must be."""


def run() -> int:
    """Returns 1 if anything failed on any device."""
    names, absent = present_devices()
    seconds = min(_STAGE_SECONDS, _LOOP_SECONDS / (3 * max(1, len(names))))
    say(f"Transforms of a complex64 {_SHAPE} array along dimension 1, and then plans that nobody frees.")
    say("Errors are relative to a transform in double precision.")
    failed = []
    for name in names:
        try:
            _show(open_device(name), seconds)
        except (DemoFailure, fftgc.FFTError, MemoryError) as error:
            complain(f"{name}: {error if isinstance(error, DemoFailure) else reason(error)}")
            failed.append(name)
    say()
    if absent:
        say(f"Not available here: {', '.join(absent)}. `fftgc info` says why.")
    say(f"FAILED on {', '.join(failed)}." if failed else "All results are correct, and all limits held.")
    return 1 if failed else 0


def _show(device: Device, seconds: float) -> None:
    say(f"\n{device.name}: {device.model}, backend {device.backend.name}")
    say(f"  {'':<38}{'calls':>6}{'error':>10}{'time per call':>15}{'peak workspace':>16}")
    limit = fftgc.memory.stats(device.name).limit
    small = min(limit, _SMALL_LIMIT)
    _stage(device, "fft_(x, 1); ifft_(x, 1)", _one_shots, limit, seconds)
    _stage(device, "p * x; p.inv * x, with one plan", _one_plan, limit, seconds)
    before = fftgc.memory.stats(device.name)
    _stage(device, f"plans in cycles, limit {sizes.show(small)}", _cycles, small, seconds)
    after = fftgc.memory.stats(device.name)
    fftgc.memory.reclaim(device.name)
    if left := fftgc.memory.stats(device.name).handles:
        raise DemoFailure(f"{left} handles are left after reclaim()")
    made, destroyed = after.commits - before.commits, after.destroyed - before.destroyed
    say(f"  Handles of those plans: {made} made, {destroyed} destroyed unasked, none left after reclaim().")


def _stage(
    device: Device, title: str, stage: Callable[[Device, str, float], Outcome], limit: int, seconds: float
) -> None:
    progress(f"  {title} ...")
    fftgc.memory.reclaim(device.name)
    with fftgc.memory.limit(1, device.name):
        pass  # a limit below the peak starts the peak again
    with fftgc.memory.limit(limit, device.name):
        calls, error, each = stage(device, title, seconds)
        peak = fftgc.memory.stats(device.name).peak_workspace_bytes
    say(f"  {title:<38}{calls:>6}{error:>10.1e}{duration(each):>15}{sizes.show(peak):>16}")
    if error > tolerance("complex64"):
        raise DemoFailure(f"the error of {title} is {error:.1e}, above {tolerance('complex64'):.0e}")
    if peak > limit:
        raise DemoFailure(f"the workspace reached {peak} bytes, above the limit of {limit}")


def _one_shots(device: Device, title: str, seconds: float) -> Outcome:
    x = device.noise(_SHAPE, "complex64")
    return _loop(device, title, seconds, x, lambda: fftgc.fft_(x, 1), lambda: fftgc.ifft_(x, 1))


def _one_plan(device: Device, title: str, seconds: float) -> Outcome:
    x = device.noise(_SHAPE, "complex64")
    p = fftgc.plan_fft_(x, 1)
    return _loop(device, title, seconds, x, lambda: p * x, lambda: p.inv * x)


def _loop(
    device: Device, title: str, seconds: float, x: Any, forward: Callable[[], Any], back: Callable[[], Any]
) -> Outcome:
    """Check both directions on some columns of every slab, and then repeat them for a while."""
    columns = (Ellipsis, slice(None, None, 21))
    signal = device.double(x[columns])
    forward()
    error = device.error(x[columns], device.exact.fft.fft(signal, axis=1))
    back()
    error = max(error, device.error(x[columns], signal))
    times: list[float] = []
    while len(times) < _MOST_ROUNDS and sum(times) < seconds:
        start = time.perf_counter()
        forward()
        back()
        device.synchronize()
        times.append(time.perf_counter() - start)
        _progress(title, len(times), sum(times) / seconds)
    # Rounding errors add up, at worst in proportion to the number of round trips.
    error = max(error, device.error(x[columns], signal) / (len(times) + 1))
    return Outcome(2 * len(times), error, statistics.median(times) / 2)


def _cycles(device: Device, title: str, seconds: float) -> Outcome:
    """Plan and transform a new length each time, and leave the plan where only the collector can free it."""
    error, times = 0.0, []
    deadline = time.perf_counter() + seconds
    for n in itertools.islice(itertools.count(20011, 101), _MOST_ROUNDS):
        x = device.noise((n,), "complex64", seed=n)
        start = time.perf_counter()
        cycle: list[Any] = [fftgc.plan_fft(x)]
        cycle.append(cycle)
        y = cycle[0] * x
        device.synchronize()
        times.append(time.perf_counter() - start)
        del cycle
        error = max(error, _error_on_host(device, y, x))
        _progress(title, len(times), 1 - (deadline - time.perf_counter()) / seconds)
        if time.perf_counter() > deadline:
            break
    return Outcome(len(times), error, statistics.median(times))


def _error_on_host(device: Device, y: Any, x: Any) -> float:
    """NumPy is the reference here, since CuPy would keep a plan of its own for each length."""
    signal = device.double(x)
    wanted = np.fft.fft(signal if device.exact is np else signal.get())
    return device.error(y, device.exact.asarray(wanted))


def _progress(title: str, rounds: int, elapsed: float) -> None:
    filled = round(20 * min(1, max(rounds / _MOST_ROUNDS, elapsed)))
    progress(f"  {title:<38}[{'#' * filled:<20}]")
