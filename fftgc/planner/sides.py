"""Turns the steps of a load or a store into the views and the maps of a pass."""

from collections.abc import Iterable

from fftgc.contract import OPERANDS, Factor, Map, View
from fftgc.layout import Layout, Shape
from fftgc.planner.problem import Problem
from fftgc.planner.unstriping import striped_operands, unstriped_view
from fftgc.transform.maps import CallScale, Conjugate, Convert, Gather, Source, Square, Table, Times
from fftgc.transform.step import Signal, Step
from fftgc.transform.views import Into, Lens, Parts, Through


def seen(view: View, lens: Lens) -> View:
    offset, strides = lens.strides(view.strides)
    shape, dtype = lens.seen()
    layout = Layout.of(shape, strides, dtype if isinstance(lens, Parts) else view.dtype)
    return View(view.buffer, view.offset + offset, *layout[:3], aligned=view.aligned)


def operand_view(problem: Problem, source: Source | Table, shape: Shape, is_striped: bool = False) -> View:
    if isinstance(source, Table):
        return View(source, 0, *Layout.dense(shape, source.dtype)[:3])
    slot = list(problem.transform.sources).index(source)
    layout = problem.operands[slot]
    if is_striped:
        layout = layout._replace(shape=shape, strides=(*layout.strides[:-2], layout.strides[-1]))
    elif source in striped_operands(problem):
        return unstriped_view(problem, source)
    return View(OPERANDS + slot, 0, *layout[:3], aligned=layout.aligned)


def maps_of(problem: Problem, steps: Iterable[Step], x: Signal) -> tuple[Map, ...]:
    """Lenses are left out, as they become part of the views. Conversions follow from the dtypes."""
    maps: list[Map] = []
    for step in steps:
        if isinstance(step, Times):
            view = operand_view(problem, step.factors, step.shape, step.is_striped)._replace(shape=x.shape)
            maps.append(Factor(view, step.conjugate, step.divide))
        elif isinstance(step, Gather | Conjugate | Square | CallScale):
            maps.append(step)
        else:
            assert isinstance(step, Convert | Through | Into), f"{step} is no primitive"
        x = step.output(x)
    return tuple(maps)
