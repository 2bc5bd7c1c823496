"""The ways to lay a fused pass out on the chip."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from fftgc.factors import prime_factors
from fftgc.layout import Shape
from fftgc_cufft.fused import rader
from fftgc_cufft.fused.task import SECTOR, Task

WARP = 32
_QUARTER = 16384  # registers. A multiprocessor has four times as many, and a warp lives in one quarter.
RESERVED = 1024  # bytes of shared memory that the system takes for each block
_COUNTER = 128  # and that a block of a cluster takes for counting what it receives
_TILE_BYTES = (24 << 10, 48 << 10)  # about the most that is worth filling with more lines
_LARGEST_RADICES = {8: (32, 16), 16: (16, 10)}  # to try, by the size of a point


class Chip(NamedTuple):
    """What a card's attributes say. The defaults are those of an H100."""

    processors: int = 132
    shared: int = 227 << 10  # the most shared memory that a block can have
    threads: int = 2048  # that a multiprocessor can hold
    cluster: int = 8  # the most blocks that can share their memory
    cache: int = 50 << 20  # the size of L2
    double_slowdown: int = 2  # of arithmetic, against single precision
    is_cached: bool = False  # the data is in L2

    def in_pipeline(self) -> "Chip":
        """As the passes of a pipeline see it."""
        return self._replace(cluster=1, is_cached=True)


class Geometry(NamedTuple):
    radices: tuple[Shape, ...]  # of each leg, in the order of its stages
    order: Shape  # the leg of each stage
    near: int = 1  # lines of a tile along the fastest axis of lines,
    far: int = 1  # and along the next
    cluster: int = 1  # blocks that share a tile. Each has some values of the digit of one stage:
    shares_last: bool = False  # the last, or else the first
    copies_in: bool = False  # a stage of its own loads the tile, in the order of the array's memory
    copies_out: bool = False
    threads: int = 0
    blocks: int = 1  # that should fit a multiprocessor together, which limits registers and shared memory
    folds: bool = False  # see real.cuh

    def reversed(self) -> "Geometry":
        """For the legs that undo this one's."""
        return self._replace(
            radices=tuple([each[::-1] for each in self.radices[::-1]]),
            order=tuple([len(self.radices) - 1 - leg for leg in self.order[::-1]]),
            shares_last=self.cluster > 1 and not self.shares_last,
            copies_in=self.copies_out,
            copies_out=self.copies_in,
        )


