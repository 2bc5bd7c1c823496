"""Describes a load or a store as a ``Placement``, with which a core needs no tile for that side."""

import itertools
import math
from typing import NamedTuple

from fftgc.contract import Placement, Side
from fftgc.planner.fuse import Point
from fftgc.planner.lower import in_elements, one_stride
from fftgc.transform.maps import Gather


class _Span(NamedTuple):
    """Consecutive elements of the array's line, and the points that they are."""

    start: int
    points: range


def _moved(spans: list[_Span], step: Gather, is_store: bool) -> list[_Span] | None:
    """One step nearer to the core. None unless that step only moves consecutive elements."""
    found = []
    for source, target, gain in step.runs:
        here, there = (target, source) if is_store else (source, target)
        if gain != 1 or (len(here) > 1 and not here.step == there.step == 1):
            return None
        for start, points in spans:
            if both := range(max(points.start, here[0]), min(points.stop, here[-1] + 1)):
                first = both.start - here[0] + there[0]
                found.append(_Span(start + both.start - points.start, range(first, first + len(both))))
    return found


def _runs(side: Side, axis: int, is_store: bool) -> tuple[range, ...] | None:
    """None unless every element of the array's line is one point, and no two are the same."""
    length = side.view.shape[axis]
    spans = [_Span(0, range(length))]
    for step in reversed(side.maps) if is_store else side.maps:
        if not isinstance(step, Gather) or step.axis != axis or not (moved := _moved(spans, step, is_store)):
            return None
        spans = moved
    runs: list[range] = []
    covered = 0
    for start, points in sorted(spans, key=lambda span: span.start):
        if start != covered:
            return None
        covered += len(points)
        runs.append(
            range(runs.pop().start, points.stop) if runs and runs[-1].stop == points.start else points
        )
    in_order = sorted(runs, key=lambda run: run.start)
    are_apart = all(a.stop <= b.start for a, b in itertools.pairwise(in_order))
    return tuple(runs) if covered == length and are_apart else None


def placement(side: Side, axis: int, point: Point, is_store: bool) -> Placement | None:
    """For a core along ``axis`` that takes or gives the data as ``point``.

    None if the side does more than move elements along that axis, or two strides cannot describe its array.
    """
    view, order = side.view, point.order
    if view.dtype != point.signal.dtype or any(stride % view.dtype.itemsize for stride in view.strides):
        return None
    if (runs := _runs(side, axis, is_store)) is None:
        return None
    strides, length = in_elements(view), view.shape[axis]
    slower, faster = order[: order.index(axis)], order[order.index(axis) + 1 :]
    outer, inner = (math.prod([view.shape[each] for each in axes]) for axes in (slower, faster))
    step = strides[axis] if length > 1 else inner
    slab = one_stride(view.shape, strides, slower) if outer > 1 else length * step
    if slab is None or step < inner or (inner > 1 and one_stride(view.shape, strides, faster) != 1):
        return None
    least = (length - 1) * step + inner if is_store else 1
    return Placement(slab, step, runs) if slab >= least else None
