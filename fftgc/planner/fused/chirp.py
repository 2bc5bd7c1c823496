"""A transform of any length as a convolution of a fast one (Bluestein's method).

Since ``2 j k = j^2 + k^2 - (k - j)^2``, bin ``k`` is ``c[k] sum_j x[j] c[j] conj(c[k - j])`` with the chirp
``c[j] = exp(-i pi j^2 / n)``. From ``a`` samples to ``b`` bins, a circular convolution of ``a + b - 1``
points is long enough for that sum.

The tables may have many millions of values. They are computed in blocks that fit a cache, by several threads.
The blocks do not depend on the number of threads, and so neither do the values.
"""

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np

from fftgc.devices.threads import default_threads
from fftgc.toolkit.stack import on_new_threads
from fftgc.transform.maps import SharedTable

_BLOCK = 1 << 16  # values
_MOST_THREADS = 8  # more would only wait for the GIL
_TURN = 8 * np.arctan(np.longdouble(1))


def _in_blocks(work: Callable[[slice], None], count: int, step: int) -> None:
    blocks = [slice(start, min(count, start + step)) for start in range(0, count, step)]
    threads = min(_MOST_THREADS, default_threads(), len(blocks) // 4) if len(blocks) > 4 else 1

    def share(k: int) -> None:
        for block in blocks[k * len(blocks) // threads : (k + 1) * len(blocks) // threads]:
            work(block)

    if threads == 1:
        share(0)
    else:
        on_new_threads([functools.partial(share, k) for k in range(threads)])


class _Roots:
    """``exp(2 pi i k / n)`` for ``0 <= k < |n|``, from two short tables: faster, and more accurate."""

    def __init__(self, n: int) -> None:
        self._bits = abs(n).bit_length() // 2
        step = 1j * _TURN / n
        self._coarse = np.exp(step * np.arange(0, abs(n), 1 << self._bits)).astype(complex)
        self._fine = np.expm1(step * np.arange(1 << self._bits)).astype(complex)

    def __call__(self, k: np.ndarray) -> np.ndarray:
        coarse, found = self._coarse.take(k >> self._bits), self._fine.take(k & (1 << self._bits) - 1)
        found *= coarse
        found += coarse
        return found


def _fill_with_chirp(out: np.ndarray, n: int, backward: bool, first: int = 0) -> None:
    """From ``c[first]`` on."""
    roots = _Roots(2 * n if backward else -2 * n)

    def fill(block: slice) -> None:
        squares = np.arange(first + block.start, first + block.stop, dtype=np.int64) ** 2
        out[block] = roots(squares - squares // (2 * n) * (2 * n))  # NumPy's remainder is slower

    _in_blocks(fill, len(out), _BLOCK)


def _transform(data: np.ndarray) -> None:
    """Transforms the rows as one line, normalised, and leaves bin ``r + rows * k`` at ``[r, k]``."""
    rows, columns = data.shape
    roots, width, r = _Roots(-data.size), max(1, min(columns, _BLOCK // rows)), np.arange(rows)[:, None]
    within = roots(r * np.arange(width))

    def along_columns(block: slice) -> None:
        part = np.ascontiguousarray(data[:, block])
        np.fft.fft(part, axis=0, norm="forward", out=part)
        part *= within[:, : part.shape[1]]
        np.multiply(part, roots(r * block.start), out=data[:, block])

    def along_rows(block: slice) -> None:
        np.fft.fft(data[block], norm="forward", out=data[block])

    _in_blocks(along_columns, columns, width)
    _in_blocks(along_rows, rows, max(1, _BLOCK // columns))


@dataclasses.dataclass(frozen=True)
class Chirp(SharedTable):
    """Multiplies the samples and the bins. Its length is that of the transform."""

    backward: bool

    def values(self) -> np.ndarray:
        chirp = np.empty(self.length, self.dtype)
        _fill_with_chirp(chirp, self.length, self.backward)
        return chirp


@dataclasses.dataclass(frozen=True)
class ChirpResponse(SharedTable):
    """The filter between those two products, with its normalisation."""

    backward: bool
    points: int
    samples: int
    bins: int
    rows: int = 1  # that it is striped into

    def values(self) -> np.ndarray:
        taps = np.zeros(self.length, complex)
        _fill_with_chirp(taps[: self.bins], self.points, not self.backward)
        _fill_with_chirp(taps[: -self.samples : -1], self.points, not self.backward, 1)
        if self.rows > 1:
            _transform(taps.reshape(self.rows, -1))
        elif self.length > _BLOCK:
            _transform(striped := taps.reshape(math.gcd(self.length, 1024), -1))
            return striped.T.astype(self.dtype, order="C").ravel()
        else:
            np.fft.fft(taps, norm="forward", out=taps)
        return taps.astype(self.dtype, copy=False)
