"""Time real programs with fftgc as SciPy's backend, and without it.

Run it with ``python -m benchmarks.programs``, after ``pip install librosa scikit-image``.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import librosa
import numpy as np
import scipy.fft
import scipy.signal
from skimage.feature import match_template
from skimage.restoration import richardson_lucy

import fftgc
from benchmarks.calls import Call, median_seconds
from fftgc.cli.devices import noise, relative_error

RATE = 22050
_MOST_ERROR = 1e-4  # these programs take logarithms and quotients of what was transformed in single precision


def _programs() -> Iterator[tuple[str, Call]]:
    for seconds in (1, 30):
        audio = noise((seconds * RATE,), np.float32)
        yield f"librosa's `stft` of {seconds} s", partial(librosa.stft, audio)
        yield f"librosa's `mfcc` of {seconds} s", partial(librosa.feature.mfcc, y=audio, sr=RATE)
    for side, dtype in (256, np.float64), (512, np.float64), (1000, np.float32):
        image = np.abs(noise((side, side), dtype)) / 8
        blur, patch = np.full((9, 9), 1 / 81, dtype), image[20:60, 30:80]
        size = f"{np.dtype(dtype)} {side} x {side}"
        yield f"scikit-image's `richardson_lucy` of {size}", partial(richardson_lucy, image, blur, 5)
        yield f"scikit-image's `match_template` of {size}", partial(match_template, image, patch)
    for shape, segment in ((100_000,), 256), ((64, 20_000), 1024):
        signal = noise(shape, np.float64)
        yield (
            f"`scipy.signal.welch` of {shape}, in segments of {segment}",
            lambda signal=signal, segment=segment: scipy.signal.welch(signal, nperseg=segment)[1],
        )


def _with_fftgc(program: Call) -> Any:
    with scipy.fft.set_backend(fftgc.scipy_fft):
        return program()


def main() -> int:
    """Returns 1 if a result is wrong, or if fftgc makes a program slower."""
    met = True
    print("| program | speed-up |\n|---|--:|")
    for name, program in _programs():
        ours = partial(_with_fftgc, program)
        if relative_error(ours(), program()) > _MOST_ERROR:
            print(f"| {name} | wrong |")
            return 1
        mine, scipys = median_seconds(ours, program)
        print(f"| {name} | {scipys / mine:.2f} |", flush=True)
        met &= mine <= scipys
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
