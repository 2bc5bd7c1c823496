"""The prime factors of a length, by which every vendor chooses its algorithm."""

import functools
import math

_factorial = functools.cache(math.factorial)


def rough_part(n: int, largest: int) -> int:
    """What is left of ``n`` without its prime factors up to ``largest``."""
    common = _factorial(largest)
    while (common := math.gcd(n, common)) > 1:
        n //= common
    return n


def next_smooth(n: int) -> int:
    """The least number from ``n`` up that has no prime factor above 7."""
    odd_parts = [1]
    for prime in (3, 5, 7):
        for part in odd_parts:  # grows as it is walked
            if part < n:
                odd_parts.append(part * prime)
    return min(part << (-(-n // part) - 1).bit_length() for part in odd_parts)
