"""A transform of any length as a convolution of a fast one (Bluestein's method).

Since ``2 j k = j^2 + k^2 - (k - j)^2``, bin ``k`` is ``c[k] sum_j x[j] c[j] conj(c[k - j])`` with the chirp
``c[j] = exp(-i pi j^2 / n)``. From ``a`` samples to ``b`` bins, a circular convolution of ``a + b - 1``
points is long enough for that sum.
"""

import dataclasses

import numpy as np

from fftgc.transform.maps import SharedTable


def _chirp(n: int, backward: bool) -> np.ndarray:
    """Only half is computed, since ``c[n - j]`` is ``(-1)^n c[j]``."""
    j = np.arange(n // 2 + 1, dtype=np.int64)
    half = np.exp((1j if backward else -1j) * np.pi / n * ((j * j + n) % (2 * n) - n))
    return np.concatenate([half, (-1) ** n * half[(n - 1) // 2 : 0 : -1]])


@dataclasses.dataclass(frozen=True)
class Chirp(SharedTable):
    """Multiplies the samples and the bins. Its length is that of the transform."""

    backward: bool

    def values(self) -> np.ndarray:
        return _chirp(self.length, self.backward).astype(self.dtype, copy=False)


@dataclasses.dataclass(frozen=True)
class ChirpResponse(SharedTable):
    """The filter between those two products, with its normalisation."""

    backward: bool
    points: int
    samples: int
    bins: int
    rows: int = 1  # that it is striped into

    def values(self) -> np.ndarray:
        chirp, taps = _chirp(self.points, not self.backward), np.zeros(self.length, complex)
        taps[: self.bins] = chirp[: self.bins]
        taps[self.length + 1 - self.samples :] = chirp[self.samples - 1 : 0 : -1]
        spectrum = np.fft.fft(taps, norm="forward", out=taps).astype(self.dtype, copy=False)
        return spectrum.reshape(-1, self.rows).T.ravel()
