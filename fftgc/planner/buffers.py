"""Decides where the data lies between passes: in the result where it can, and otherwise in the work area."""

import math

from fftgc.contract import INPUT, OUTPUT, WORK, View, aligned
from fftgc.layout import Layout, dense_strides
from fftgc.planner.fuse import Draft, Point
from fftgc.planner.problem import Problem
from fftgc.transform.legs import Legs

_FIRST, _SECOND = -1, -2  # two parts of the work area, which passes that cannot work in place take in turn
_ROW_UNIT = 64  # bytes


def dense_view(buffer: int, offset: int, point: Point) -> View:
    shape, dtype = point.signal
    return View(buffer, offset, shape, dense_strides(shape, point.order, dtype.itemsize), dtype)


def _work_view(offset: int, point: Point, pads: bool) -> tuple[View, int]:
    """With its bytes. A fused pass takes columns faster if the rows are padded to start at whole sectors."""
    shape, dtype = point.signal
    stored = list(shape)
    if pads and (row := shape[point.order[-1]] * dtype.itemsize) >= 16 * _ROW_UNIT and row % (_ROW_UNIT // 2):
        stored[point.order[-1]] += -row % _ROW_UNIT // dtype.itemsize
    strides = dense_strides(tuple(stored), point.order, dtype.itemsize)
    return View(WORK, offset, shape, strides, dtype), aligned(math.prod(stored) * dtype.itemsize)


def _holds(layout: Layout, point: Point) -> bool:
    """Whether a core can work on the array where it lies."""
    return layout.aligned and (layout.shape, layout.dtype) == point.signal and layout.is_dense(point.order)


def _keeps_lines(problem: Problem, draft: Draft) -> bool:
    """Whether a pass from the input to the result of a padded layout writes each line where it read it."""
    axis = problem.src.padded_axis(problem.dst)
    return draft.lines is not None and axis in draft.lines.axes and draft.keeps_lines()


def _homes(problem: Problem, drafts: list[Draft]) -> list[int]:
    """The buffer that each pass writes to."""
    *early, last = drafts
    overwrites = (
        problem.overlap == "padded" and _keeps_lines(problem, last) and _holds(problem.src, last.start)
    )
    if overwrites and all(draft.keeps_places() for draft in early):  # so the input may as well be used
        return [INPUT] * len(early) + [OUTPUT]
    homes = [OUTPUT]
    for draft in reversed(drafts[1:]):
        stays = draft.keeps_places() and (
            homes[0] != OUTPUT or (not problem.adds and _holds(problem.dst, draft.start))
        )
        homes.insert(0, homes[0] if stays else _SECOND if homes[0] == _FIRST else _FIRST)
    return homes


def _spares_the_input(problem: Problem, draft: Draft) -> bool:
    """Whether the first pass can write to the result without spoiling input that it has yet to read."""
    if problem.overlap == "padded":
        return _keeps_lines(problem, draft)
    return problem.overlap == "none" or (problem.overlap == "same" and draft.keeps_places())


def assign(problem: Problem, drafts: list[Draft], taken: int) -> tuple[list[Draft], list[View], int]:
    """The passes, where each one's data lies and last the result's place, and the bytes of work area.

    Its first so many bytes are ``taken`` already.
    """
    if problem.adds:
        drafts = [*drafts, Draft(drafts[-1].end(), [])]
    homes = _homes(problem, drafts)
    if homes[0] == OUTPUT and not _spares_the_input(problem, drafts[0]):
        if len(drafts) > 1 and isinstance(drafts[0].lines, Legs):
            homes[0] = _FIRST
        else:
            drafts, homes = [Draft(drafts[0].start, []), *drafts], [_FIRST, *homes]
    points = [draft.start for draft in drafts[1:]]
    sizes = {_FIRST: 0, _SECOND: 0}
    pads = all(isinstance(draft.lines, Legs) for draft in drafts) and len(problem.transform.dims) > 1
    for home, point in zip(homes, points, strict=False):
        if home in sizes:
            sizes[home] = max(sizes[home], _work_view(0, point, pads)[1])
    ends = {INPUT: View(INPUT, 0, *problem.src[:3]), OUTPUT: View(OUTPUT, 0, *problem.dst[:3])}
    between = [
        ends.get(home) or _work_view(taken + (0 if home == _FIRST else sizes[_FIRST]), point, pads)[0]
        for home, point in zip(homes, points, strict=False)
    ]
    return drafts, [ends[INPUT], *between, ends[OUTPUT]], taken + sum(sizes.values())
