"""Decides how a core reaches the data of one slab: where that lies, by a placement, or through a tile."""

import itertools
import math

from fftgc.contract import INPUT, OUTPUT, TILE, WORK, Core, Pass, Placement, Rules, Side, View, aligned
from fftgc.layout import dense_strides
from fftgc.planner.buffers import dense_view
from fftgc.planner.fuse import Point
from fftgc.planner.lower import solve
from fftgc.planner.placements import placement
from fftgc.planner.problem import Problem, Strategy
from fftgc.transform.maps import Gather, Square


def has_tiles(step: Pass) -> bool:
    return bool(step.store.tile or (step.load and step.load.tile))


class Access:
    """For the slabs of one pass. Its core takes the data as ``before``, and gives it as ``after``."""

    def __init__(self, problem: Problem, rules: Rules, strategy: Strategy, src: View, dst: View) -> None:
        self.problem, self.rules, self.strategy = problem, rules, strategy
        ends = {src.buffer, dst.buffer} == {INPUT, OUTPUT}
        self.aliased = src[:2] == dst[:2] or (ends and problem.overlap != "none")

    def finished(self, step: Pass, axis: int, before: Point, after: Point, is_spent: bool) -> Pass:
        """The core works along ``axis``. With ``is_spent``, no other slab reads what this one does."""
        load, core, store = step[:3]
        assert load is not None and core is not None
        tiled = self._with_tiles(step, before, after, is_spent)
        if len(core.lengths) > 1 or not (self.rules.takes_placements and has_tiles(tiled)):
            return tiled
        options = self._placements(load, axis, before, False), self._placements(store, axis, after, True)
        for src, dst in itertools.product(*options):
            placed = step._replace(core=core._replace(src=src, dst=dst))
            found = self._with_tiles(placed, before, after, is_spent)
            if found.core and found.core.is_placed and self._keeps_its_solver(found.core):
                return found
        return tiled

    def is_spent(self, view: View, point: Point) -> bool:
        """Whether this is scratch of which a pass reads each element once, so that it may overwrite it."""
        return view.buffer == WORK and not self.aliased and self._is_ready(view, point)

    def _placements(self, side: Side, axis: int, point: Point, is_store: bool) -> list[Placement | None]:
        """Those to try, the better first."""
        if not self._is_aligned(side.view) or (self._is_ready(side.view, point) and not side.maps):
            return [None]
        return list(dict.fromkeys([placement(side, axis, point, is_store), None]))

    def _keeps_its_solver(self, core: Core) -> bool:
        """A placement saves less than a worse solver would cost."""
        cores = core, core._replace(src=None, dst=None)
        placed, plain = (solve(each, 0, self.rules, self.strategy.solver) for each in cores)
        return placed is not None and plain is not None and placed[1] is plain[1]

    def _is_ready(self, view: View, point: Point) -> bool:
        """Whether a core can work on every slab of the view as a dense array."""
        shape, dtype = point.signal
        dense = shape, dense_strides(shape, point.order, dtype.itemsize), dtype
        return (view.shape, view.strides, view.dtype) == dense and self._is_aligned(view)

    def _is_aligned(self, view: View) -> bool:
        given = {INPUT: self.problem.src, OUTPUT: self.problem.dst}.get(view.buffer)  # type: ignore[arg-type]
        unit = view.dtype.itemsize * (2 if self.rules.pairs_reals and view.dtype.kind != "c" else 1)
        return (given is None or given.aligned) and not any(step % unit for step in (view.offset, *view.hops))

    def _with_tiles(self, step: Pass, before: Point, after: Point, is_spent: bool) -> Pass:
        """Gives a tile to each side that the core cannot work on where it lies."""
        load, core, store = step[:3]
        assert load is not None and core is not None
        keeps_form = before == after  # so the core can write where it reads
        is_dense = self._is_ready(store.view, after) and not any(
            isinstance(each, Gather | Square) for each in store.maps
        )
        writes = is_dense or core.dst is not None
        same_places = load.view[1:] == store.view[1:] if core.is_placed else keeps_form
        could_read = core.src is not None or (self._is_ready(load.view, before) and not load.maps)
        reads = could_read and (same_places or not (self.aliased and writes))
        if is_dense and store.maps:
            store = store._replace(tile=store.view)
        nbytes = 0
        if not reads and is_dense and keeps_form and not self.aliased:
            load = load._replace(tile=store.view)
        elif not reads:
            load, nbytes = load._replace(tile=dense_view(TILE, 0, before)), aligned(before.signal.nbytes)
        # A tile of this size would leave the cache, and so gain nothing over the source itself.
        is_large = self.rules.caches_tiles and before.signal.nbytes > self.rules.cached_tile_bytes
        if not writes and keeps_form and (not reads or (is_spent and is_large and not core.src)):
            store = store._replace(tile=load.tile or load.view)
        elif not writes:
            store = store._replace(tile=dense_view(TILE, nbytes, after))
            nbytes += aligned(after.signal.nbytes)
        source, target = load.tile or load.view, store.tile or store.view
        in_place = source[:2] == target[:2] or (self.aliased and reads and target.buffer != TILE)
        core = core._replace(in_place=in_place, src=core.src if reads else None)
        load, store = load if core.src else _flattened(load), store if core.dst else _flattened(store)
        return step._replace(load=load, core=core, store=store, tile_bytes=nbytes)


def _flattened(side: Side) -> Side:
    """Where a core works on the view itself, only its size matters. Equal cores then give equal schedules."""
    if side.tile is not None:
        return side
    view = side.view
    return Side(view._replace(shape=(math.prod(view.shape),), strides=(view.dtype.itemsize,)))
