"""Turns the Fourier transforms of a chain into cores that the backend's solvers accept."""

import functools
import itertools
import math
from typing import Any

from fftgc.contract import Core, Op, Rules, Solver, View
from fftgc.layout import Layout, Shape
from fftgc.planner.filters import without_opposite_shifts
from fftgc.planner.problem import Problem, Strategy, order_after
from fftgc.transform.chain import Transform
from fftgc.transform.cosine import Cosine
from fftgc.transform.fourier import Fourier, RealFourier
from fftgc.transform.maps import Gather, Source, Times
from fftgc.transform.step import Signal, Step

_COSINE_AS_MAPS = 2.0  # the trips of a cosine transform that is a real one between maps


class Unsolvable(Exception):
    """No solver accepts a core of this schedule."""


@functools.lru_cache(maxsize=128)
def solve(core: Core, workload: int, rules: Rules, preferred: str | None) -> tuple[float, Solver] | None:
    """The trips through memory of the best solver for a core, and that solver."""
    solvers = [each for each in rules.solvers if each.takes_placements or not core.is_placed]
    offers = [(trips, solver) for solver in solvers if (trips := solver.trips(core, workload)) is not None]
    if preferred is None:
        return min(offers, key=lambda offer: offer[0], default=None)
    return min(
        offers, key=lambda offer: (offer[1].name != preferred, offer[1].is_kernel, offer[0]), default=None
    )


