"""What one descriptor transforms, and bounds on the memory that oneMKL takes for it.

On the CPU device oneMKL reports neither what a commit holds nor what a computation takes, so those bounds
are empirical. They cover thousands of random layouts on oneMKL 2026, measured with ``MKL_Mem_Stat``.
"""

import ctypes
import math
from typing import NamedTuple

from fftgc.toolkit.onemkl_lengths import has_large_factor, matrix_entries

SLACK = 64 << 10  # covers the part of a descriptor, or of scratch, that no length explains
_SHORT = 1 << 16  # transforms up to this length may need no tables
_GATHERED_COLUMNS = 24  # along a strided axis, each thread copies this many columns at a time


class NativeDft(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("double", "real", "inplace", "batch", "stride", "rank")),
        ("lengths", ctypes.c_int64 * 3),
    )


class Dft(NamedTuple):
    """A batch is of consecutive arrays if ``stride`` is 1, and else of ``stride`` interleaved ones."""

    double: bool
    real: bool
    inplace: bool
    batch: int
    stride: int
    lengths: tuple[int, ...]

    def native(self) -> NativeDft:
        return NativeDft(*self[:-1], len(self.lengths), self.lengths)

    @property
    def itemsize(self) -> int:
        return 16 if self.double else 8

    def least(self) -> int:
        """The tables of a long transform take a quarter of its complex data or more; this is half that."""
        longest = max(self.lengths)
        return longest * self.itemsize // 8 if longest > _SHORT else 0

    def most_on_cpu(self) -> int:
        elements = sum(3 * _padded(n) if has_large_factor(n) else 2 * n for n in self.lengths)
        return SLACK + (elements + sum(map(matrix_entries, self.lengths))) * self.itemsize

    def scratch_on_cpu(self, threads: int) -> int:
        """What one computation takes besides."""
        elements = 0
        for axis, n in enumerate(self.lengths):
            strided = self.stride > 1 or axis < len(self.lengths) - 1
            own = 2 * _padded(n) if has_large_factor(n) else n
            elements = max(elements, own + strided * _GATHERED_COLUMNS * n)
        if math.prod(self.lengths[:-1]) == 1:
            threads = min(threads, self.batch)
        return SLACK + threads * elements * self.itemsize


def _padded(n: int) -> int:
    return 1 << (2 * n - 2).bit_length()
