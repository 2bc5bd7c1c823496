"""Finishes a pass. If its core cannot work on the data where that lies, the pass is cut into slabs that are
small enough for a tile."""

import math
from collections.abc import Iterator

from fftgc.contract import Factor, Pass, Rules, Side, View
from fftgc.layout import Layout, Shape, even_part, offset_of
from fftgc.planner.access import Access, has_tiles
from fftgc.planner.fuse import Draft, Point
from fftgc.planner.lower import Unsolvable, in_elements
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.sides import maps_of, operand_view, seen
from fftgc.transform.legs import Legs
from fftgc.transform.maps import Gather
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
        self.problem, self.rules, self.lines = problem, rules, draft.lines
        self.access = Access(problem, rules, strategy, src, dst)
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
        self.is_spent = self.access.is_spent(src, self.before)

    def passes(self) -> Iterator[Pass]:
        if self.lines is None:
            yield Pass(self.load, None, self.store, threads=self.problem.threads)
            return
        shape, cuts = self.before.signal.shape, self._needed_cuts()
        whole = self._pass(cuts, {axis: shape[axis] for axis in cuts}, {})
        # Slabs bound the scratch, and keep the data in a cache from a map to the core. And where a response
        # forces a few large slabs, threads need more to share out.
        gains = has_tiles(whole) or (cuts and self.problem.threads > 1)
        if whole.tile_bytes or (gains and self.rules.caches_tiles and not self._sums_columns()):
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
        return self.access.finished(step, self.lines.axes[0], before, after, self.is_spent)
