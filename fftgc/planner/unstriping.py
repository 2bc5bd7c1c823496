"""Striped responses that a schedule cannot read as they lie. It copies them to the start of the work area."""

import math

from fftgc.contract import OPERANDS, WORK, Pass, Side, View, aligned
from fftgc.layout import Layout
from fftgc.planner.problem import Problem
from fftgc.transform.legs import Legs
from fftgc.transform.maps import Source, Times
from fftgc.transform.step import Step


def striped_operands(problem: Problem) -> dict[Source, Layout]:
    """Their layouts have one axis more than their sources; see transform/striping.py."""
    sources = problem.transform.sources.items()
    return {
        source: layout
        for (source, shape), layout in zip(sources, problem.operands, strict=False)
        if len(layout.shape) > len(shape)
    }


def _copies(problem: Problem) -> tuple[dict[Source, View], int]:
    """Each with the axes of the striped array, and the bytes of them all."""
    views, offset = {}, 0
    for source, (shape, _, dtype, _) in striped_operands(problem).items():
        order = *range(len(shape) - 2), len(shape) - 1, len(shape) - 2
        views[source] = View(WORK, offset, *Layout.dense(shape, dtype, order)[:3])
        offset += aligned(math.prod(shape) * dtype.itemsize)
    return views, offset


def unstriped_view(problem: Problem, source: Source) -> View:
    view = _copies(problem)[0][source]
    return view._replace(shape=problem.transform.sources[source], strides=view.strides[:-1])


def unstriping(problem: Problem, steps: list[Step]) -> tuple[list[Pass], int]:
    """The passes that must come before these steps, and the bytes of work area that they fill."""
    layouts = striped_operands(problem)
    maps = [each for step in steps for each in (step.middle or () if isinstance(step, Legs) else [step])]
    if not any(isinstance(each, Times) and each.factors in layouts and not each.is_striped for each in maps):
        return [], 0
    (views, nbytes), slots = _copies(problem), list(problem.transform.sources)
    passes = [
        Pass(Side(View(OPERANDS + slots.index(source), 0, *layout[:3])), None, Side(views[source]))
        for source, layout in layouts.items()
    ]
    return passes, nbytes
