"""Gives each map to the load or the store of a core, or if neither can take it, to a pass of its own."""

import dataclasses
import math
from collections.abc import Iterable
from typing import NamedTuple

from fftgc.layout import Shape
from fftgc.planner.lower import Lines
from fftgc.planner.problem import order_after
from fftgc.transform.legs import Legs
from fftgc.transform.maps import Convert, Gather, Square, Times
from fftgc.transform.step import Signal, Step
from fftgc.transform.views import Into, Parts, Through

MOST_FACTORS = 2  # that one side multiplies by
_MOST_BOXES = 64  # into which the gathers of one side may cut the data


class Point(NamedTuple):
    """The data between two steps."""

    signal: Signal
    order: Shape

    def after(self, *steps: Step) -> "Point":
        signal, order = self
        for step in steps:
            signal, order = step.output(signal), order_after(step, order)
        return Point(signal, order)


@dataclasses.dataclass
class Draft:
    """A pass, before it is known where its data lies. Without a core, all its maps are in ``load``."""

    start: Point
    load: list[Step]
    lines: Lines | Legs | None = None
    store: list[Step] = dataclasses.field(default_factory=list)

    def end(self) -> Point:
        return self.start.after(*self.load, *[self.lines] if self.lines else [], *self.store)

    def has(self, *kinds: type) -> bool:
        return _has(self.load + self.store, *kinds)

    def keeps_lines(self) -> bool:
        """Whether each part of the data that it has read in full is all that it then writes to."""
        if self.has(Through, Into):
            return False
        if isinstance(legs := self.lines, Legs):
            leaving = [
                step for step in self.store if not (isinstance(step, Gather) and legs.keeps_in_line(step))
            ]
            gathered = {step.axis for step in self.load + leaving if isinstance(step, Gather)}
            return not legs.transposes and gathered <= set(legs.axes)
        return self.lines is not None or not self.has(Gather)  # a tile has the whole of each gathered axis

    def keeps_places(self) -> bool:
        """Whether it can write where it reads."""
        return self.keeps_lines() and self.start == self.end()


def _has(steps: Iterable[Step], *kinds: type) -> bool:
    return any(isinstance(step, kinds) for step in steps)


def _joins(group: list[Step], step: Step) -> bool:
    """Whether one side can apply ``step`` after ``group``.

    A side reads through lenses, gathers and multiplies, takes the real part or the square, and writes through
    lenses, in that order.
    """
    if _has(group, Square):
        return False
    if _has(group, Into):
        return isinstance(step, Into)
    made_real = any(isinstance(each, Convert) and not each.is_complex for each in group)
    gathers = [each for each in group if isinstance(each, Gather)]
    if isinstance(step, Through):  # a lens that splits complex numbers must find them stored as such
        return (
            all(
                isinstance(each, Through if isinstance(step.lens, Parts) else Through | Convert)
                for each in group
            )
            and not made_real
        )
    if isinstance(step, Convert):
        return not (made_real and step.is_complex)
    if isinstance(step, Square):
        return not made_real and not any(each.adds() for each in gathers)
    if isinstance(step, Times):
        return sum(isinstance(each, Times) for each in group) < MOST_FACTORS
    if isinstance(step, Gather):
        return math.prod([len(each.runs) for each in [*gathers, step]]) <= _MOST_BOXES or not gathers
    return True


def _groups(maps: list[Step]) -> list[list[Step]]:
    groups: list[list[Step]] = []
    for step in maps:
        if not groups or not _joins(groups[-1], step):
            groups.append([])
        groups[-1].append(step)
    return groups


def _best_cut(group: list[Step], start: Point, before: Lines, after: Lines) -> int:
    """Where to divide maps between a store and the next load.

    A gather along another axis than the core's keeps the pass from being cut into tiles along it. Apart from
    that, the data should be stored where it is smallest.
    """

    def badness(cut: int) -> tuple[int, int, int]:
        sides = (group[:cut], before), (group[cut:], after)
        foreign = sum(
            isinstance(step, Gather) and step.axis not in lines.axes for maps, lines in sides for step in maps
        )
        return foreign, start.after(*group[:cut]).signal.nbytes, -cut

    return min(range(len(group) + 1), key=badness)


def drafts(steps: list[Step], start: Point) -> list[Draft]:
    passes: list[Draft] = []
    maps: list[Step] = []
    for step in [*steps, None]:
        if step is not None and not isinstance(step, Lines):
            maps.append(step)
            continue
        groups, load, maps = _groups(maps), [], []
        loads = step is not None and bool(groups) and not _has(groups[-1], Into)
        if (
            groups
            and passes
            and isinstance((last := passes[-1]).lines, Lines)
            and not _has(groups[0], Through)
        ):
            shared = step is not None and loads and len(groups) == 1
            cut = _best_cut(groups[0], start, last.lines, step) if step and shared else len(groups[0])
            last.store, rest = groups[0][:cut], groups[0][cut:]
            groups[:1] = [rest] if rest else []
            start = start.after(*last.store)
        if loads and groups:
            load = groups.pop()
        for group in groups:
            passes.append(Draft(start, group))
            start = start.after(*group)
        if step is not None:
            passes.append(Draft(start, load, step))
            start = start.after(*load, step)
    return passes or [Draft(start, [])]
