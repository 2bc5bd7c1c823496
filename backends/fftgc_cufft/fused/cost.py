"""Estimates the time of each geometry, and chooses the fastest.

Four things can bound a pass: device memory, a multiprocessor's path to its cache and shared memory, its
instructions, and the time that one block takes from start to end, of which only so many run at once. Each is
a weighted sum of what ``demands`` counts. They overlap only in part, so the total is a norm of the four.
"""

import functools
import math
from typing import Any, NamedTuple

from fftgc.factors import prime_factors
from fftgc_cufft.fused import rader
from fftgc_cufft.fused.geometry import (
    RESERVED,
    WARP,
    Chip,
    Geometry,
    candidates,
    least_shared,
    most_held,
    registers_of,
    tile_points,
)
from fftgc_cufft.fused.stages import Layout, Stage
from fftgc_cufft.fused.task import SECTOR, Task, Walk

LINE = 128  # bytes that a cache looks up at once
_WHOLE_WARP = 1.1  # the ``write_sectors`` of a warp that writes one piece at any address
_LEAST_CACHE, _CACHE_STEP = 28 << 10, 32 << 10


class Demands(NamedTuple):
    """What a geometry asks for, with its counts for each point of a tile."""

    points: float  # of a block
    words: float  # the size of a point, in units of 8 bytes
    slowdown: float  # of its arithmetic
    threads: float
    blocks: float
    cluster: float
    read_pieces: float  # how many separate pieces of the source a tile takes, for each 128 bytes
    write_pieces: float
    write_sectors: float  # that its warps ask for, as a multiple of the fewest possible
    spectrum_sectors: float
    read_lookups: float
    write_lookups: float
    spectrum_lookups: float
    ragged_writes: float  # pieces that begin or end within a sector
    split_sectors: float  # of a row, which are written in parts by several accesses
    exchanges: float  # through shared memory
    scattered: float  # stages of Rader's method whose accesses there are in no order
    sent: float  # the share of the points that are sent to another block
    fetched: float  # the same, for those that the other block comes for
    held: float  # by one thread, at the most
    arithmetic: float
    items: float
    copies: float
    slowest: float  # the arithmetic, if every thread had as much as the busiest
    waits: float  # for device memory, of one thread
    registers: float  # that a thread can have
    cache: float  # KiB of L1 that shared memory leaves, which bounds the loads in flight
    turns: float


class Weights(NamedTuple):
    """Fitted by ``python -m benchmarks.kernels`` on an H100."""

    # Device memory, in times a copy
    read: float = 0.67
    write: float = 1.04
    read_piece: float = 0.0873
    write_piece: float = 0.0223
    write_sector: float = 0.196
    spectrum_sector: float = 0.0603
    ragged_write: float = 0.306
    split_sector: float = 0.4
    in_flight: float = 41.2
    # The others are in cycles of a multiprocessor. The cache and shared memory:
    read_lookup: float = 0.63
    write_lookup: float = 3.46
    spectrum_lookup: float = 2.0
    exchange: float = 0.0232
    scatter: float = 0.25
    sent: float = 0.453
    fetched: float = 0.539
    # Instructions
    operation: float = 0.00583
    item: float = 0.292
    copy: float = 0.15
    map: float = 0.0188
    # One block from start to end
    start: float = 2120.0
    wait: float = 1280.0
    serial: float = 0.495
    serial_warp: float = 157.0
    serial_transfer: float = 0.52
    sending_padding: float = 2740.0  # where the first stage, which sends, has little to load
    cluster_map: float = 1.21
    fetching: float = 476.0
    cluster_wait: float = 884.0
    holding: float = 0.185
    # Too few registers: the loss if they are just enough, and what a thread needs besides its points
    cramped: float = 0.719
    working: float = 7.46
    turning: float = 0.238
    # The whole
    norm: float = 3.42
    unplaced: float = 0.312  # of the multiprocessors, since a cluster must fit one group of them
    tail: float = 1.38
    launch: float = 1520.0
    # Pipelines. First, how much of what a pass reads has left L2 since the pass before wrote it:
    cache_holds: float = 0.75
    cache_spills: float = 5.6
    lingering: float = 1.9  # steps for which a slab takes up room, besides the lag
    ragged_fill: float = 9.1
    # Device memory, in times the least traffic
    fresh: float = 0.76
    narrow: float = 0.03
    ragged: float = 0.044
    missing: float = 0.64
    # The passes' own work
    joined: float = 0.97
    prime: float = 0.17  # the loss if one of them uses Rader's method
    ends: float = 18900.0  # cycles to fill and to drain


