"""Random shapes and memory layouts, of the kinds that users bring."""

import math
import random
from collections.abc import Callable
from typing import NamedTuple

from fftgc.api.frequencies import next_fast_len

Shape = tuple[int, ...]
Geometry = tuple[Shape, Shape]  # a shape, and the dims to transform


class Storage(NamedTuple):
    """How an array lies in a block of memory. It fits any shape of the same rank."""

    order: Shape  # the axes, from the slowest in memory to the fastest
    steps: Shape  # of each axis, as in a slice
    margins: Shape  # unused places at the end of each axis
    offset: int  # unused elements before the first

    @classmethod
    def dense(cls, rank: int) -> "Storage":
        return cls(tuple(range(rank)), (1,) * rank, (0,) * rank, 0)

    def of_rank(self, rank: int) -> "Storage":
        """Without its last axes, or with further ones that are the slowest."""
        order = (*range(len(self.order), rank), *[axis for axis in self.order if axis < rank])
        return Storage(
            order, (self.steps + (1,) * rank)[:rank], (self.margins + (0,) * rank)[:rank], self.offset
        )

    def __str__(self) -> str:
        usual = self.dense(len(self.order))
        odd = [
            f"{name} {mine}"
            for name, mine, plain in zip(self._fields, self, usual, strict=True)
            if mine != plain
        ]
        return ", ".join(odd) or "C order"


class Dice(random.Random):
    def between(self, least: float, most: float) -> int:
        """Each doubling is as likely as the next."""
        return round(least * (max(least, most) / least) ** self.random())

    def length(self, near: float) -> int:
        """Mostly a power of two or another fast length, as users choose them."""
        n, chance = max(2, round(near)), self.random()
        if chance < 0.45:
            return 1 << round(math.log2(n))
        return next_fast_len(n) if chance < 0.85 else n

    def sides(self, near: float, count: int) -> Shape:
        if self.random() < 0.5:
            return (self.length(near),) * count
        return tuple(self.length(max(8, near * 2 ** self.uniform(-1, 1))) for _ in range(count))

    def batch(self, elements: int, each: int) -> int:
        count = max(1, elements // each)
        return 1 << round(math.log2(count)) if self.random() < 0.4 else count


def _next_prime(n: int) -> int:
    while n < 2 or any(n % factor == 0 for factor in range(2, math.isqrt(n) + 1)):
        n += 1
    return n


def _batched(dice: Dice, elements: int, lengths: Shape) -> Geometry:
    """Contiguous transforms, behind no, one or two batch axes."""
    count = dice.batch(elements, math.prod(lengths))
    batch: Shape = (count,) if count > 1 else ()
    if count > 8 and dice.random() < 0.2:
        batch = (first := dice.randint(2, 8), count // first)
    return (*batch, *lengths), tuple(range(len(batch), len(batch) + len(lengths)))


def _strided(dice: Dice, elements: int, n: int) -> Geometry:
    """The columns of one matrix, or a middle axis. There may be very few columns."""
    lines = max(2, dice.batch(elements, n))
    if lines < 4 or dice.random() < 0.4:
        return (n, lines), (0,)
    inner = dice.between(2, lines // 2)
    return (lines // inner, n, inner), (1,)


def _small(dice: Dice, elements: int) -> Geometry:
    rank = dice.choice([1, 1, 2, 2, 3, 4])
    sides = [dice.between(1, 4096 ** (1 / rank)) for _ in range(rank)]
    shape = tuple(dice.length(n) if dice.random() < 0.5 else n for n in sides)
    return shape, tuple(dice.sample(range(rank), dice.randint(1, rank)))


def _rows(dice: Dice, elements: int) -> Geometry:
    return _batched(dice, elements, (dice.length(dice.between(4, min(32768, elements // 4))),))


def _long_lines(dice: Dice, elements: int) -> Geometry:
    return _batched(dice, elements, (dice.length(elements / dice.choice([1, 1, dice.between(2, 64)])),))


def _awkward(dice: Dice, elements: int) -> Geometry:
    """A prime, a small multiple of one, or a product of two."""
    near = dice.between(17, min(elements, 1 << 20))
    factor = dice.choice([1, 1, dice.randint(2, 12), _next_prime(math.isqrt(near))])
    n = factor * _next_prime(max(17, near // factor))
    chance = dice.random()
    if chance > 0.75:  # a vendor may have another algorithm for a lone line
        return (n,), (0,)
    return _strided(dice, elements, n) if chance < 0.3 else _batched(dice, elements, (n,))


def _columns(dice: Dice, elements: int) -> Geometry:
    return _strided(dice, elements, dice.length(dice.between(4, elements // 2)))


def _scattered(dice: Dice, elements: int) -> Geometry:
    """Several axes, in any places and in any order."""
    rank = dice.randint(3, 5)
    shares = [dice.uniform(0.2, 1) for _ in range(rank - 1)]
    shares = [share / (sum(shares) + dice.uniform(0.2, 1)) for share in shares]
    shape = [dice.length(elements**share) for share in shares]
    shape.insert(dice.randrange(rank), max(2, dice.batch(elements, math.prod(shape))))
    return tuple(shape), tuple(dice.sample(range(rank), dice.randint(2, rank)))


def _planes(dice: Dice, elements: int) -> Geometry:
    return _batched(dice, elements, dice.sides(dice.between(8, min(512, (elements / 4) ** (1 / 2))), 2))


def _cubes(dice: Dice, elements: int) -> Geometry:
    return _batched(dice, elements, dice.sides(dice.between(8, min(64, (elements / 4) ** (1 / 3))), 3))


def _large(dice: Dice, elements: int) -> Geometry:
    rank = dice.choice([2, 3])
    return dice.sides(elements ** (1 / rank), rank), tuple(range(rank))


GEOMETRIES: dict[str, Callable[[Dice, int], Geometry]] = {
    "small": _small,
    "rows": _rows,
    "long lines": _long_lines,
    "awkward": _awkward,
    "columns": _columns,
    "scattered axes": _scattered,
    "planes": _planes,
    "cubes": _cubes,
    "large 2-D and 3-D": _large,
}


def storage(dice: Dice, rank: int) -> Storage:
    """Mostly C order. Otherwise any mix of transposed, sliced, stepped, reversed and misaligned."""
    drawn = Storage.dense(rank)
    if dice.random() < 0.6:
        return drawn
    if dice.random() < 0.5:
        drawn = drawn._replace(order=tuple(dice.sample(range(rank), rank)))
    if dice.random() < 0.3:
        axis, step = dice.randrange(rank), dice.choice([2, -1])
        drawn = drawn._replace(steps=tuple(step if each == axis else 1 for each in range(rank)))
    if dice.random() < 0.3:
        axis, margin = dice.randrange(rank), dice.randint(1, 3)
        drawn = drawn._replace(margins=tuple(margin if each == axis else 0 for each in range(rank)))
    return drawn._replace(offset=dice.choice([0, 0, 1]))


def geometry(dice: Dice, name: str, sizes: tuple[int, int]) -> Geometry:
    """Of that name, or else any. Its size is about within ``sizes``, and more often near the top."""
    elements = max(dice.between(*sizes), dice.between(*sizes))
    draw = GEOMETRIES.get(name) or dice.choice([*GEOMETRIES.values(), _rows, _columns])
    shape, dims = draw(dice, elements)
    # Rounding several sides up can overshoot, and a lone awkward line can fall short.
    while draw is not _small and not sizes[0] / 4 <= math.prod(shape) <= 1.5 * sizes[1]:
        shape, dims = draw(dice, elements)
    return shape, dims