@functools.lru_cache(4096)
def radices(n: int, largest: int) -> Shape:
    """The fewest factors up to ``largest``, as even as they can be, the largest first. Larger primes stay."""
    if n == 1:
        return ()
    if (prime := prime_factors(n)[-1]) > largest:
        return prime, *radices(n // prime, largest)
    options = [(r, *radices(n // r, r)) for r in range(prime, min(n, largest) + 1) if n % r == 0]
    return min(options, key=lambda option: (len(option), option[0], -option[-1]))


@functools.lru_cache(1024)
def _factorings(n: int, largest: int, is_paired: bool, is_alone: bool) -> list[Shape]:
    """A thread of a paired stage holds two butterflies, so that stage, the last, has a small radix."""
    if is_paired:
        lasts = [r for r in range(1, largest // 2 + 1) if n % r == 0]
        options = [(*radices(n // r, largest), r) for r in lasts]
        return [min(options, key=lambda each: (len(each), max(*each, 2 * each[-1]), -each[-1]))]
    fewest = radices(n, largest)
    options = [fewest, fewest[::-1]]
    if len(fewest) == 1 and n >= 8 and len(prime_factors(n)) > 1:  # so that threads can read a row together
        two = radices(n, max(r for r in range(2, n) if n % r == 0))
        options += [two, two[::-1]] if is_alone else [two]
    return list(dict.fromkeys(options))


def _orders(task: Task, factors: tuple[Shape, ...]) -> list[Shape]:
    """Neither the first stage nor the last should hold a whole row in one thread."""
    strides = task.src.legs if task.turns else task.dst.legs
    slow_last = sorted(range(len(factors)), key=lambda leg: (task.legs[leg].op == "c2c", strides[leg]))
    order = tuple([leg for leg in slow_last for _ in factors[leg]])
    if len(factors) == 1 or task.legs[0].op != "c2c":
        return [order]
    return [order, order[::-1], (order[-1], *order[:-1])]


def _every_order(task: Task, factors: tuple[Shape, ...]) -> list[Shape]:
    orders = [
        each
        for each in itertools.permutations(range(len(factors)))
        if task.legs[0].op == "c2c" or not each[0]
    ]
    return [tuple([leg for leg in each for _ in factors[leg]]) for each in orders]


def _lines(task: Task, chip: Chip) -> list[tuple[int, int]]:
    """Enough for columns to fill a few sectors, and for a block to have work."""
    columns = [walk.near for walk in (task.src, task.dst) if walk.is_columns]
    widths = [max(1, nbytes // min(columns)) for nbytes in (32, 64, 128, 256)] if columns else [1]
    widths += [32 // task.itemsize] * bool(columns)
    if task.turns and not columns and task.spectrum.near < min(task.spectrum.legs):
        widths += [2, 4, 8, 16]  # rows of a divided leg, whose response lies in columns
    found = []
    for width, nbytes in itertools.product(
        widths + [task.inner] * (bool(columns) and task.inner <= 64), _TILE_BYTES
    ):
        width = min(width, task.inner)
        fill = max(1, nbytes // (width * task.points * task.itemsize))
        count = min(width << (fill.bit_length() - 1), max(width, task.lines), 1024)
        while count >= 2 * width and task.lines < 2 * chip.processors * count:  # work for every processor
            count //= 2
        found.append((count, 1) if count <= task.inner else (task.inner, count // task.inner))
    return list(dict.fromkeys(found))


def tile_points(task: Task, shape: Geometry) -> int:
    """Of one block."""
    return task.points * shape.near * shape.far // shape.cluster


def most_held(task: Task, shape: Geometry) -> int:
    """The most points that a thread has in one butterfly, or in one pair of them."""
    most = max([rader.held(radix, task.itemsize)[0] for factors in shape.radices for radix in factors])
    for leg, factors in zip(task.legs, shape.radices, strict=True):
        if leg.has_half_spectrum:
            most = max(most, 2 * factors[-1 if leg.op == "r2c" else 0])
    return most


def has_bins(task: Task, shape: Geometry) -> bool:
    """Whether a half spectrum lies in shared memory, with its one more point."""
    for leg in task.legs:
        if leg.has_half_spectrum:
            copies = shape.copies_in if leg.op == "c2r" else shape.copies_out and not task.turns
            return len(task.legs) > 1 or copies
    return False


def least_shared(task: Task, shape: Geometry) -> int:
    """Bytes for one block, with the gaps that keep its threads off each other's banks."""
    is_one_stage = len(shape.order) == 1 and not rader.is_needed(shape.radices[0][0], task.itemsize)
    if is_one_stage and not (shape.copies_in or shape.copies_out):
        return 0
    nbytes = tile_points(task, shape) * task.itemsize
    if has_bins(task, shape):
        radix = shape.radices[0][-1] if task.legs[0].op == "r2c" else shape.radices[-1][0]
        nbytes += -(-nbytes // radix)
    return nbytes + nbytes // 16


def shared_room(chip: Chip, blocks: int) -> int:
    return (chip.shared + RESERVED) // blocks - RESERVED - _COUNTER


def registers_of(shape: Geometry) -> int:
    """That each thread can have."""
    warps = -(-shape.threads * shape.blocks // (4 * WARP))
    return min(255, _QUARTER // (warps * WARP) // 8 * 8)


def _with_threads(task: Task, shape: Geometry, chip: Chip) -> Iterator[Geometry]:
    nbytes, held = least_shared(task, shape), most_held(task, shape)
    if nbytes > shared_room(chip, 1):
        return
    held *= max(1, 128 // task.itemsize // held)  # small butterflies are loaded several at a time
    words = held * task.itemsize // 4
    registers = min(255, -(-(words + 24 + words // 4 * (1 + task.turns)) // 8) * 8)
    fit = min((chip.shared + RESERVED) // (nbytes + RESERVED + _COUNTER), 16)
    found, most_threads = 0, min(chip.threads, _QUARTER // (WARP * registers) * 4 * WARP)
    # A real line has one pair of butterflies more than a round number, which is worth a warp of its own.
    has_odd_pair = any(leg.has_half_spectrum for leg in task.legs) and not task.is_mirrored
    last = shape.radices[0][-1]
    can_fold = has_odd_pair and last > 1 and task.legs[0].length // last % 2 == 0
    for rounds in range(1, 9):
        threads = -(-tile_points(task, shape) // (held * rounds * WARP)) * WARP
        blocks = min(fit, most_threads // threads)
        if threads <= 1024 and blocks >= min(fit, 2):
            yield shape._replace(threads=threads, blocks=blocks)
            if can_fold:
                yield shape._replace(threads=threads, blocks=blocks, folds=True)
            wider = shape._replace(
                threads=threads + WARP, blocks=min(blocks, chip.threads // (threads + WARP))
            )
            if has_odd_pair and threads < 1024 and wider.blocks and registers_of(wider) >= registers - 8:
                yield wider
            found += 1
            if blocks == fit or found == 2 or threads <= 128:
                return


def _clusters(task: Task, shape: Geometry, chip: Chip) -> Iterator[Geometry]:
    """A half spectrum's mirror images must lie in one block, unless its own stage is the shared one."""
    nbytes = least_shared(task, shape)
    for last in (False, True) if nbytes > shared_room(chip, 3) and len(shape.order) > 1 else ():
        leg = shape.order[-1 if last else 0]
        if task.legs[leg].has_half_spectrum and not (last and len(task.legs) == 1):
            continue
        radix = shape.radices[leg][-1 if last else 0]
        sizes = [n for n in range(2, chip.cluster + 1) if radix % n == 0]
        fitting = [
            next((n for n in sizes if nbytes // n <= shared_room(chip, fit)), 0) for fit in (1, 2, 3, 5)
        ]
        for size in filter(None, dict.fromkeys(fitting)):
            yield shape._replace(cluster=size, shares_last=last)


def _copies(task: Task, shape: Geometry) -> Iterator[Geometry]:
    """Where a side is made of rows that its stage would take in short pieces."""
    choices = []
    for walk, stage in (task.src, 0), (task.dst, 0 if task.turns else -1):
        leg = shape.order[stage]
        is_row = walk.legs[leg] == min(walk.legs) and not walk.is_columns
        is_narrow = is_row or (walk.legs[leg] == min(walk.legs) and task.inner <= 4)
        piece = task.legs[leg].length // shape.radices[leg][stage] * walk.legs[leg]
        splits_sectors = piece % SECTOR > 0 or (walk is task.dst and not walk.aligned)
        is_short = is_narrow and (piece < 128 or (piece < 512 and splits_sectors))
        choices.append((False, True) if (is_short or walk.scatters) and not task.is_mirrored else (False,))
    for copies_in, copies_out in itertools.product(*choices):
        # Between two copies, one stage of 16 is a tenth slower than two of 4. The estimate misses that.
        if not (copies_in and copies_out and shape.radices == ((16,),) and task.legs[0].op == "c2c"):
            yield shape._replace(copies_in=copies_in, copies_out=copies_out)


def _able_to_turn(task: Task, shape: Geometry) -> Geometry:
    """A filter cannot turn round within Rader's method, so it may need a last digit of radix 1."""
    last = shape.order[-1]
    if not (task.turns and rader.is_needed(shape.radices[last][-1], task.itemsize)):
        return shape
    factors = [(*each, 1) if leg == last else each for leg, each in enumerate(shape.radices)]
    return shape._replace(radices=tuple(factors), order=(*shape.order, last))


def candidates(task: Task, chip: Chip, any_way: bool = False) -> Iterator[Geometry]:
    """With ``any_way``, there are some whenever the legs fit the chip, however badly the strides suit."""
    if task.legs[-1].op == "c2r":
        legs = tuple([leg.undone() for leg in reversed(task.legs)])
        src, dst = (walk._replace(legs=walk.legs[::-1]) for walk in (task.dst, task.src))
        forward = task._replace(legs=legs, src=src, dst=dst)
        yield from (shape.reversed() for shape in candidates(forward, chip, any_way))
        return
    is_alone = len(task.legs) == 1
    options: dict[tuple[Shape, ...], None] = {}
    for largest in _LARGEST_RADICES[task.itemsize]:
        each = [_factorings(leg.length, largest, leg.has_half_spectrum, is_alone) for leg in task.legs]
        options.update(dict.fromkeys(itertools.product(*each)))
    lines = [(1, 1)] if any_way else _lines(task, chip)
    for factors in options:
        orders = _every_order(task, factors) if any_way else _orders(task, factors)
        for order, (near, far) in itertools.product(dict.fromkeys(orders), lines):
            shape = _able_to_turn(task, Geometry(factors, order, near, far))
            for each_shape in itertools.chain(_copies(task, shape), _clusters(task, shape, chip)):
                yield from _with_threads(task, each_shape, chip)
