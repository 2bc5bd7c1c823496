"""Cuts a problem into slabs that run one after the other, so that it needs less scratch."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from fftgc.layout import Layout, Shape, offset_of, slab_shape, slabs
from fftgc.planner.problem import Problem
from fftgc.transform.chain import Transform
from fftgc.transform.maps import Square
from fftgc.transform.products import Stretch, Sum
from fftgc.transform.step import Signal

# An axis that can be cut, as its number in each signal of the chain. It is None before the step that
# broadcasts along the axis, and after the one that sums over it.
Axis = list[int | None]


class Part(NamedTuple):
    """A kind of slab."""

    lengths: Shape  # along each axis that can be cut
    adds: bool  # to the result, in which an earlier slab has left a part of the sum


def _follow(transform: Transform, start: int, axis: int) -> Axis | None:
    """An axis of signal ``start``, through the chain in both directions. None if a step works along it."""
    signals = transform.signals
    found: Axis = [None] * len(signals)
    found[start] = axis
    for way in range(start, len(signals)), range(start, -1, -1):
        at = axis
        for here, there in itertools.pairwise(way):
            step, x = transform.steps[min(here, there)], signals[min(here, there)]
            if isinstance(step, Stretch | Sum):
                at += len(signals[there].shape) - len(signals[here].shape)
                if at < 0 or signals[there].shape[at] == 1:
                    break
            elif at in step.touches(x):
                return None
            found[there] = at
    return found


def _is_safe(problem: Problem, axis: Axis) -> bool:
    """Whether no slab spoils the input of another, and partial results can be added up if they must."""
    if problem.overlap == "none":
        return axis[-1] is not None or Square() not in problem.transform.steps
    return (
        axis[0] is not None
        and axis[0] == axis[-1]
        and (problem.overlap != "tangled" or axis[0] in problem.apart)
    )


class Slabs:
    """A slab is given by its length along each of ``axes``, as the whole is by ``shape``."""

    def __init__(self, problem: Problem, pairs_reals: bool) -> None:
        self.problem, self._pairs_reals = problem, pairs_reals
        transform, order = problem.transform, problem.order()
        sizes = [signal.nbytes for signal in transform.signals]
        start = sizes.index(transform.nbytes)
        shape = transform.signals[start].shape if min(sizes) else ()
        found = [_follow(transform, start, axis) for axis, n in enumerate(shape) if n > 1]
        # The slowest in memory are cut first, but a sum, which costs a further pass, last.
        self.axes = sorted(
            [axis for axis in found if axis and _is_safe(problem, axis)],
            key=lambda axis: (
                self._is_in_blocks(axis),
                axis[-1] is None,
                -1 if axis[0] is None else order.index(axis[0]),
            ),
        )
        self.shape = tuple([shape[axis[start] or 0] for axis in self.axes])
        takers = [place for place, step in enumerate(transform.steps) if step.takes_operand]
        # The arrays of a call, each with the numbers that ``axes`` have in it.
        self._arrays = [(problem.src, self._numbers(0)), (problem.dst, self._numbers(-1))]
        for layout, source in zip(problem.operands, transform.sources, strict=True):
            step, numbers = transform.steps[taker := takers[source.operand]], self._numbers(taker)
            self._arrays.append((layout, [None if at is None else step.inner_axis(at) for at in numbers]))

    def _is_in_blocks(self, axis: Axis) -> bool:
        """Cutting such an axis makes a call several times slower, so it is the last resort."""
        steps = zip(self.problem.transform.steps, axis, strict=False)
        return any(at is not None and step.inner_axis(at) != at for step, at in steps)

    def fast_sizes(self) -> list[Shape]:
        whole = [k for k, axis in enumerate(self.axes) if self._is_in_blocks(axis)]
        return [slab for slab in self.sizes() if all(slab[k] == self.shape[k] for k in whole)]

    def _numbers(self, signal: int) -> list[int | None]:
        return [axis[signal] for axis in self.axes]

    def sizes(self) -> list[Shape]:
        """A half, a quarter and so on, down to a single line. They do not depend on the limit."""
        total = math.prod(self.shape)
        halves = [
            slab_shape(self.shape, range(len(self.axes)), total >> k) for k in range(1, total.bit_length())
        ]
        return list(dict.fromkeys(halves))

    def bytes_of(self, slab: Shape) -> int:
        return self.problem.transform.nbytes * math.prod(slab) // math.prod(self.shape)

    def parts(self, slab: Shape) -> list[Part]:
        """The kinds of slab that ``walk`` gives."""
        along = []
        for axis, whole, n in zip(self.axes, self.shape, slab, strict=True):
            later = [n] * (whole >= 2 * n) + [whole % n] * bool(whole % n)
            along.append([(n, False), *[(length, axis[-1] is None) for length in later]])
        kinds = (zip(*each, strict=True) for each in itertools.product(*along))
        return list(dict.fromkeys(Part(lengths, any(adds)) for lengths, adds in kinds))

    def walk(self, slab: Shape) -> Iterator[tuple[Part, list[int]]]:
        """Each slab, with its offset in the input, the result and each operand."""
        strides = [self._strides(*array) for array in self._arrays]
        for corner, lengths in slabs(self.shape, slab):
            adds = any(i and axis[-1] is None for i, axis in zip(corner, self.axes, strict=True))
            yield Part(lengths, adds), [offset_of(corner, each) for each in strides]

    def _strides(self, layout: Layout, numbers: list[int | None]) -> list[int]:
        return [0 if at is None else layout.strides[at] for at in numbers]

    def problem_of(self, part: Part) -> Problem:
        def cuts(numbers: list[int | None]) -> dict[int, int]:
            return {at: n for at, n in zip(numbers, part.lengths, strict=True) if at is not None}

        def cut(layout: Layout, numbers: list[int | None]) -> Layout:
            lengths, dtype = cuts(numbers), layout.dtype
            shape = tuple([min(n, lengths.get(axis, n)) for axis, n in enumerate(layout.shape)])
            unit = dtype.itemsize * (2 if self._pairs_reals and dtype.kind != "c" else 1)
            hops = [step for step, n, m in zip(layout.strides, layout.shape, shape, strict=True) if m < n]
            aligned = layout.aligned and not any(step % unit for step in hops)
            return Layout.of(shape, layout.strides, dtype, aligned)

        whole = self.problem.transform
        src, dst, *operands = itertools.starmap(cut, self._arrays)
        steps = tuple([step.on_slab(cuts(self._numbers(after))) for after, step in enumerate(whole.steps, 1)])
        transform = Transform(Signal(src.shape, whole.input.dtype), steps)
        return self.problem._replace(
            transform=transform, src=src, dst=dst, operands=tuple(operands), adds=part.adds
        )
