"""Digits whose radix is a prime that is too large for one thread, by Rader's method.

The powers ``g^m`` of a generator run through the numbers from 1 to ``p - 1``. With ``w`` the root of unity::

    X[g^m] = x[0] + sum_q x[g^q] w^(g^(q + m))

That is a circular correlation of ``p - 1`` points: a transform, a product, and the same transform again. It
leaves bin ``g^m`` where it found sample ``g^m``, so the other digits need know nothing of it.

With ``p - 1`` as a matrix of ``a`` rows and ``b`` columns, it takes three *parts* in place of one stage: the
columns; the rows, the product and the rows again; and the columns again. Point 0 goes with the first of each.
"""

import functools
import math

import numpy as np

from fftgc.factors import prime_factors

# By the size of a point: the largest prime that is faster as one butterfly, and the most that a thread holds.
_LARGEST_PRIME, _LARGEST_COLUMN = {8: 41, 16: 30}, {8: 56, 16: 30}


def is_needed(radix: int, itemsize: int) -> bool:
    return radix > _LARGEST_PRIME[itemsize]


@functools.lru_cache(1024)
def matrix(prime: int, itemsize: int) -> tuple[int, int] | None:
    """Its rows and its columns, as even as they can be. None if a thread cannot hold a column."""
    n = prime - 1
    b = max(b for b in range(1, math.isqrt(n) + 1) if n % b == 0)
    return (
        (n // b, b)
        if n // b <= _LARGEST_COLUMN[itemsize] and b <= _LARGEST_COLUMN[itemsize] * 2 // 3
        else None
    )


def held(radix: int, itemsize: int) -> tuple[int, ...]:
    """The points that a thread has in each part of this digit, or in its one stage."""
    if not is_needed(radix, itemsize):
        return (radix,)
    found = matrix(radix, itemsize)
    assert found is not None, "the planner takes no such length"
    return *found, found[0]


def tables(prime: int, itemsize: int) -> str:
    """The source of the powers, and of the factors of the product. Both are in the order of the matrix."""
    n, (a, b, _) = prime - 1, held(prime, itemsize)
    generator = next(g for g in range(2, prime) if all(pow(g, n // q, prime) > 1 for q in prime_factors(n)))
    powers = np.array([pow(generator, m, prime) for m in range(n)])
    turns = np.where(2 * powers > prime, powers - prime, powers) / prime
    factors = np.fft.ifft(np.exp(-2j * np.pi * turns))
    factors *= prime**0.5 / n / abs(factors)  # their magnitudes are known exactly
    factors[0] = -1 / n
    values = [f"{{Real({z.real!r}), Real({z.imag!r})}}" for z in factors.reshape(b, a).T.ravel().tolist()]
    return (
        f"__device__ const unsigned short POWERS{prime}[] = {{{', '.join(map(str, powers))}}};\n"
        f"__device__ const Complex FACTORS{prime}[] = {{{', '.join(values)}}};"
    )
