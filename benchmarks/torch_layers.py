"""Time layers and small calls on fftgc against the same on torch.fft.

Run it with ``python -m benchmarks.torch_layers --device cpu --seed 0``. It exits with 1 if a value or a
gradient is wrong, or a goal is missed.
"""

import argparse
import functools
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

import fftgc
from fftgc import torch_fft

Model = Callable[..., Tensor]
TOLERANCE = 3e-6  # of the relative difference between two results in single precision
SMALL_GOAL = 1 / 1.3
PAUSE_SECONDS = 0.015  # for the threads of the other library to stop spinning
# On a GPU, each sample begins with an empty queue and with autograd's thread asleep, which a loop does not.
SAMPLE_SECONDS = {"cpu": 0.003, "cuda": 0.025}
CASE_SECONDS, FEWEST_ROUNDS, MOST_ROUNDS = 0.5, 5, 41


class Case(NamedTuple):
    name: str
    ours: Model
    theirs: Model
    arrays: tuple[Tensor, ...]
    goal: float | None
    passes: str = (
        "both"  # or "forward", which records nothing; or "recorded", which leaves out the backward pass
    )


def _batch(rng: random.Random, others: int) -> int:
    """That fills a GPU, or takes the host a tenth of a second."""
    elements = rng.uniform(1, 2) * (2**24 if torch.get_default_device().type == "cuda" else 2**20)
    return max(2, round(elements / others))


def long_convolutions(rng: random.Random) -> Iterator[Case]:
    """A causal convolution with a learned kernel for each channel, as long as the sequence."""

    def theirs(x: Tensor, kernel: Tensor) -> Tensor:
        n = x.shape[-1]
        return torch.fft.irfft(torch.fft.rfft(x, 2 * n) * torch.fft.rfft(kernel, 2 * n))[..., :n]

    on_gpu = torch.get_default_device().type == "cuda"
    for n in (
        2 ** rng.randint(9, 11),
        2 ** rng.randint(12, 13),
        2 ** rng.randint(14, 16),
        500 * rng.randint(3, 20),
    ):
        channels = rng.choice([128, 192, 256] if on_gpu else [32, 48, 64]) // max(1, n // 8192)
        x = torch.randn(_batch(rng, channels * n), channels, n)
        ours = functools.partial(fftgc.convolve, dims=-1, mode="causal")
        yield Case(
            f"long convolution, {tuple(x.shape)}", ours, theirs, (x, torch.randn(channels, n)), 2 + on_gpu
        )


def _neural_operator(fft: object, modes: int) -> Model:
    def layer(x: Tensor, weights: Tensor) -> Tensor:
        spectrum, half = fft.rfft2(x), modes // 2
        kept = torch.zeros_like(spectrum)
        kept[..., :half, : half + 1] = spectrum[..., :half, : half + 1] * weights[:, :half]
        kept[..., -half:, : half + 1] = spectrum[..., -half:, : half + 1] * weights[:, half:]
        return fft.irfft2(kept, x.shape[-2:])

    return layer


