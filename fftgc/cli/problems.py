"""Seeded random problems, of the kinds that users bring.

``workload(seed)`` is one problem, and ``workloads(seed)`` goes on from it through every kind in turn. A seed
gives the same problems on every machine.
"""

import math
import random
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from fftgc.api.frequencies import next_fast_len

Shape = tuple[int, ...]
Geometry = tuple[Shape, Shape]  # a shape, and the dims to transform

# The fewest and the most elements, except in small arrays. A GPU's tuned routes start at 2^20, and cuFFT
# changes its own algorithms at a few million.
SIZES = (1 << 12, 1 << 23)


class Storage(NamedTuple):
    """How an array lies in a block of memory. It fits any shape of the same rank."""

    order: Shape  # the axes, from the slowest in memory to the fastest
    steps: Shape  # of each axis, as in a slice
    margins: Shape  # unused places at the end of each axis
    offset: int  # unused elements before the first

    @classmethod
    def dense(cls, rank: int) -> "Storage":
        return cls(tuple(range(rank)), (1,) * rank, (0,) * rank, 0)

    def __str__(self) -> str:
        usual = self.dense(len(self.order))
        odd = [
            f"{name} {mine}"
            for name, mine, plain in zip(self._fields, self, usual, strict=True)
            if mine != plain
        ]
        return ", ".join(odd) or "C order"


