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


@functools.lru_cache(1024)
def prime_factors(n: int) -> tuple[int, ...]:
    """In ascending order, each as often as it divides ``n``."""
    least = next((p for p in range(2, math.isqrt(n) + 1) if n % p == 0), n)
    return (least, *prime_factors(n // least)) if n > 1 else ()


def next_smooth(n: int) -> int:
    """The least number from ``n`` up that has no prime factor above 7."""
    odd_parts = [1]
    for prime in (3, 5, 7):
        for part in odd_parts:  # grows as it is walked
            if part < n:
                odd_parts.append(part * prime)
    return min(part << (-(-n // part) - 1).bit_length() for part in odd_parts)