def neural_operators(rng: random.Random) -> Iterator[Case]:
    """To the low modes and back. A weight for each channel and mode stands in for the mixing of channels."""
    for sides in [64] * 2, [rng.choice([128, 256])] * 2, [rng.randrange(80, 240, 4) for _ in range(2)]:
        modes, channels = rng.choice([16, 24, 32]), rng.choice([20, 32])
        x = torch.randn(_batch(rng, channels * math.prod(sides)), channels, *sides)
        arrays = x, torch.randn(channels, modes, modes // 2 + 1, dtype=torch.complex64)
        arrays[1][..., 0] = 0  # cuFFT's result is undefined unless this column of a spectrum is Hermitian
        low = fftgc.plan_rfft(x, (2, 3), modes=modes)
        name, theirs = f"neural operator, {tuple(x.shape)}, {modes} modes", _neural_operator(torch.fft, modes)
        yield Case(name, lambda x, weights, low=low: low.inv(weights * low(x)), theirs, arrays, 2)
        yield Case(
            "the same with only its import changed", _neural_operator(torch_fft, modes), theirs, arrays, None
        )


def small_calls(rng: random.Random) -> Iterator[Case]:
    row = torch.randn(2 ** rng.randint(4, 8), dtype=torch.complex64)
    rows, plane = (
        torch.randn(rng.randint(3, 12), rng.choice([500, 512, 1024])),
        torch.randn(3, 16, rng.choice([16, 24])),
    )
    kernel, convolve = torch.randn(rows.shape[1]), next(long_convolutions(rng))
    forms = [
        ("plan_fft", fftgc.plan_fft(row), torch.fft.fft, (row,)),
        ("fft", fftgc.fft, torch.fft.fft, (row,)),
        ("torch_fft.ifft", torch_fft.ifft, torch.fft.ifft, (row,)),
        ("torch_fft.fft of real rows", torch_fft.fft, torch.fft.fft, (plane,)),
        ("torch_fft.rfft", torch_fft.rfft, torch.fft.rfft, (rows,)),
        ("torch_fft.rfft2", torch_fft.rfft2, torch.fft.rfft2, (plane,)),
        ("convolve", convolve.ours, convolve.theirs, (rows, kernel)),
    ]
    for name, ours, theirs, arrays in forms:
        for passes in "forward", "recorded", "both":
            yield Case(f"{name}, {tuple(arrays[0].shape)}", ours, theirs, arrays, SMALL_GOAL, passes)


def mapped_calls(rng: random.Random) -> Iterator[Case]:
    for shape in (rng.randint(2, 8), 64), (rng.randint(200, 2000), 256), (rng.randint(20, 60), 12, 1000):
        x = torch.randn(shape)
        for name, ours in ("plan_rfft", fftgc.plan_rfft(x[0], -1)), ("torch_fft.rfft", torch_fft.rfft):
            models = torch.vmap(ours), torch.vmap(torch.fft.rfft)
            for passes in "forward", "both":
                yield Case(f"vmap of {name}, {shape}", *models, (x,), SMALL_GOAL, passes)

    def per_row(fft: object) -> Model:
        return torch.vmap(torch.func.grad(lambda x: fft.irfft(fft.rfft(x)[:100], 512).square().sum()))

    x = torch.randn(rng.randint(8, 64), 512)
    yield Case(
        f"vmap of grad, {tuple(x.shape)}", per_row(torch_fft), per_row(torch.fft), (x,), SMALL_GOAL, "forward"
    )


def _step(case: Case, model: Model, weights: Tensor) -> Callable[[], tuple[Tensor, ...]]:
    """It gives the result and the gradients."""
    arrays = [each.detach().requires_grad_(case.passes != "forward") for each in case.arrays]
    if case.passes != "both":
        return lambda: (model(*arrays),)
    return lambda: (y := model(*arrays), *torch.autograd.grad(y, arrays, weights))


def _seconds(step: Callable[[], object], calls: int, device: str) -> float:
    synchronize = getattr(torch, device).synchronize
    if device == "cpu" and torch.get_num_threads() > 1:
        time.sleep(PAUSE_SECONDS)
        step()  # wakes its own threads
    synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        step()
    synchronize()
    return (time.perf_counter() - start) / calls


def measured(case: Case, device: str) -> tuple[float, float] | None:
    """The speed-up and our seconds, or None if the results differ. The two take turns."""
    weights = torch.randn_like(case.theirs(*case.arrays))
    steps = [_step(case, model, weights) for model in (case.ours, case.theirs)]
    for _ in range(2):  # the first call goes another way than later ones
        for got, wanted in zip(steps[0](), steps[1](), strict=True):
            if got.shape != wanted.shape or not (got - wanted).norm() <= TOLERANCE * wanted.norm():
                return None
    sample = SAMPLE_SECONDS[device]
    calls = [math.ceil(sample / _seconds(step, 2, device)) for step in steps]
    rounds, deadline = [], time.perf_counter() + CASE_SECONDS
    while len(rounds) < FEWEST_ROUNDS or (len(rounds) < MOST_ROUNDS and time.perf_counter() < deadline):
        rounds.append([_seconds(step, count, device) for step, count in zip(steps, calls, strict=True)])
    return statistics.median(theirs / ours for ours, theirs in rounds), statistics.median(
        r[0] for r in rounds
    )


def main() -> int:
    groups = {
        each.__name__: each for each in (long_convolutions, neural_operators, small_calls, mapped_calls)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=groups, nargs="+", default=groups)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    met = True
    print("| case | passes | speed-up over torch.fft | goal | microseconds |\n|---|---|--:|--:|--:|")
    for group in options.only:
        with torch.device(options.device):  # only while the arrays are made, since it slows every call
            cases = list(groups[group](random.Random(options.seed)))
        for case in cases:
            if (found := measured(case, options.device)) is None:
                print(f"| {case.name} | {case.passes} | wrong | | |")
                return 1
            ratio, seconds = found
            is_met = case.goal is None or ratio >= case.goal
            goal = "" if case.goal is None else f"{case.goal:.2f}" + ", missed" * (not is_met)
            print(f"| {case.name} | {case.passes} | {ratio:.2f} | {goal} | {seconds * 1e6:.1f} |", flush=True)
            met &= is_met
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
