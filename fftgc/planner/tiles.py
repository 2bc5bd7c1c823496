"""Finishes a pass. If its core cannot work on the data where that lies, the pass is cut into slabs, and each
is loaded into a dense tile, transformed there, and stored."""

import itertools
import math
from collections.abc import Iterator

from fftgc.contract import (
    INPUT,
    OUTPUT,
    TILE,
    WORK,
    Core,
    Factor,
    Pass,
    Placement,
    Rules,
    Side,
    Solver,
    View,
    aligned,
)
from fftgc.layout import Layout, Shape, dense_strides, even_part, offset_of
from fftgc.planner.buffers import dense_view
from fftgc.planner.fuse import Draft, Point
from fftgc.planner.lower import Unsolvable, in_elements, solve
from fftgc.planner.placements import placement
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.sides import maps_of, operand_view, seen
from fftgc.transform.legs import Legs
from fftgc.transform.maps import Gather, Square
from fftgc.transform.step import Signal
from fftgc.transform.views import Into, Through

_RUN_BYTES = 256  # columns are taken so many at a time that they fill a few cache lines,
_WIDEST = 32  # unless that makes a tile this many times the usual size
_VECTOR = 16  # lines that kernels like to take together
_PRIVATE_BYTES = 4 << 20  # threads share a larger tile, so that scratch does not grow with their number


