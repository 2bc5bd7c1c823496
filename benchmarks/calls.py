"""Time ordinary calls on the host against SciPy, and the cost of composing plans.

Run it with ``python -m benchmarks.calls``.
"""

import pickle
import statistics
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.fft

import fftgc
from fftgc.cli.devices import noise, relative_error, tolerance

Call = Callable[[], Any]
ROUNDS = 15
MOST_COMPOSING_SECONDS = 30e-6


def median_seconds(*calls: Call) -> list[float]:
    """The calls take turns, so that a change in the machine's speed affects them alike."""
    timers = [timeit.Timer(call) for call in calls]
    counts = [max(1, round(0.01 / timer.timeit(1))) for timer in timers if timer.timeit(1)]
    rounds = [[timer.timeit(n) / n for timer, n in zip(timers, counts, strict=True)] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def _transform(x: np.ndarray, out: np.ndarray | None = None) -> tuple[Call, Call]:
    plan = fftgc.plan_fft(x, threads=1)
    peer = scipy.fft.fft if x.ndim == 1 else scipy.fft.fftn
    return lambda: plan(x, out), lambda: peer(x)


def _cases() -> Iterator[tuple[str, Call, Call]]:
    yield "a 64 x 64 patch of a larger array", *_transform(noise((512, 512), complex)[10:74, 20:84])
    yield "every second element, 2048 of them", *_transform(noise((4096,), complex)[::2])
    yield "32 x 32 in Fortran order", *_transform(noise((32, 32), complex).T)
    yield "1024 into a strided `out`", *_transform(noise((1024,), complex), np.empty(2048, complex)[::2])
    for n in (1024, 4096, 65536):
        yield f"real input of {n} to `plan_fft`", *_transform(noise((n,), float))
    yield (
        "1024 that have been through pickle",
        *_transform(pickle.loads(pickle.dumps(noise((1024,), complex)))),
    )
    x, response = noise((256,), complex), noise((256,), complex, 1)
    smooth = fftgc.plan_filter(x, response)
    yield (
        "`plan_filter` on one block of 256",
        lambda: smooth * x,
        lambda: scipy.fft.ifft(response * scipy.fft.fft(x)),
    )


def _composing_seconds() -> float:
    """Two multiplications are planned, each time with other arrays, and composed with a transform."""
    coils, masks = noise((2, 8, 64, 64), complex), noise((2, 64, 64), float) > 0
    image, centred = coils[0, 0], fftgc.plan_fft(coils[0], (1, 2), centered=True, norm="ortho")
    pairs = list(zip(coils, masks, strict=True))

    def compose() -> None:
        for each, mask in pairs:
            fftgc.plan_multiply(each, mask) @ centred @ fftgc.plan_multiply(image, each)

    return median_seconds(compose)[0] / len(pairs)


def main() -> int:
    """Returns 1 if a result is wrong or a goal is missed."""
    met = True
    print("| case | speed-up over SciPy |\n|---|--:|")
    for name, ours, theirs in _cases():
        if relative_error(ours(), theirs()) > tolerance(float):
            print(f"| {name} | wrong |")
            return 1
        mine, scipys = median_seconds(ours, theirs)
        print(f"| {name} | {scipys / mine:.2f} |")
        met &= mine <= scipys
    seconds = _composing_seconds()
    print(f"\nComposing three plans anew takes {seconds * 1e6:.1f} us.")
    return 0 if met and seconds < MOST_COMPOSING_SECONDS else 1


if __name__ == "__main__":
    raise SystemExit(main())
