"""The workloads. Each allocates its inputs and returns the function that does iteration ``i``."""

import gc
import importlib
import itertools
import math
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.memory.libraries import OURS, UNCOUNTED, Array, Library

MiB = 1 << 20
LIMIT = 256 * MiB
PLANS = 1000
SHAPES = 40
HEAP = 5_000_000
Step = Callable[[int], object]


class Scenario(NamedTuple):
    title: str
    prepare: Callable[[Library], Step]
    iterations: int
    gpu_iterations: int
    cache: bool = True
    collector: bool = True  # Python's own
    threads: int = 1
    heap: int = 0  # objects that are alive throughout
    only: tuple[str, ...] = ()  # the libraries that take part, if not all do
    devices: tuple[str, ...] = ("host", "sycl", "cuda")
    patience: float = 1  # it gets this many times the usual allowance of time
    steady: bool = True  # the first tenth of the iterations is like the rest

    def suits(self, device: str, library: str) -> bool:
        return device in self.devices and (library in self.only or not self.only)


def awkward(library: Library) -> list[Array]:
    """Views of 1000 prime lengths, in a fixed random order. A plan for one holds 5 MiB or more."""
    primes = (n for n in itertools.count(100_000) if all(n % d for d in range(2, math.isqrt(n) + 1)))
    lengths = list(itertools.islice(primes, PLANS))
    x = library.ones((lengths[-1],), "complex128")
    random.Random(0).shuffle(lengths)
    return [x[:n] for n in lengths]


def drop_in_a_cycle(thing: Any, old: bool) -> None:
    cycle = [thing]
    cycle.append(cycle)
    if old:
        gc.collect(1)  # as happens to whatever outlives a few thousand allocations


def loop(library: Library) -> Step:
    x = library.ones((8, 32000, 64), "complex64")
    return lambda i: library.round_trip(x, 1)


def lengths(library: Library) -> Step:
    signals = awkward(library)
    return lambda i: library.fft(signals[i % PLANS], 0)


def columns(library: Library) -> Step:
    """oneMKL takes several times the array as scratch for these, and keeps it."""
    x = library.ones((1 << 22,), "complex64")
    arrays = [x[: 16 * 4096 * k].reshape(-1, 16) for k in (64, 60, 54, 48)]
    return lambda i: library.fft(arrays[i % len(arrays)], 0)


def plans_in_cycles(library: Library, old: bool = False) -> Step:
    signals = awkward(library)

    def step(i: int) -> None:
        plan = library.plan(signals[i % PLANS], 0)
        plan()
        drop_in_a_cycle(plan, old)

    return step


def results_in_cycles(library: Library, old: bool = False) -> Step:
    x = library.ones((1024, 1024), "complex64")
    return lambda i: drop_in_a_cycle(library.fft(x, 1), old)


def live_plans(library: Library) -> Step:
    signals = awkward(library)
    plans: dict[int, Callable[[], Array]] = {}

    def step(i: int) -> None:
        if i % PLANS not in plans:
            plans[i % PLANS] = library.plan(signals[i % PLANS], 0)
        plans[i % PLANS]()

    return step


def crowded(library: Library) -> Step:
    """Live plans fill the limit, so every dead result is over it."""
    use_a_plan, x = live_plans(library), library.ones((2048, 1024), "complex64")
    parts = [x[:rows] for rows in random.Random(0).sample(range(128, 2048), 20)]

    def step(i: int) -> None:
        use_a_plan(i)
        drop_in_a_cycle(library.fft(parts[i % len(parts)], 1), old=True)

    return step


def everything(library: Library) -> Step:
    """The other workloads by turns, so that neighbouring iterations ask for different lengths."""
    x = library.ones((64, 4096), "complex64")
    steps: list[Step] = [
        lengths(library),
        plans_in_cycles(library),
        live_plans(library),
        plans_in_cycles(library, old=True),
        lambda i: drop_in_a_cycle(library.fft(x, 1), old=bool(i % 2)),
        lambda i: library.round_trip(library.ones((2, 32000), "complex64"), 1),
    ]
    return lambda i: steps[i % len(steps)](i)