FITTED = Weights()
_FEW = 24  # geometries of each pass, among which a pipeline finds those that go together
BYTES_A_CYCLE = 12.0  # that device memory moves for each multiprocessor
_CACHED = 0.66  # the time of a pass through L2, against one through device memory


@functools.cache
def _operations(radix: int, is_twiddled: bool) -> float:
    """For each point of a butterfly; see butterfly.cuh."""
    count, rest = 0.0, radix
    for prime in [p for p in prime_factors(radix)[::-1] if p > 2]:
        count += prime + 2 + 3 * (rest > prime)
        rest //= prime
    count += math.log2(rest) * (3 if is_twiddled else 2.3)
    roots = 24 * (1 + (radix > 4) + (radix > 16)) / radix
    return count + is_twiddled * (roots + (1.5 if rest == radix else 4 + 3 / rest))


def _parts(radix: int, is_twiddled: bool, itemsize: int) -> list[tuple[int, float]]:
    """For each stage of a digit, the points that a thread holds and the operations for each."""
    if not rader.is_needed(radix, itemsize):
        return [(radix, _operations(radix, is_twiddled))]
    a, b, _ = rader.held(radix, itemsize)
    row = _operations(b, True) + 5 + _operations(b, False)
    return [(a, _operations(a, False) + 2 + 30 * is_twiddled), (b, row + 2), (a, _operations(a, True) + 2)]


def _touched(stage: Stage, walk: Walk, granule: int) -> float:
    """How many granules one access of a warp reaches, for each of its threads."""
    threads, pieces, extent = 1.0, 1.0, float(walk.element)
    for lane in stage.lanes:
        count = min(lane.size, WARP / threads)
        # A stage that both loads and stores has the lanes of its source.
        stride = {"near": walk.near, "far": walk.far}.get(lane.name, lane.stride)
        if stride <= max(extent, granule):
            extent += stride * (count - 1)
        else:
            pieces *= count
        if (threads := threads * count) >= WARP:
            break
    is_aligned = walk.aligned and not (extent % granule and granule % extent)
    each = math.ceil(extent / granule) if is_aligned else (extent + granule - walk.element) / granule
    return pieces * each / threads * (2 if walk.scatters and stage.leg is not None else 1)


def _piece(task: Task, shape: Geometry, walk: Walk) -> int:
    """The bytes that lie together in one tile."""
    extent = walk.element
    lanes = [(walk.near, shape.near), (walk.far, shape.far)]
    for stride, size in sorted([*lanes, *zip(walk.legs, [leg.length for leg in task.legs], strict=True)]):
        if stride <= extent + 16:
            extent += stride * (size - 1)
    return extent


def _cache_left(task: Task, shape: Geometry, chip: Chip) -> int:
    """Shared memory is taken from L1 in steps."""
    taken = shape.blocks * (least_shared(task, shape) + RESERVED)
    return _LEAST_CACHE + max(0, chip.shared + RESERVED - taken) // _CACHE_STEP * _CACHE_STEP


