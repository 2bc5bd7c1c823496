"""A transform of any length as a convolution of a fast one (Bluestein's method).

Since ``2 j k = j^2 + k^2 - (k - j)^2``, bin ``k`` is ``c[k] sum_j x[j] c[j] conj(c[k - j])`` with the chirp
``c[j] = exp(-i pi j^2 / n)``. From ``a`` samples to ``b`` bins, a circular convolution of ``a + b - 1``
points is long enough for that sum.
"""

import dataclasses

import numpy as np

from fftgc.transform.maps import SharedTable


def _chirp(j: np.ndarray, n: int, backward: bool) -> np.ndarray:
    return np.exp((1j if backward else -1j) * np.pi / n * ((j * j + n) % (2 * n) - n))


@dataclasses.dataclass(frozen=True)
class Chirp(SharedTable):
    """Multiplies the samples and the bins. Its length is that of the transform."""

    backward: bool

    def values(self) -> np.ndarray:
        return _chirp(np.arange(self.length, dtype=np.int64), self.length, self.backward).astype(self.dtype)


@dataclasses.dataclass(frozen=True)
class ChirpResponse(SharedTable):
    """The filter between those two products, with its normalisation."""

    backward: bool
    points: int
    samples: int
    bins: int

    def values(self) -> np.ndarray:
        lags = np.arange(1 - self.samples, self.bins, dtype=np.int64)
        taps = np.zeros(self.length, complex)
        taps[lags] = _chirp(lags, self.points, not self.backward)
        return np.fft.fft(taps, norm="forward").astype(self.dtype)
