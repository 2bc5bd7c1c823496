"""How a pipeline is cut into slabs and laid out on the chip, and its expected time.

Its blocks start in *steps*. In each, every pass has the tiles of one slab, and each pass is ``lag`` slabs
behind the one before. So the slab that a block needs has mostly just been finished, and is still in L2.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fftgc.contract import Factor, Map, Pass, Pipeline, Side, View
from fftgc.layout import Shape
from fftgc_cufft.fused import cost, rader
from fftgc_cufft.fused.geometry import Chip, Geometry, least_shared, shared_room, tile_points
from fftgc_cufft.fused.task import MANY_POINTS, Task, bytes_of, ends_of, line_axes, stored_bytes, task_for

_SLABS_IN_CACHE = 100  # of the size that is aimed at
_PIECES = 64, 128, 256  # bytes of a slab that lie together, if it is cut across the rows
_FEWEST_SLABS = 4
_TRIED = 5  # of the best geometries of each pass
_LAG = 1.2  # from one pass to the next on a slab, in times the blocks that the card holds
_MOST_FILLED = 1.2
_demands = functools.lru_cache(1024)(cost.demands)


class Arrangement(NamedTuple):
    shapes: tuple[Geometry, ...]  # of the passes. All have the same threads and blocks.
    lag: int


def slab_of(step: Pass, axes: Shape, width: int) -> Pass:
    """The pass on its first slab."""
    assert step.core and step.fusion and step.load
    lengths = dict.fromkeys(axes, 1) | {axes[-1]: width}

    def cut(shape: Shape) -> Shape:
        return tuple([lengths.get(axis, n) for axis, n in enumerate(shape)])

    def view(whole: View) -> View:
        return whole._replace(shape=cut(whole.shape))

    def maps(whole: tuple[Map, ...]) -> tuple[Map, ...]:
        return tuple([m._replace(view=view(m.view)) if isinstance(m, Factor) else m for m in whole])

    signal, _, middle, _ = step.fusion
    fusion = step.fusion._replace(
        signal=signal._replace(shape=cut(signal.shape)), middle=middle and maps(middle)
    )
    load, store = (Side(view(side.view), maps(side.maps)) for side in (step.load, step.store))
    return Pass(load, step.core._replace(fusion=fusion), store)


def _lines(step: Pass) -> list[tuple[int, int]]:
    assert step.fusion is not None
    return [each[:2] for each in line_axes(step.fusion, *ends_of(step))]


def cuts(passes: Sequence[Pass], free: Shape, chip: Chip) -> Iterator[Pipeline]:
    """The last slab can be narrower only if that leaves out the last lines of every pass."""
    between, target = passes[0].store.view, chip.cache // _SLABS_IN_CACHE
    nbytes = max(stored_bytes(step.store.view) for step in passes[:-1])
    for count, axis in enumerate(free, 1):
        n, stride = between.shape[axis], abs(between.strides[axis])
        nbytes //= n
        widths = {max(target // nbytes, -(-piece // stride)) for piece in _PIECES}
        lengths = [between.shape[each] for each in free[:count]]
        is_slowest = all(_lines(slab_of(step, free[:count], n))[-1][0] == axis for step in passes)
        if not is_slowest:
            divisors = [each for each in range(1, min(n, 2 * max(widths)) + 1) if n % each == 0]
            widths = {min(divisors, key=lambda each: abs(math.log(each / width))) for width in widths}
        for width in sorted(widths):
            pipeline = Pipeline(free[:count], tuple(lengths), width)
            if width < n and pipeline.slabs >= _FEWEST_SLABS and width * stride >= _PIECES[0]:
                yield pipeline
        if nbytes <= 2 * target:
            return


def slab_task(slab: Pass) -> Task:
    """Other slabs keep the card busy, so the tiles need not be small for that."""
    task = task_for(slab)
    return task._replace(lines=max(8, MANY_POINTS // task.points))


def _traffic(slabs: Sequence[Pass], axis: int) -> tuple[int, int]:
    """Of one step: the bytes that its passes touch, and those that must go to or from device memory."""
    touched, read, written = 0, set[View](), set[View]()
    for step in slabs:
        assert step.load is not None
        views = {step.load.view, *[each.view for each in step.maps() if isinstance(each, Factor)]}
        views = {view for view in views if view.strides[axis]}
        touched += sum(map(stored_bytes, {*views, step.store.view}))
        read |= views - written
        written.add(step.store.view)
    return touched, sum(map(stored_bytes, [*read, *written]))


def _narrowness(view: View, axis: int) -> tuple[float, float]:
    """``narrow`` and ``ragged`` of a ``cost.Flow``, for the slab of one array."""
    stride = abs(view.strides[axis])
    slower = [
        abs(each) for each, n in zip(view.strides, view.shape, strict=True) if n > 1 and abs(each) > stride
    ]
    if not (stride and slower):
        return 0.0, 0.0
    piece = stride * view.shape[axis]
    return cost.LINE / piece, cost.LINE / piece * any(each % cost.LINE for each in (piece, *slower))


class Slabs:
    """The passes of a pipeline on one slab."""

    def __init__(self, passes: Sequence[Pass], pipeline: Pipeline, chip: Chip) -> None:
        self.chip, self.count = chip.in_pipeline(), pipeline.slabs
        self.passes = [slab_of(step, pipeline.axes, pipeline.width) for step in passes]
        self.tasks = list(map(slab_task, self.passes))
        self.lines = [math.prod([n for _, n in _lines(step)]) for step in self.passes]
        self.touched, self.fresh = _traffic(self.passes, pipeline.axes[-1])
        self.narrowness = max(_narrowness(step.store.view, pipeline.axes[-1]) for step in self.passes)

    def _work(self, k: int, shape: Geometry) -> cost.Work:
        task, tiles = self.tasks[k], -(-self.lines[k] // (shape.near * shape.far))
        read, written = (each / (tiles * tile_points(task, shape)) for each in bytes_of(self.passes[k]))
        return cost.Work(_demands(task, shape, self.chip), tiles, read, written, task.maps)

    def flow(self, way: Arrangement) -> cost.Flow:
        work = tuple([self._work(k, shape) for k, shape in enumerate(way.shapes)])
        touched, count = self.touched / self.chip.cache, self.count / self.chip.processors
        largest = max(radix for shape in way.shapes for factors in shape.radices for radix in factors)
        has_rader = rader.is_needed(largest, self.tasks[0].itemsize)
        return cost.Flow(work, count, way.lag, touched, self.fresh, *self.narrowness, has_rader)

    def ranked(self) -> list[tuple[float, Arrangement]]:
        """With their cycles, from the fastest. None if even the least lag would not keep a slab in L2."""
        if self.touched > self.chip.cache * _MOST_FILLED:
            return []
        ranked = [[shape for _, shape in cost.best_few(task, self.chip)] for task in self.tasks]
        sizes = dict.fromkeys((shape.threads, shape.blocks) for each in ranked for shape in each[:_TRIED])
        ways = filter(None, [self._arranged(ranked, *size) for size in sizes])
        return sorted([(self.flow(way).cycles(), way) for way in ways])

    def _arranged(self, ranked: list[list[Geometry]], threads: int, blocks: int) -> Arrangement | None:
        shapes, tiles, share = [], 0, cost.memory_share(self.chip)
        for k, (task, each) in enumerate(zip(self.tasks, ranked, strict=True)):
            fitting = [shape for shape in each if least_shared(task, shape) <= shared_room(self.chip, blocks)]
            alike = list(dict.fromkeys(shape._replace(threads=threads, blocks=blocks) for shape in fitting))
            if not alike:
                return None
            works = {shape: self._work(k, shape) for shape in alike[:_TRIED]}
            shapes.append(min(works, key=lambda shape: works[shape].cycles(share)))
            tiles += works[shapes[-1]].tiles
        return Arrangement(tuple(shapes), math.ceil(_LAG * self.chip.processors * blocks / tiles))


def best(passes: Sequence[Pass], pipeline: Pipeline, chip: Chip) -> tuple[float, Arrangement] | None:
    return next(iter(Slabs(passes, pipeline, chip).ranked()), None)