class Lines(Step):
    """A core over ``axes``, which are next to each other in memory, before its batch is known."""

    op: Op
    axes: Shape
    backward: bool = False
    length: int = 0  # of the real signal along the last of ``axes``, if there is one
    response: Source | None = None
    edge: float = 1.0

    def output(self, x: Signal) -> Signal:
        if self.op == "r2c":
            return x.resized(self.axes[-1], self.length // 2 + 1).as_complex()
        return x.resized(self.axes[-1], self.length).as_complex(False) if self.op == "c2r" else x

    def core(self, x: Signal, order: Shape, response: Shape = (), **options: Any) -> Core | None:
        """``response`` has a filter's strides in elements. None if three strides cannot describe those."""
        before, after = order[: order.index(self.axes[0])], order[order.index(self.axes[-1]) + 1 :]
        lengths = [x.shape[axis] for axis in self.axes]
        lengths[-1] = self.length or lengths[-1]
        if response:
            outer, inner = (one_stride(x.shape, response, axes) for axes in (before, after))
            if outer is None or inner is None:
                return None
            options["response"] = outer, response[self.axes[0]], inner
        outer, inner = (math.prod([x.shape[axis] for axis in axes]) for axes in (before, after))
        return Core(self.op, outer, tuple(lengths), inner, x.double, self.backward, edge=self.edge, **options)

    def loose_axes(self, shape: Shape, order: Shape, response: Shape) -> Shape:
        """The slowest axes, which a filter takes one index at a time so that one stride walks the rest."""
        before = order[: order.index(self.axes[0])]
        count = next(k for k in range(len(before) + 1) if one_stride(shape, response, before[k:]) is not None)
        return tuple([axis for axis in before[:count] if shape[axis] > 1])


def one_stride(shape: Shape, strides: Shape, axes: Shape) -> int | None:
    """The stride that walks these axes as one, if there is such a stride."""
    walked = [axis for axis in axes if shape[axis] > 1]
    for slow, fast in itertools.pairwise(walked):
        if strides[slow] != strides[fast] * shape[fast]:
            return None
    return strides[walked[-1]] if walked else 0


def _may_be_cosine_core(step: Step, x: Signal) -> bool:
    return isinstance(step, Cosine) and step.type in (2, 3) and not x.is_complex


def _along(step: Fourier | RealFourier | Cosine, axis: int) -> Lines:
    """The step's transform along one axis that is not halved."""
    if isinstance(step, Cosine):
        return Lines("dst" if step.sine else "dct", (axis,), step.type == 3, edge=step.edge)
    return Lines("c2c", (axis,), step.backward)


def in_elements(layout: Layout | View) -> Shape:
    return tuple([stride // layout.dtype.itemsize for stride in layout.strides])


def axis_by_axis(chain: Transform, order: Shape) -> Transform:
    """Takes each transform over several axes one axis at a time.

    Padding, shifts and cuts go next to the transform along their own axis. So lines that are all zeros, or
    that would be cut off, are never transformed, and each pass can be taken in small tiles.
    """
    done: list[Step] = []
    waiting = list(chain.steps)
    settled = 0  # the steps of ``done`` that belong to an earlier transform

    def moves(step: Step, dims: Shape) -> bool:
        return isinstance(step, Gather) and step.axis in dims and not any(run.gain.imag for run in step.runs)

    while waiting:
        step = waiting.pop(0)
        order = order_after(step, order)
        if not isinstance(step, Fourier | RealFourier | Cosine) or len(step.dims) < 2:
            done.append(step)
            continue
        before: list[Any] = []
        after: list[Any] = []
        while len(done) > settled and moves(done[-1], step.dims):
            before.insert(0, done.pop())
        while waiting and moves(waiting[0], step.dims):
            after.append(waiting.pop(0))
        halved = step.dims[-1] if isinstance(step, RealFourier) else None
        axes = sorted(
            step.dims,
            key=lambda axis: (axis == halved, order.index(axis)),
            reverse=not _along(step, 0).backward,
        )
        for axis in axes:
            done += [*(each for each in before if each.axis == axis), step.over((axis,))]
            done += [each for each in after if each.axis == axis]
        settled = len(done)
    return Transform(chain.input, tuple(done))


class Lowering:
    def __init__(self, problem: Problem, rules: Rules, strategy: Strategy) -> None:
        self.problem, self.rules, self.strategy = problem, rules, strategy
        self.layouts = dict(zip(problem.transform.sources, problem.operands, strict=True))
        self.chain = without_opposite_shifts(self._primitives())

    def _primitives(self) -> Transform:
        """A cosine transform stays whole along the axes for which a solver has a good core."""
        transform, order = self.problem.transform, self.problem.order()
        if not (
            self.rules.cosines
            and self.strategy.fuse
            and any(type(each) is Cosine for each in transform.steps)
        ):
            return transform.primitives
        steps: list[Step] = []
        for step, x in transform.expanded(_may_be_cosine_core):
            order = order_after(step, order)
            if not isinstance(step, Cosine):
                steps.append(step)
                continue
            kept = [
                axis
                for axis in step.dims
                if x.shape[axis] > 1 and self._pays(self.trips(_along(step, axis), x, order), _COSINE_AS_MAPS)
            ]
            steps += step.but(dims=tuple([axis for axis in step.dims if axis not in kept])).expand(x)
            steps += [step.over(tuple(kept))] if kept else []
        return Transform(transform.input, tuple(steps))

    def steps(self) -> list[Step]:
        """Maps and ``Lines``."""
        chain, order = self.chain, self.problem.order()
        if self.strategy.split:
            chain = axis_by_axis(chain, order)
        steps: list[Step] = []
        position = 0
        while position < len(chain.steps):
            step, x = chain.steps[position], chain.signals[position]
            position += 1
            order = order_after(step, order)
            if isinstance(step, Cosine):
                steps += self._transform(step, x, order)
            elif not isinstance(step, Fourier | RealFourier):
                steps.append(step)
            elif fused := self._filter(step, chain.steps[position : position + 2], x, order):
                steps += fused
                position += 2
            else:
                steps += self._transform(step, x, order)
        return steps

    def trips(self, lines: Lines, x: Signal, order: Shape, **options: Any) -> float:
        core = lines.core(x, order, threads=self.problem.threads, **options)
        offer = core and solve(core, 0 if self.problem.once else core.size, self.rules, self.strategy.solver)
        return offer[0] if offer else math.inf

    def _pays(self, trips: float, apart: float) -> bool:
        """Whether to take one core instead of several. A strategy takes it whenever it can."""
        return trips <= apart if self.strategy.solver is None else trips < math.inf

    def _transform(self, step: Fourier | RealFourier | Cosine, x: Signal, order: Shape) -> list[Step]:
        """The real core comes first on the way forward, and last on the way back."""
        backward, y = _along(step, 0).backward, step.output(x)
        spectrum = x if backward else y
        halved = step.dims[-1] if isinstance(step, RealFourier) else None
        axes = [axis for axis in order if max(x.shape[axis], y.shape[axis]) > 1 or axis == halved]
        pending = [axis for axis in axes if axis in step.dims]

        def widest(last: Lines, given: Signal) -> Lines:
            """Over the axis of ``last``, and as many pending ones just before it as pays."""
            end = first = axes.index(last.axes[0])
            while first and axes[first - 1] in pending and end - first + 1 < self.rules.rank:
                first -= 1
            for start in range(first, end):
                wide = last.but(axes=tuple(axes[start : end + 1]))
                others = [self.trips(_along(step, axis), spectrum, order) for axis in axes[start:end]]
                apart = self.trips(last, given, order) + sum(others)
                if self._pays(self.trips(wide, given, order), apart):
                    last = wide
                    break
            pending[:] = [axis for axis in pending if axis not in last.axes]
            return last

        found: list[Step] = []
        if isinstance(step, RealFourier):
            real = widest(Lines("c2r" if backward else "r2c", step.dims[-1:], backward, step.length), x)
            found += [real, real.but(op="hermitian")] if backward and self.rules.fragile_c2r else [real]
        while pending:
            found.append(widest(_along(step, pending[-1]), spectrum))
        # On the host the contiguous axes go first either way, since their pass best hides a cold result.
        keeps_order = self.rules.caches_tiles and not isinstance(step, RealFourier)
        return found[::-1] if backward and not keeps_order else found

    def _filter(
        self, there: Fourier | RealFourier, following: tuple[Step, ...], x: Signal, order: Shape
    ) -> list[Step]:
        """For ``there`` and the next two steps, if they are a filter that one core can turn round in."""
        if not self.strategy.fuse or there.backward or following[1:] != (there.inverse(x),):
            return []
        times, spectrum = following[0], there.output(x)
        if (
            not isinstance(times, Times)
            or not isinstance(times.factors, Source)
            or times.conjugate
            or times.divide
        ):
            return []
        layout = self.layouts[times.factors]
        if (
            layout.dtype != spectrum.dtype
            or len(layout.shape) > len(times.shape)
            or not layout.aligned
            or any(s < 0 or s % layout.dtype.itemsize for s in layout.strides)
        ):
            return []
        halved = there.dims[-1] if isinstance(there, RealFourier) else None
        options = [
            axis for axis in reversed(order) if axis in there.dims and axis != halved and x.shape[axis] > 1
        ]
        for axis in [halved] if halved is not None and not options else options:
            real = axis == halved
            single = Lines("r2c", (axis,), length=x.shape[axis]) if real else Lines("c2c", (axis,))
            fused = single.but(op="rfilter" if real else "filter", response=times.factors)
            given = x if real else spectrum
            slab = given
            if self.rules.caches_tiles:  # then slabs cost nothing more, as long as they are not tiny
                for loose in fused.loose_axes(given.shape, order, in_elements(layout)):
                    slab = slab.resized(loose, 1)
                slab = slab if slab.nbytes >= self.rules.tile_bytes // 4 else given
            trips = self.trips(fused, slab, order, response=in_elements(layout))
            if self._pays(trips, 2 * self.trips(single, given, order) + 1):
                if real:
                    return [fused]
                rest: Any = there.over(tuple([each for each in there.dims if each != axis]))
                back = rest.inverse(x)
                return [*self._transform(rest, x, order), fused, *self._transform(back, given, order)]
        return []