def rotation(library: Library) -> Step:
    arrays = [library.ones((8, 64 * k), "complex64") for k in range(1, SHAPES + 1)]

    def step(i: int) -> None:
        for x in arrays:
            library.fft(x, 1)

    return step


def clips(library: Library) -> Step:
    """One to thirty seconds of sound at 22050 Hz, as a data loader brings it."""
    dice, window = random.Random(0), np.hanning(1024).astype(np.float32)
    sound = np.random.default_rng(0).standard_normal(30 * 22050, np.float32)
    return lambda i: library.stft(sound[: dice.randrange(22050, len(sound))], window, 256)


def sequences(library: Library) -> Step:
    """Training steps of a long-convolution layer, on batches that are as long as their longest sequence."""
    torch, fft, dice = importlib.import_module("torch"), library.tensor_fft(), random.Random(0)
    data = torch.randn(4, 64, 4096, device="cuda")
    kernel = torch.randn(64, 4096, device="cuda", requires_grad=True)

    def step(i: int) -> None:
        n = dice.randrange(512, 4096)
        spectrum = fft.rfft(data[..., :n], 2 * n) * fft.rfft(kernel[:, :n], 2 * n)
        kernel.grad = None
        fft.irfft(spectrum, 2 * n)[..., :n].square().mean().backward()

    return step


def in_old_cycles(prepare: Callable[[Library, bool], Step]) -> Callable[[Library], Step]:
    return lambda library: prepare(library, True)


SCENARIOS = {
    "loop": Scenario("fft and ifft, a new plan for each", loop, 20, 1500),
    "loop-uncached": Scenario("The same, with the cache off", loop, 20, 500, cache=False),
    "lengths": Scenario("Awkward lengths, each used once", lengths, 600, 300),
    "columns": Scenario("Long strided columns", columns, 200, 200),
    "cycles": Scenario("Plans dropped in cycles, collector off", plans_in_cycles, 600, 400, collector=False),
    # Each peak depends on when a rest ends, so a tenth of the run has to hold many of them.
    "old-cycles": Scenario("Plans dropped in old cycles", in_old_cycles(plans_in_cycles), 5000, 1000),
    "results": Scenario(
        "Results dropped in cycles, collector off", results_in_cycles, 600, 600, collector=False
    ),
    "old-results": Scenario("Results dropped in old cycles", in_old_cycles(results_in_cycles), 600, 600),
    "live": Scenario("1000 live plans, used in turn", live_plans, 2 * PLANS, 2 * PLANS),
    "crowded": Scenario("Live plans, and results in old cycles", crowded, 200, 150, steady=False),
    "threads": Scenario("8 threads, a limit that fits two", everything, 600, 300, threads=8, steady=False),
    "waiters": Scenario(
        "32 threads, a new length at each call", lengths, 1000, 300, threads=32, steady=False
    ),
    "clips": Scenario(
        "Clips of random lengths through an STFT", clips, 3000, 0, devices=("host",), steady=False
    ),
    "sequences": Scenario(
        "A torch loop with a new sequence length at each step",
        sequences,
        0,
        150,
        only=(OURS, UNCOUNTED, "torch"),
        devices=("cuda",),
        patience=30,
        steady=False,
    ),
    "rotation": Scenario("40 shapes in rotation", rotation, 100, 100),
    "heap": Scenario(
        "Plans in old cycles, 5 million objects",
        in_old_cycles(plans_in_cycles),
        2000,
        400,
        heap=HEAP,
        only=(OURS,),
    ),
    "heap-results": Scenario(
        "Results in old cycles, 5 million objects",
        in_old_cycles(results_in_cycles),
        300,
        100,
        heap=HEAP,
        only=(OURS,),
        steady=False,
    ),
}
