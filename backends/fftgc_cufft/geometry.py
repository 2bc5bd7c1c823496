"""How the transform kernel is laid out for a length, if it can be. Pure."""

import functools
import math
from typing import Literal, NamedTuple

from fftgc.factors import rough_part

Mode = Literal["transform", "filter", "rfilter", "chirp"]
SHARED_BYTES = 96 << 10  # two such blocks fit a multiprocessor; a larger one has it to itself
REGISTERS = 65536  # of a multiprocessor
WARP = 32
SECTOR = 32  # bytes: the least that memory delivers


class Geometry(NamedTuple):
    """The macros of ``kernels/fft.cu``."""

    length: int
    radices: tuple[int, ...]
    threads: int
    lines: int
    blocks: int
    columns: bool
    mode: Mode = "transform"

    @property
    def pitch(self) -> int:
        if len(self.radices) == 1 and self.mode != "rfilter":
            return 0
        return self.length + self.length // min(self.radices[0], self.radices[-1])


@functools.cache
def radices(n: int, largest: int) -> tuple[int, ...] | None:
    """The fewest factors up to ``largest``, as even as they can be, the largest first."""
    if n == 1:
        return ()
    options = []
    for radix in range(2, min(n, largest) + 1):
        if n % radix == 0 and all(radix % prime for prime in (17, 19, 23, 29, 31, 37)):
            rest = radices(n // radix, radix)
            if rest is not None:
                options.append((radix, *rest))
    return min(options, key=lambda option: (len(option), option[0], -option[-1]), default=None)


def _stages(n: int, itemsize: int, columns: bool) -> tuple[int, ...] | None:
    largest = 16 if itemsize == 16 else 40 if columns else 32
    # The threads of a row must read whole sectors together, so a short row gets small radices.
    factors = (not columns and radices(n, max(2, min(largest, n // 8)))) or radices(n, largest)
    # With the smallest in the middle, the way back through a filter can reuse the roots of the way there.
    return factors and (factors[0], *factors[:0:-1])


@functools.lru_cache(maxsize=4096)
def one_pass(
    n: int,
    itemsize: int,
    columns: bool,
    mode: Mode = "transform",
    shared: int = SHARED_BYTES,
    most_lines: int = 128,
) -> Geometry | None:
    factors = _stages(n, itemsize, columns) if 1 < n <= shared // itemsize else None
    if not factors:
        return None
    threads = n // factors[0]
    if factors[0] > 32 and len(factors) == 2:
        threads = factors[0]  # or each thread would hold two large butterflies
    lines = max(128 // itemsize, 128 >> (threads - 1).bit_length()) if columns else max(1, 128 // threads)
    lines = min(lines, most_lines)
    data = max(-(-n // radix // threads) * radix for radix in factors) * itemsize // 4
    fewest_registers = data + 16
    registers = min(255, data + (32 + data // 2 if mode == "transform" else 40 + data))
    while lines >= (SECTOR // itemsize if columns else 1):
        shape, size = Geometry(n, factors, threads, lines, 1, columns, mode), threads * lines
        nbytes = shape.pitch * lines * itemsize
        # Wider columns repay a block that runs alone, but not one that also spills its registers.
        needed = fewest_registers + 16 * (columns and nbytes > SHARED_BYTES)
        if nbytes <= shared and size <= 1024 and size * needed <= REGISTERS:
            # One block alone leaves memory idle while it computes, so two are worth a squeeze.
            blocks = max(
                REGISTERS // (size * registers), min(2, REGISTERS // (size * (fewest_registers + 4))), 1
            )
            return shape._replace(blocks=1 if nbytes > SHARED_BYTES else min(blocks, 1024 // size, 32))
        lines //= 2
    return None


@functools.lru_cache(maxsize=4096)
def two_passes(n: int, itemsize: int, shared: int, narrow: bool) -> tuple[Geometry, Geometry] | None:
    """Column geometries for the two factors of a line that is too long for one pass."""
    # With few columns the first pass stores rows, and a warp must have enough of each to fill a sector.
    most_lines = WARP * itemsize // SECTOR if narrow else 128
    options = []
    for first in range(2, min(math.isqrt(n), 4096) + 1):
        if n % first == 0:
            a = one_pass(first, itemsize, True, "transform", shared, most_lines)
            if a and (b := one_pass(n // first, itemsize, True, "transform", shared)):
                options.append((a, b))
    if narrow:
        return options[-1] if options else None
    return min(options, key=lambda pair: (sum(len(g.radices) for g in pair), pair[1].length), default=None)


def chirp(n: int, itemsize: int, shared: int) -> Geometry | None:
    """For rows of any length. They are padded to one of a few, so that few kernels are ever compiled."""
    power = 1 << (2 * n - 1).bit_length()
    for padded in (power // 8 * 5, power // 4 * 3, power):
        if padded >= 2 * n and (shape := one_pass(padded, itemsize, False, "chirp", shared)):
            return shape
    return None


def is_awkward(n: int) -> bool:
    """Whether cuFFT takes the length as a convolution, which it does for a prime factor above 127."""
    return rough_part(n, 127) > 1