def demands(task: Task, shape: Geometry, chip: Chip) -> Demands:
    layout, points, words = Layout(task, shape), tile_points(task, shape), task.itemsize / 8
    first, last = layout.first(), layout.last()

    def rounds(items: float, at_once: int = 1) -> int:
        return math.ceil(items / (shape.threads * at_once))

    arithmetic = slowest = items = stages = scattered = 0.0
    for leg, digit in layout.sequence:
        radix, is_paired = layout.sizes[digit], digit == layout.paired
        is_twiddled = digit != layout.names[leg][0] or task.legs[leg].done > 1
        for held, operations in _parts(radix, is_twiddled, task.itemsize):
            each = (operations + is_paired * (7 + 12 / held + 2 * shape.folds)) * (1 + task.turns) + 4
            count = points / held
            if held < radix:  # with few butterflies side by side, a warp's slots are scattered over the banks
                count *= 1 - 1 / radix
                scattered += max(0.0, 1 - points / radix * task.itemsize / LINE)
            if is_paired:
                count *= layout.pair_count() * held / task.legs[leg].length / (1 + task.is_mirrored)
                held *= 2
            elif layout.halved not in (None, leg):
                count *= layout.bin_count() / task.legs[layout.halved or 0].length
            issued = math.ceil(count / WARP) * WARP
            arithmetic += each * held * issued / points
            slowest += each * held * rounds(count) * shape.threads / points
            items += (1 + task.turns) * issued / points
            stages += 1

    sides = [(first, task.src), (last, task.dst)]
    if task.turns:
        sides.append((layout.stage(len(shape.order) - 1), task.spectrum))
    sectors = [_touched(stage, walk, SECTOR) * SECTOR / walk.element for stage, walk in sides[1:]] + [0.0]
    lookups = [_touched(stage, walk, LINE) * task.itemsize / walk.element for stage, walk in sides] + [0.0]
    pieces = [_piece(task, shape, walk) for walk in (task.src, task.dst)]
    copies, remote = shape.copies_in + shape.copies_out, 1 - 1 / shape.cluster
    is_whole_row = not task.dst.is_columns and task.written >= task.itemsize
    may_split = is_whole_row and not (task.dst.aligned or task.dst.scatters or shape.copies_out)
    return Demands(
        points,
        words,
        chip.double_slowdown if words > 1 else 1,
        shape.threads,
        shape.blocks,
        shape.cluster,
        LINE / pieces[0],
        LINE / pieces[1],
        *(sectors[0], sectors[1]),
        *(lookups[0], lookups[1], lookups[2]),
        0.0 if task.dst.aligned and not pieces[1] % SECTOR else LINE / pieces[1],
        max(0.0, sectors[0] - _WHOLE_WARP) * may_split,
        (stages - 1) * (1 + task.turns) + copies,
        scattered * (1 + task.turns),
        remote * (task.turns or not shape.shares_last),
        remote * (task.turns or shape.shares_last),
        most_held(task, shape) * words,
        arithmetic,
        items,
        copies,
        slowest,
        rounds(first.items / (shape.cluster if first.is_remote else 1), first.at_once(task.itemsize)),
        registers_of(shape),
        _cache_left(task, shape, chip) / 1024,
        task.turns,
    )


def _times(d: Any, read: Any, written: Any, maps: Any, share: Any, w: Weights) -> tuple[Any, Any]:
    """For each block of many, and for one from start to end."""
    size = 8 * d.words
    memory = (
        read * (w.read + w.read_piece * d.read_pieces)
        + written * (w.write + w.write_piece * d.write_pieces + w.ragged_write * d.ragged_writes)
        + written * (w.write_sector * (d.write_sectors - 1) + w.split_sector * d.split_sectors)
        + size * w.spectrum_sector * d.spectrum_sectors
        + (read * d.read_lookups / d.words + 8 * d.spectrum_lookups) * w.in_flight / d.cache
    ) / BYTES_A_CYCLE
    cache = (
        (w.read_lookup * d.read_lookups * read + w.write_lookup * d.write_lookups * written) / size
        + w.spectrum_lookup * d.spectrum_lookups
        + (w.exchange * d.exchanges + w.scatter * d.scattered + w.sent * d.sent + w.fetched * d.fetched)
        * d.words
    )
    others = w.item * d.items + w.copy * d.copies + w.map * maps
    instructions = (w.operation * d.arithmetic * d.slowdown + others) * (1 + w.holding * (d.held / 32) ** 2)
    serial = (w.serial + w.serial_warp / d.threads) * (w.operation * d.slowest * d.slowdown + others)
    block = (
        w.start
        + w.wait * d.waits
        + w.cluster_wait * (d.cluster > 1) * (d.waits - 1)
        + w.cluster_map * (d.cluster > 1) * maps * d.threads
        + w.fetching * d.fetched
        + w.sending_padding * d.sent * (written > 1.4 * read)
        + (serial + w.serial_transfer * cache) * d.points
    )
    crowding = 1 + w.unplaced * (d.cluster > 2) * d.cluster / 8 / d.blocks
    bounds = (
        share * memory,
        cache * crowding,
        instructions * crowding,
        block * crowding / (d.blocks * d.points),
    )
    each = sum(bound**w.norm for bound in bounds) ** (1 / w.norm)
    pressure = (2 * d.held * (1 + w.turning * d.turns) + w.working) / d.registers
    return d.points * each * (1 + w.cramped * pressure**8), block