class Tiling:
    def __init__(
        self, problem: Problem, rules: Rules, strategy: Strategy, draft: Draft, src: View, dst: View
    ) -> None:
        assert not isinstance(draft.lines, Legs)
        self.problem, self.rules, self.strategy, self.lines = problem, rules, strategy, draft.lines
        ends = {src.buffer, dst.buffer} == {INPUT, OUTPUT}
        self.aliased = src[:2] == dst[:2] or (ends and problem.overlap != "none")
        steps = draft.load + draft.store
        for step in steps:
            if isinstance(step, Through):
                src = seen(src, step.lens)
        for step in reversed(steps):
            if isinstance(step, Into):
                dst = seen(dst, step.lens)
        self.before = draft.start.after(*draft.load)
        self.after = self.before.after(self.lines) if self.lines else self.before
        self.load = Side(src, maps_of(problem, draft.load, draft.start.signal))
        self.store = Side(dst, maps_of(problem, draft.store, self.after.signal))

    def _is_ready(self, view: View, point: Point) -> bool:
        """Whether a core can work on every slab of the view where it lies."""
        shape, dtype = point.signal
        if (view.shape, view.dtype) != (shape, dtype) or view.strides != dense_strides(
            shape, point.order, dtype.itemsize
        ):
            return False
        return self._is_aligned(view)

    def _is_aligned(self, view: View) -> bool:
        dtype = view.dtype
        given = {INPUT: self.problem.src, OUTPUT: self.problem.dst}.get(view.buffer)  # type: ignore[arg-type]
        unit = dtype.itemsize * (2 if self.rules.pairs_reals and dtype.kind != "c" else 1)
        return (given is None or given.aligned) and not any(step % unit for step in (view.offset, *view.hops))

    def passes(self) -> Iterator[Pass]:
        if self.lines is None:
            yield Pass(self.load, None, self.store, threads=self.problem.threads)
            return
        shape, cuts = self.before.signal.shape, self._needed_cuts()
        whole = self._pass(cuts, {axis: shape[axis] for axis in cuts}, {})
        has_maps = whole.store.tile or (whole.load and whole.load.tile)
        is_shared = cuts and self.problem.threads > 1
        # Slabs are for bounding the scratch, and for keeping the data in a cache from a map to the core. If
        # there have to be some, threads need enough of them.
        if whole.tile_bytes or (
            self.rules.caches_tiles and (has_maps or is_shared) and not self._sums_columns()
        ):
            cuts = self._cuts(cuts)
        # Only the last axis to be cut can leave a remainder, which gets a pass of its own.
        yield self._pass(cuts, {axis: shape[axis] // n for axis, n in cuts.items()}, {}) if cuts else whole
        for axis, n in cuts.items():
            if rest := shape[axis] % n:
                counts = {other: shape[other] for other in cuts if other != axis}
                yield self._pass({**cuts, axis: rest}, counts, {axis: shape[axis] - rest})

    def _sums_columns(self) -> bool:
        """A slab has every term of a sum. With columns, it would then be many short runs of memory."""
        assert self.lines is not None
        (shape, _), order = self.after
        faster = order[order.index(self.lines.axes[-1]) + 1 :]
        sums = any(n > 1 and not stride for n, stride in zip(shape, self.store.view.strides, strict=True))
        return sums and any(shape[axis] > 1 for axis in faster)

    def _gathered_axes(self) -> set[int]:
        return {each.axis for each in self.load.maps + self.store.maps if isinstance(each, Gather)}

    def _needed_cuts(self) -> dict[int, int]:
        """Those without which a core cannot describe a filter's response."""
        assert self.lines is not None
        if not self.lines.response:
            return {}
        strides = in_elements(operand_view(self.problem, self.lines.response, ()))
        loose = self.lines.loose_axes(self.before.signal.shape, self.before.order, strides)
        if any(axis in self._gathered_axes() or not self.store.view.strides[axis] for axis in loose):
            raise Unsolvable
        return dict.fromkeys(loose, 1)

    def _cuts(self, needed: dict[int, int]) -> dict[int, int]:
        """The length of a slab along each axis that is cut, from the slowest in memory."""
        assert self.lines is not None
        (shape, dtype), order = self.before.signal, self.before.order
        nbytes, room = max(self.before.signal.nbytes, self.after.signal.nbytes), self.rules.tile_bytes
        whole, cuts = {*self.lines.axes, *self._gathered_axes(), *needed}, dict(needed)
        nbytes //= math.prod([shape[axis] for axis in needed])
        for place, axis in enumerate(order):
            if nbytes <= room * (1 if cuts else 2):
                break
            if axis in whole or shape[axis] == 1 or not self.store.view.strides[axis]:
                continue
            each = nbytes // shape[axis]
            n = max(1, room // each)
            if place > order.index(self.lines.axes[-1]):
                run = dtype.itemsize * math.prod([shape[faster] for faster in order[place + 1 :]])
                n = max(n, min(_RUN_BYTES // run, _WIDEST * room // each))
            n = n // _VECTOR * _VECTOR if n >= _VECTOR else even_part(shape[axis], n)
            if n < shape[axis]:
                cuts[axis], nbytes = n, each * n
            if n > 1:
                break
        return cuts

    def _pass(self, cuts: dict[int, int], counts: dict[int, int], corner: dict[int, int]) -> Pass:
        """Over ``counts`` slabs of the lengths ``cuts``, from the index ``corner`` on."""
        assert self.lines is not None

        def cut(shape: Shape) -> Shape:
            return tuple([cuts.get(axis, n) for axis, n in enumerate(shape)])

        def slab(view: View) -> View:
            if not cuts:
                return view
            offset = offset_of(corner.values(), [view.strides[axis] for axis in corner])
            hops = tuple([cuts[axis] * view.strides[axis] for axis in counts])
            return View(view.buffer, view.offset + offset, *Layout.of(cut(view.shape), *view[3:5])[:3], hops)

        def side(whole: Side) -> Side:
            maps = [
                each._replace(view=slab(each.view)) if isinstance(each, Factor) else each
                for each in whole.maps
            ]
            return Side(slab(whole.view), tuple(maps))

        before, after = (
            Point(Signal(cut(p.signal.shape), p.signal.dtype), p.order) for p in (self.before, self.after)
        )
        response = self.lines.response and slab(operand_view(self.problem, self.lines.response, ()))
        threads = self.problem.threads
        private = (
            math.prod(counts.values()) > 1
            and max(before.signal.nbytes, after.signal.nbytes) <= _PRIVATE_BYTES
        )
        core = self.lines.core(
            *before, in_elements(response) if response else (), threads=1 if private else threads
        )
        if core is None:
            raise Unsolvable
        step = Pass(side(self.load), core, side(self.store), response, tuple(counts.values()), threads)
        tiled = self._with_tiles(step, before, after)
        return (
            tiled.load and (tiled.load.tile or tiled.store.tile) and self._placed(step, before, after)
        ) or tiled

    def _placed(self, step: Pass, before: Point, after: Point) -> Pass | None:
        """With placements for both sides or for one, if the solver that would run the core takes them."""
        load, core, store = step[:3]
        assert self.lines is not None and load is not None and core is not None
        if len(core.lengths) > 1 or not any(each.takes_placements for each in self.rules.solvers):
            return None

        def options(side: Side, point: Point, is_store: bool) -> list[Placement | None]:
            assert self.lines is not None
            if not self._is_aligned(side.view) or (self._is_ready(side.view, point) and not side.maps):
                return [None]
            return list(dict.fromkeys([placement(side, self.lines.axes[0], point, is_store), None]))

        def solver(core: Core) -> Solver | None:
            offer = solve(core, 0, self.rules, self.strategy.solver)
            return offer and offer[1]

        for src, dst in itertools.product(options(load, before, False), options(store, after, True)):
            found = self._with_tiles(step._replace(core=core._replace(src=src, dst=dst)), before, after)
            if (
                found.core
                and found.core.is_placed
                and solver(found.core) is solver(found.core._replace(src=None, dst=None))
            ):
                return found
        return None

    def _with_tiles(self, step: Pass, before: Point, after: Point) -> Pass:
        """Gives a tile to each side that the core cannot work on where it lies."""
        load, core, store = step[:3]
        assert load is not None and core is not None
        in_place = before == after  # the core can write where it reads
        is_dense = self._is_ready(store.view, after) and not any(
            isinstance(m, Gather | Square) for m in store.maps
        )
        writes = is_dense or core.dst is not None
        same_places = load.view[1:] == store.view[1:] if core.is_placed else in_place
        reads = (core.src is not None or (self._is_ready(load.view, before) and not load.maps)) and (
            same_places or not (self.aliased and writes)
        )
        if is_dense and store.maps:
            store = store._replace(tile=store.view)
        nbytes = 0
        if not reads and is_dense and in_place and not self.aliased:
            load = load._replace(tile=store.view)
        elif not reads:
            load, nbytes = load._replace(tile=dense_view(TILE, 0, before)), aligned(before.signal.nbytes)
        if not writes and not reads and in_place:
            store = store._replace(tile=load.tile)
        elif not writes and in_place and load.view.buffer == WORK and self._overwrites(core, before):
            store = store._replace(tile=load.view)
        elif not writes:
            store = store._replace(tile=dense_view(TILE, nbytes, after))
            nbytes += aligned(after.signal.nbytes)
        in_place = (load.tile or load.view)[:2] == (store.tile or store.view)[:2] or (
            self.aliased and load.tile is None and (store.tile or store.view).buffer != TILE
        )
        core = core._replace(in_place=in_place, src=core.src if reads else None)
        return step._replace(
            load=load if core.src else _flattened(load),
            core=core,
            store=store if core.dst else _flattened(store),
            tile_bytes=nbytes,
        )

    def _overwrites(self, core: Core, before: Point) -> bool:
        """Whether a core should leave its result in its source, since a tile would not stay in a cache."""
        is_large = before.signal.nbytes > 4 * self.rules.tile_bytes
        return self.rules.caches_tiles and is_large and not (self.aliased or core.src)


def _flattened(side: Side) -> Side:
    """Where a core works on the view itself, only its size matters. Equal cores then give equal schedules."""
    if side.tile is not None:
        return side
    view = side.view
    return Side(view._replace(shape=(math.prod(view.shape),), strides=(view.dtype.itemsize,)))
