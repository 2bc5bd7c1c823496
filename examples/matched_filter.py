"""A matched filter finds a chirp's echoes in noise that is stronger than they are.

One plan models the echoes, as a convolution with the chirp. Its adjoint is the matched filter, and takes a
whole batch of recordings at once. The delays that it finds are checked against those that went in.
"""

from types import ModuleType

import numpy as np
from common import parse, to_host
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import fftgc

RECORDINGS, SAMPLES, CHIRP = 64, 4096, 1024


def correlate(recordings: np.ndarray, chirp: np.ndarray, xp: ModuleType, backend: str | None) -> np.ndarray:
    """The chirp's amplitude at each delay of each recording."""
    x = xp.asarray(recordings)
    echo = fftgc.plan_convolve(x, chirp, dims=1, mode="causal", backend=backend)
    matched = (1 / (chirp @ chirp)) * echo.H  # the adjoint of a convolution correlates
    return to_host(xp, matched * x)


def main() -> None:
    xp, backend, output = parse(__doc__, "matched_filter.png")
    chirp = np.sin(0.45 * np.pi * np.arange(CHIRP) ** 2 / CHIRP).astype(np.float32)
    delays = (1500 + 1000 * np.sin(np.linspace(0, 2 * np.pi, RECORDINGS))).astype(int)
    recordings = np.random.default_rng(0).standard_normal((RECORDINGS, SAMPLES), np.float32)
    for recording, delay in zip(recordings, delays, strict=True):
        recording[delay : delay + CHIRP] += 0.6 * chirp
    amplitude = correlate(recordings, chirp, xp, backend)
    found = amplitude.argmax(axis=1)

    figure = Figure(figsize=(10, 4), layout="constrained")
    axes: dict[str, Axes] = figure.subplot_mosaic([["raw", "all"], ["filtered", "all"]])
    axes["raw"].plot(recordings[0], linewidth=0.3)
    axes["raw"].axvspan(delays[0], delays[0] + CHIRP, color="tab:orange", alpha=0.3)
    axes["raw"].set(title="One recording; the echo is in the shaded part", xlabel="sample")
    axes["filtered"].plot(amplitude[0], linewidth=0.6)
    axes["filtered"].set(title="After the matched filter", xlabel="delay")
    axes["all"].plot(delays, range(RECORDINGS), color="tab:orange", label="true")
    axes["all"].plot(found, range(RECORDINGS), ".", label="found")
    axes["all"].set(title="The delay in every recording", xlabel="delay", ylabel="recording")
    axes["all"].legend()
    figure.savefig(output)

    right = np.count_nonzero(found == delays)
    print(f"{right} of {RECORDINGS} delays found to the sample; wrote {output}")
    if right < RECORDINGS:
        raise SystemExit("some delays are wrong")


if __name__ == "__main__":
    main()
