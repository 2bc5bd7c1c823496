"""The lengths that oneMKL treats differently, or gets wrong."""

from fftgc.contract import Core
from fftgc.factors import rough_part

_LARGEST_MATRIX = 149
_REAL = ("r2c", "c2r", "rfilter")


def has_large_factor(n: int) -> bool:
    """Whether a prime above 13 divides ``n``. oneMKL has no kernel for one, and may use a convolution."""
    return rough_part(n, 13) > 1


def matrix_entries(n: int) -> int:
    """On Intel processors, oneMKL keeps a square matrix for each prime factor of a middling size."""
    entries = 0
    for factor in range(2, _LARGEST_MATRIX + 1):
        while n % factor == 0:
            n //= factor
            entries += factor * factor
    return entries


def has_inexact_matrix(core: Core) -> bool:
    """Whether a core in double precision has a composite length whose largest prime factor is 43 to 149.

    The error of oneMKL's AVX-512 code for such a factor is 7e-15 to 3e-14. That code is for complex lines.
    A real line reaches it only if it is even, as a complex line of half the length.
    """
    lengths = core.lengths
    if core.op in _REAL:
        lengths = () if lengths[0] % 2 else (lengths[0] // 2,)
    return core.double and any(
        rough_part(n, 41) > 1 and rough_part(n, min(n - 1, _LARGEST_MATRIX)) == 1 for n in lengths
    )


def may_be_wrong_in_1d(n: int, lines: int, c2r: bool) -> bool:
    """Whether a descriptor that was created as one-dimensional must not be given these lines.

    On Intel processors it has an algorithm of its own for a lone line, with two faults. Its error grows in
    proportion to the largest prime factor. And an inverse real transform (``c2r``) is wrong by several
    percent at many lengths, such as 22500 and 176400. Powers of two and batches are not affected, nor are
    descriptors that were created for several dimensions.
    """
    return lines == 1 and (n & (n - 1) != 0 if c2r else has_large_factor(n))


def may_be_inexact(core: Core) -> bool:
    """Long real lines in single precision, on which the error of oneMKL's AVX-512 code reaches 4e-6.

    Only a lone line on a one-dimensional descriptor escapes that.
    """
    n = core.lengths[0]
    return core.op in _REAL and not core.double and n >= 1 << 20 and n & (n - 1) == 0
