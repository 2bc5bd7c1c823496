"""Takes the ends of a line that is filtered in blocks apart from its middle.

Only the first and the last blocks reach beyond the line. As one problem, the whole line would be copied for
their sake, once to pad it and once to crop the result. The blocks between them need neither copy.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from fftgc.contract import INPUT, OUTPUT, Pass, Schedule, Side, View
from fftgc.layout import Layout
from fftgc.planner.problem import Problem
from fftgc.transform.chain import Transform
from fftgc.transform.maps import CallScale
from fftgc.transform.overlap_save import Blocks, OverlapSave


class _Within(OverlapSave):
    """Overlap-save on a part of a line, where real samples take the place of the leading zeros."""

    given: int = 0  # samples of the input that precede the first value

    def leading_zeros(self, blocks: Blocks) -> int:
        return blocks.lead - self.given


class Part(NamedTuple):
    problem: Problem
    src_offset: int  # in bytes, within the arrays of the whole
    dst_offset: int


def parts(problem: Problem) -> list[Part]:
    """The start, the middle and the end, as far as they have blocks. No parts if this does not apply."""
    x, steps = problem.transform.input, problem.transform.steps
    step = steps[0] if steps else None
    if not isinstance(step, OverlapSave) or len(step.dims) > 1 or steps[1:] not in ((), (CallScale(),)):
        return []
    ((axis, blocks),) = step.blocks(x).items()
    (length, lead, hop, _), n, kept = blocks, x.shape[axis], step.kept[0]
    # The blocks from the first to the stop need neither padding nor cropping.
    first, stop = -(-lead // hop), min((n + lead - length) // hop + 1, kept // hop)
    if problem.overlap != "none" or problem.ragged or stop <= first:
        return []

    def part(start: int, end: int) -> Part:
        """The part that computes the values of the result from ``start`` to ``end``."""
        begin = max(0, start - lead)
        samples = min(n, start - lead + (end - start - 1) // hop * hop + length) - begin
        shorter = _Within(
            step.dims,
            step.shape,
            step.lengths,
            step.behind,
            step.ahead,
            (end - start,),
            step.conjugate,
            start - begin,
        )
        transform = Transform(x.resized(axis, samples), (shorter, *steps[1:]))
        src = Layout.of(transform.input.shape, *problem.src[1:4])
        dst = Layout.of(transform.output.shape, *problem.dst[1:4])
        return Part(
            problem._replace(transform=transform, src=src, dst=dst),
            begin * problem.src.strides[axis],
            start * problem.dst.strides[axis],
        )

    bounds = 0, first * hop, stop * hop, kept
    return [part(start, end) for start, end in itertools.pairwise(bounds) if start < end]


def joined(found: Sequence[Part], schedules: Sequence[Schedule]) -> Schedule:
    passes = [_moved(step, part) for part, each in zip(found, schedules, strict=True) for step in each.passes]
    return Schedule(tuple(passes), max([each.work_bytes for each in schedules]))


def _moved(step: Pass, part: Part) -> Pass:
    offsets: dict[object, int] = {INPUT: part.src_offset, OUTPUT: part.dst_offset}

    def view(each: View) -> View:
        return each._replace(offset=each.offset + offsets.get(each.buffer, 0))

    def side(each: Side) -> Side:
        return each._replace(view=view(each.view), tile=each.tile and view(each.tile))

    return step._replace(load=step.load and side(step.load), store=side(step.store))
