"""The lengths that oneMKL treats differently, or gets wrong."""

from fftgc.backend import Pass, Problem


def has_large_factor(n: int) -> bool:
    """Whether a prime above 13 divides ``n``. oneMKL has no kernel for one, and may use a convolution."""
    for prime in (2, 3, 5, 7, 11, 13):
        while n % prime == 0:
            n //= prime
    return n > 1


def may_be_wrong_in_1d(n: int, lines: int, c2r: bool) -> bool:
    """Whether a descriptor that was created as one-dimensional must not be given these lines.

    On Intel processors it has an algorithm of its own for a lone line, with two faults. Its error grows in
    proportion to the largest prime factor. And an inverse real transform (``c2r``) is wrong by several
    percent at many lengths, such as 22500 and 176400. Powers of two and batches are not affected, nor are
    descriptors that were created for several dimensions.
    """
    return lines == 1 and (n & (n - 1) != 0 if c2r else has_large_factor(n))


def may_be_inexact(step: Pass, problem: Problem) -> bool:
    """Long real lines in single precision, on which the error of oneMKL's AVX-512 code reaches 4e-6.

    Only a lone line on a one-dimensional descriptor escapes that.
    """
    n = step.lengths[0]
    real = step.op in ("r2c", "c2r", "rfilter")
    return real and not problem.double and n >= 1 << 20 and n & (n - 1) == 0