def cycles(
    d: Any, blocks: Any, read: Any, written: Any, maps: Any = 0, share: Any = 1, w: Weights = FITTED
) -> Any:
    """Of a multiprocessor that runs so many blocks, which read and write so many bytes for each point.

    ``share`` is the time that moving those takes, against device memory's. For fitting, all but the weights
    may be arrays.
    """
    each, block = _times(d, read, written, maps, share, w)
    return w.launch + w.tail * block + blocks * each


def memory_share(chip: Chip) -> float:
    return _CACHED if chip.is_cached else 1.0


class Work(NamedTuple):
    """Of one pass on one slab."""

    demands: Demands
    tiles: int
    read: float
    written: float
    maps: int

    def cycles(self, share: float, w: Weights = FITTED) -> float:
        return self.tiles * float(_times(self.demands, self.read, self.written, self.maps, share, w)[0])


class Flow(NamedTuple):
    """What a pipeline asks of the card."""

    work: tuple[Work, ...]
    slabs: float  # for each multiprocessor
    lag: int
    touched: float  # the part of L2 that one step touches
    fresh: int  # the bytes of a slab that go to or from device memory at the least
    narrow: float  # if the slabs are cut across the rows, a line of L2 over each piece
    ragged: float  # the same, if two slabs share such lines
    has_rader: bool

    def cycles(self, w: Weights = FITTED) -> float:
        filled = (self.lag + w.lingering) * self.touched * (1 + w.ragged_fill * self.ragged)
        missed = min(1.0, max(0.0, filled - w.cache_holds) / w.cache_spills)
        busy = w.joined * sum(each.cycles(_CACHED + (1 - _CACHED) * missed, w) for each in self.work)
        busy *= 1 + w.prime * self.has_rader
        memory = (w.fresh + w.narrow * self.narrow + w.ragged * self.ragged) * self.fresh / BYTES_A_CYCLE
        memory *= 1 + w.missing * missed * (len(self.work) - 1)
        return w.ends + self.slabs * float((busy**w.norm + memory**w.norm) ** (1 / w.norm))


def _task_cycles(task: Task, shape: Geometry, found: Demands, chip: Chip) -> float:
    blocks = math.ceil(task.lines / (shape.near * shape.far)) * shape.cluster / chip.processors
    return float(cycles(found, max(1.0, blocks), task.read, task.written, task.maps, memory_share(chip)))


def best(task: Task, chip: Chip) -> tuple[Demands, Geometry] | None:
    return next(iter(best_few(task, chip)), None)


def best_few(task: Task, chip: Chip) -> list[tuple[Demands, Geometry]]:
    """The same for both directions, which can then share a kernel. Only a pipeline needs more than one."""
    return _best_few(task._replace(legs=tuple([leg._replace(backward=False) for leg in task.legs])), chip)


@functools.lru_cache(2048)
def _best_few(task: Task, chip: Chip) -> list[tuple[Demands, Geometry]]:
    return ranked(task, chip)[: _FEW if chip.is_cached else 1]


def ranked(task: Task, chip: Chip) -> list[tuple[Demands, Geometry]]:
    """Every geometry, from the one that is expected to be the fastest."""
    shapes = list(candidates(task, chip)) or candidates(task, chip, any_way=True)
    found = [(demands(task, shape, chip), shape) for shape in shapes]
    return sorted(found, key=lambda each: _task_cycles(task, each[1], each[0], chip))
