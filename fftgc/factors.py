"""The prime factors of a length, by which every vendor chooses its algorithm."""


def rough_part(n: int, largest: int) -> int:
    """What is left of ``n`` without its prime factors up to ``largest``."""
    for factor in range(2, largest + 1):
        while n % factor == 0:
            n //= factor
    return n
