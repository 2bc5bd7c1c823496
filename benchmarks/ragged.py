"""Time what ragged data and very many plans cost: first calls, a long rotation, and the 100,000th plan.

Run it with ``python -m benchmarks.ragged``, and for a GPU with ``--device cuda``.
"""

import argparse
import gc
import importlib
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.fft

import fftgc
import fftgc.numpy_fft
import fftgc.scipy_fft
from fftgc.cli.devices import noise, relative_error, tolerance

Function = Callable[[Any], Any]
ROUNDS = 5
PLANS = 100_000
MOST_KERNELS = 8  # that all the batch sizes of one large case may compile


class Line(NamedTuple):
    text: str
    ratio: float
    goal: float  # the highest ratio that meets it


def _seconds(function: Function, arrays: Sequence[Any], wait: Callable[[], object]) -> float:
    gc.collect()  # or one full collection would be charged to whichever library runs when it falls due
    start = time.perf_counter()
    for x in arrays:
        function(x)
        wait()
    return time.perf_counter() - start


def _ratio(
    ours: Function,
    theirs: Function,
    arrays: Sequence[Any],
    before: Callable[[], object],
    wait: Callable[[], object] = int,
) -> float:
    """Of the total times, as the median of some rounds. ``before`` starts each round."""
    for x in arrays[::7]:
        if relative_error(ours(x), theirs(x)) > tolerance(x.dtype):
            raise SystemExit(f"the result for {x.dtype} {x.shape} is wrong")
    ratios = []
    for _ in range(ROUNDS):
        before()
        ratios.append(_seconds(ours, arrays, wait) / _seconds(theirs, arrays, wait))
    return statistics.median(ratios)


def _forget() -> None:
    """Drop every handle, and push out what is remembered of the newest transforms."""
    for n in range(300):
        fftgc.plan_fft(np.empty((0, n + 1), complex), 1)
    fftgc.memory.set_cache_limit(0)
    fftgc.memory.set_cache_limit(None)


def _live_plans(limit: str | None) -> float:
    """The time to make and call the last thousand plans, over that for those around the 1000th."""
    x = noise((1 << 17,), np.complex64)
    shapes = [(rows, n) for rows in range(1, 401) for n in range(2, 252)]
    random.Random(0).shuffle(shapes)
    plans, times = [], []
    with fftgc.memory.limit(limit):
        for rows, n in shapes[:PLANS]:
            part, start = x[: rows * n].reshape(rows, n), time.perf_counter()
            plans.append(fftgc.plan_fft(part, 1, threads=1))
            plans[-1] * part
            times.append(time.perf_counter() - start)
    return statistics.median(times[-1000:]) / statistics.median(times[500:1500])


def host(seed: int) -> Iterator[Line]:
    dice, ours = random.Random(seed), fftgc.scipy_fft
    lengths = {
        "1000 to 1299": range(1000, 1300),
        "between 100 and 1000": dice.sample(range(100, 1000), 300),
        "between 2000 and 10000": dice.sample(range(2000, 10_000), 300),
        "between 10000 and 100000": dice.sample(range(10_000, 100_000), 100),
    }
    for text, each in lengths.items():
        for name, dtype in ("rfft", float), ("fft", complex):
            arrays = [noise((n,), dtype) for n in each]
            ratio = _ratio(getattr(ours, name), getattr(scipy.fft, name), arrays, _forget)
            yield Line(f"first `{name}` at each length {text}", ratio, 3)
    for n in 64, dice.randrange(100, 1000):
        for name, dtype in ("rfft", float), ("fft", complex):
            arrays = [noise((rows, n), dtype) for rows in dice.sample(range(1, 400), 300)]
            ratio = _ratio(getattr(ours, name), getattr(scipy.fft, name), arrays, _forget)
            yield Line(f"first `{name}` of (k, {n}) at each k under 400", ratio, 1.5)
    arrays = [noise((n,), complex) for n in range(16, 2016)]
    yield Line("2000 short lengths in rotation", _ratio(ours.fft, scipy.fft.fft, arrays, int), 1)
    for limit in None, "16MiB":
        _forget()
        yield Line(f"the {PLANS}th live plan, over the 1000th; the limit is {limit}", _live_plans(limit), 2)


def cuda(seed: int) -> Iterator[Line]:
    dice, cupy = random.Random(seed), importlib.import_module("cupy")
    compiler = importlib.import_module("fftgc_cufft.compiler")

    def forget() -> None:
        _forget()
        fftgc.memory.set_cache_limit(0, arrays[0])
        fftgc.memory.set_cache_limit(None, arrays[0])
        cupy.fft.config.get_plan_cache().clear()

    # The length of a row, and the range of their number. The last two have up to 2^25 elements.
    cases = [(n, range(4, 2000)) for n in (64, 1000, 1009, dice.randrange(100, 5000))]
    for n, counts in [*cases, (1024, range(8000, 32_000)), (1 << 16, range(100, 500))]:
        for name, dtype in (
            ("fft", np.complex64),
            ("ifft", np.complex64),
            ("rfft", np.float32),
            ("irfft", np.complex64),
        ):
            block = cupy.random.standard_normal((counts.stop, 2 * n), np.float32)
            block = block.view(dtype) if dtype is np.complex64 else block[:, :n].copy()
            if name == "irfft":  # so that every library means the same by it
                block = block if counts.start == 4 else block[:, : n // 2 + 1].copy()
                block[:, [0, -1]] = block[:, [0, -1]].real
            arrays = [block[:rows] for rows in dice.sample(counts, 100)]
            ours, theirs = getattr(fftgc.numpy_fft, name), getattr(cupy.fft, name)
            ours(block[:3])
            compiled = compiler.compiled.cache_info().misses
            ratio = _ratio(ours, theirs, arrays, forget, cupy.cuda.runtime.deviceSynchronize)
            compiled = compiler.compiled.cache_info().misses - compiled
            shape = f"(k, {block.shape[1]})"
            yield Line(
                f"first `{name}` of {shape} at each k under {counts.stop}; {compiled} kernels compiled",
                ratio,
                1 if compiled <= (MOST_KERNELS if block.size >= 1 << 19 else 0) else 0,
            )
            ratio = _ratio(ours, theirs, arrays[:10] * 30, int, cupy.cuda.runtime.deviceSynchronize)
            yield Line(f"`{name}` of {shape}, with ten values of k in rotation", ratio, math.inf)


def main() -> int:
    """Returns 1 if a goal is missed."""
    parser = argparse.ArgumentParser("python -m benchmarks.ragged", description=__doc__)
    parser.add_argument("--device", choices=("host", "cuda"), default="host")
    parser.add_argument("--seed", type=int, default=0)
    options, met = parser.parse_args(), True
    print(f"| case | time, over {'SciPy' if options.device == 'host' else 'CuPy'}'s | goal |\n|---|--:|--:|")
    for text, ratio, goal in (host if options.device == "host" else cuda)(options.seed):
        verdict = "" if goal == math.inf else f"{goal:g}{'' if ratio <= goal else ', missed'}"
        print(f"| {text} | {ratio:.2f} | {verdict} |", flush=True)
        met &= ratio <= goal
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
