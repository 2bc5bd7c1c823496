"""How the transform kernel is laid out for a length, if it can be. Pure."""

import functools
import math
from typing import NamedTuple

SHARED_BYTES = 96 << 10  # for one block; what every card since Turing's successors offers
MIN_COLUMN_BYTES = 32  # one memory sector


class Geometry(NamedTuple):
    """The macros of ``kernels/fft.cu``."""

    length: int
    radices: tuple[int, ...]
    threads: int
    lines: int
    blocks: int
    columns: bool
    ahead: int = 0

    @property
    def pitch(self) -> int:
        if len(self.radices) == 1:
            return 0
        return self.length + self.length // min(self.radices[0], self.radices[-1])


@functools.cache
def radices(n: int, largest: int) -> tuple[int, ...] | None:
    """The fewest factors up to ``largest``, as even as they can be, the largest first."""
    if n == 1:
        return ()
    options = []
    for radix in range(2, min(n, largest) + 1):
        if n % radix == 0 and radix not in (17, 19, 23, 29, 31):
            rest = radices(n // radix, radix)
            if rest is not None:
                options.append((radix, *rest))
    return min(options, key=lambda option: (len(option), option[0], -option[-1]), default=None)


@functools.cache
def one_pass(n: int, itemsize: int, columns: bool) -> Geometry | None:
    factors = radices(n, 32 if itemsize == 8 else 16) if 1 < n <= SHARED_BYTES // itemsize else None
    if not factors:
        return None
    threads = n // factors[0]
    if columns:
        lines = max(128 // itemsize, 1 << (128 // threads).bit_length() - 1 if threads <= 128 else 1)
    else:
        lines = max(1, 128 // threads)
    fewest = MIN_COLUMN_BYTES // itemsize if columns else 1
    held = max(-(-n // radix // threads) * radix for radix in factors)
    registers = min(255, held * itemsize // 4 * 3 // 2 + 32)
    while lines >= fewest:
        shape = Geometry(n, factors, threads, lines, 1, bool(columns))
        size = threads * lines
        if shape.pitch * lines * itemsize <= SHARED_BYTES and size <= 1024 and size * registers <= 65536:
            return shape._replace(blocks=max(1, min(65536 // (size * registers), 1024 // size, 16)))
        lines //= 2
    return None


@functools.cache
def two_passes(n: int, itemsize: int) -> tuple[Geometry, Geometry] | None:
    """Column geometries for the two factors of a line that is too long for one pass."""
    options = []
    for first in range(2, min(math.isqrt(n), 2048) + 1):
        if n % first == 0:
            a, b = one_pass(first, itemsize, True), one_pass(n // first, itemsize, True)
            if a and b:
                options.append((a, b))
    return min(options, key=lambda pair: (sum(len(g.radices) for g in pair), pair[1].length), default=None)