class Workload(NamedTuple):
    """A transform or a filter, and the way that it is called."""

    seed: int
    kind: str
    shape: Shape  # of the signal
    dims: Shape
    dtype: str  # of the signal; a real one means a real transform, which halves the last of ``dims``
    response: Shape | None  # the shape of a filter's response
    backward: bool  # the plan is made for the inverse transform
    inplace: bool
    storage: Storage  # of the input
    out: Storage | None  # None if the call allocates its result, or works in place
    call: Literal["plan", "one-shot", "measured plan"]
    threads: int | None

    @property
    def real(self) -> bool:
        return self.dtype.startswith("float")

    @property
    def double(self) -> bool:
        return self.dtype in ("float64", "complex128")

    @property
    def spectrum(self) -> Shape:
        halved = self.dims[-1] if self.real else None
        return tuple(n // 2 + 1 if axis == halved else n for axis, n in enumerate(self.shape))

    @property
    def function(self) -> str:
        """The name of the transform in ``fftgc``, without ``plan_``."""
        if self.response is not None:
            return "filter"
        return "i" * self.backward + "r" * self.real + "fft" + "_" * self.inplace

    def __str__(self) -> str:
        words = [
            f"{self.function} of {self.dtype} {self.shape} along {self.dims}",
            self.call,
            str(self.storage),
        ]
        if self.response is not None:
            words += [f"response {self.response}"] + ["in place"] * self.inplace
        if self.out:
            words.append(f"out in {self.out}")
        if self.threads:
            words.append(f"threads {self.threads}")
        return "; ".join(words)


class _Dice(random.Random):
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


def _batched(dice: _Dice, elements: int, lengths: Shape) -> Geometry:
    """Contiguous transforms, behind no, one or two batch axes."""
    count = dice.batch(elements, math.prod(lengths))
    batch: Shape = (count,) if count > 1 else ()
    if count > 8 and dice.random() < 0.2:
        batch = (first := dice.randint(2, 8), count // first)
    return (*batch, *lengths), tuple(range(len(batch), len(batch) + len(lengths)))


def _strided(dice: _Dice, elements: int, n: int) -> Geometry:
    """The columns of one matrix, or a middle axis. There may be very few columns."""
    lines = max(2, dice.batch(elements, n))
    if lines < 4 or dice.random() < 0.4:
        return (n, lines), (0,)
    inner = dice.between(2, lines // 2)
    return (lines // inner, n, inner), (1,)


def _small(dice: _Dice, elements: int) -> Geometry:
    rank = dice.choice([1, 1, 2, 2, 3, 4])
    sides = [dice.between(1, 4096 ** (1 / rank)) for _ in range(rank)]
    shape = tuple(dice.length(n) if dice.random() < 0.5 else n for n in sides)
    return shape, tuple(dice.sample(range(rank), dice.randint(1, rank)))


def _rows(dice: _Dice, elements: int) -> Geometry:
    return _batched(dice, elements, (dice.length(dice.between(4, min(32768, elements // 4))),))


def _long_lines(dice: _Dice, elements: int) -> Geometry:
    return _batched(dice, elements, (dice.length(elements / dice.choice([1, 1, dice.between(2, 64)])),))


def _awkward(dice: _Dice, elements: int) -> Geometry:
    """A prime, a small multiple of one, or a product of two."""
    near = dice.between(17, min(elements, 1 << 20))
    factor = dice.choice([1, 1, dice.randint(2, 12), _next_prime(math.isqrt(near))])
    n = factor * _next_prime(max(17, near // factor))
    chance = dice.random()
    if chance > 0.75:  # a vendor may have another algorithm for a lone line
        return (n,), (0,)
    return _strided(dice, elements, n) if chance < 0.3 else _batched(dice, elements, (n,))


def _columns(dice: _Dice, elements: int) -> Geometry:
    return _strided(dice, elements, dice.length(dice.between(4, elements // 2)))


def _scattered(dice: _Dice, elements: int) -> Geometry:
    """Several axes, in any places and in any order."""
    rank = dice.randint(3, 5)
    shares = [dice.uniform(0.2, 1) for _ in range(rank - 1)]
    shares = [share / (sum(shares) + dice.uniform(0.2, 1)) for share in shares]
    shape = [dice.length(elements**share) for share in shares]
    shape.insert(dice.randrange(rank), max(2, dice.batch(elements, math.prod(shape))))
    return tuple(shape), tuple(dice.sample(range(rank), dice.randint(2, rank)))


def _planes(dice: _Dice, elements: int) -> Geometry:
    return _batched(dice, elements, dice.sides(dice.between(8, min(512, (elements / 4) ** (1 / 2))), 2))


def _cubes(dice: _Dice, elements: int) -> Geometry:
    return _batched(dice, elements, dice.sides(dice.between(8, min(64, (elements / 4) ** (1 / 3))), 3))


def _large(dice: _Dice, elements: int) -> Geometry:
    rank = dice.choice([2, 3])
    return dice.sides(elements ** (1 / rank), rank), tuple(range(rank))


_GEOMETRIES: dict[str, Callable[[_Dice, int], Geometry]] = {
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
# The last three take any of the geometries. The others are complex transforms.
KINDS = (*_GEOMETRIES, "real", "filter", "real filter")


def _storage(dice: _Dice, rank: int) -> Storage:
    """Mostly C order. Otherwise any mix of transposed, sliced, stepped, reversed and misaligned."""
    storage = Storage.dense(rank)
    if dice.random() < 0.6:
        return storage
    if dice.random() < 0.5:
        storage = storage._replace(order=tuple(dice.sample(range(rank), rank)))
    if dice.random() < 0.3:
        axis, step = dice.randrange(rank), dice.choice([2, -1])
        storage = storage._replace(steps=tuple(step if each == axis else 1 for each in range(rank)))
    if dice.random() < 0.3:
        axis, margin = dice.randrange(rank), dice.randint(1, 3)
        storage = storage._replace(margins=tuple(margin if each == axis else 0 for each in range(rank)))
    return storage._replace(offset=dice.choice([0, 0, 1]))


def workload(seed: int, sizes: tuple[int, int] = SIZES) -> Workload:
    """The problem of this seed. Its size is about within ``sizes``, and more often near the top."""
    dice, kind = _Dice(seed), KINDS[seed % len(KINDS)]
    elements = max(dice.between(*sizes), dice.between(*sizes))
    geometry = _GEOMETRIES.get(kind) or dice.choice([*_GEOMETRIES.values(), _rows, _columns])
    shape, dims = geometry(dice, elements)
    # Rounding several sides up can overshoot, and a lone awkward line can fall short.
    while geometry is not _small and not sizes[0] / 4 <= math.prod(shape) <= 1.5 * sizes[1]:
        shape, dims = geometry(dice, elements)
    real, filters = "real" in kind, "filter" in kind
    if real and dice.random() < 0.2:
        dims = tuple(dice.sample(dims, len(dims)))
    inplace = (filters or not real) and dice.random() < 0.35
    (call,) = dice.choices(["plan", "one-shot", "measured plan"], [82, 0 if filters else 15, 3])
    drawn = Workload(
        seed=seed,
        kind=kind,
        shape=shape,
        dims=dims,
        dtype=(("float32", "float64") if real else ("complex64", "complex128"))[dice.random() < 0.4],
        response=None,
        backward=not filters and dice.random() < 0.3,
        inplace=inplace,
        storage=_storage(dice, len(shape)),
        out=None if inplace or dice.random() < 0.5 else _storage(dice, len(shape)),
        call=call,  # type: ignore[arg-type]
        threads=dice.choice([None, None, 1, 2]),
    )
    if not filters:
        return drawn
    varies = [dice.random() < (0.9 if axis in dims else 0.3) for axis in range(len(shape))]
    return drawn._replace(response=tuple(n if v else 1 for n, v in zip(drawn.spectrum, varies, strict=True)))


def workloads(seed: int, sizes: tuple[int, int] = SIZES) -> Iterator[Workload]:
    """Endless problems, starting with that of ``seed``. Each one's own seed starts the rest."""
    while True:
        yield workload(seed, sizes)
        # Scrambled, so that nearby seeds share no problems, but with the remainder of the next kind.
        seed = random.Random(f"after {seed}").getrandbits(40) * len(KINDS) + (seed + 1) % len(KINDS)
