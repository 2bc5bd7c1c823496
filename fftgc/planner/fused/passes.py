"""Gives the maps of a chain to the loads and the stores of its fused passes, and finishes those passes."""

import itertools
import math

from fftgc.contract import INPUT, OUTPUT, Core, Framing, Fusion, Map, Op, Pass, Side, View
from fftgc.planner.fuse import Draft, Point, drafts
from fftgc.planner.lower import Lines
from fftgc.planner.problem import Problem
from fftgc.planner.sides import maps_of, seen
from fftgc.transform.legs import Legs, after
from fftgc.transform.maps import Convert, Gather, Square, Times, layers
from fftgc.transform.step import Signal, Step
from fftgc.transform.views import Into, Parts, Through, Windows

_MOST_FACTORS = 4  # that one side multiplies by
_MOST_ACCESSES = 4  # that one side makes for an element, if its gathers add elements up or repeat them


def _is_small(steps: list[Step], sources: bool) -> bool:
    accesses = math.prod([len(layers(step.runs, sources)) for step in steps if isinstance(step, Gather)])
    return accesses <= _MOST_ACCESSES and sum(isinstance(step, Times) for step in steps) <= _MOST_FACTORS


def _is_real_only_last(steps: list[Step]) -> bool:
    """A side takes the real part once, at its end."""
    kinds = [step.is_complex for step in steps if isinstance(step, Convert)]
    return kinds == sorted(kinds, reverse=True)


def _can_load(steps: list[Step]) -> bool:
    """Any lens may come first, where it only changes the view's strides. Later, only frames may."""
    for place, step in enumerate(steps):
        if isinstance(step, Lines | Into | Square):
            return False
        if isinstance(step, Through) and not isinstance(step.lens, Windows):
            leading = Through if isinstance(step.lens, Parts) else Through | Convert
            if not all(isinstance(each, leading) for each in steps[:place]):
                return False
    return _is_small(steps, sources=False) and _is_real_only_last(steps)


def _can_store(steps: list[Step], x: Signal) -> bool:
    """A store must write each element exactly once, so it can neither add nor fill in zeros."""
    for place, step in enumerate(steps):
        if isinstance(step, Lines | Through):
            return False
        if isinstance(step, Gather) and (
            step.adds() or sum(len(run.target) for run in step.runs) < step.length
        ):
            return False
        if isinstance(step, Square) and not x.is_complex and Convert in map(type, steps[:place]):
            return False
        if isinstance(step, Into) and not isinstance(step.lens, Windows):
            is_last = all(isinstance(each, Into) for each in steps[place:])
            if not (is_last and isinstance(step.lens, Parts)):
                return False
        x = step.output(x)
    return _is_small(steps, sources=True) and _is_real_only_last(steps)


def _divide(steps: list[Step], start: Point, before: Legs | None, following: Legs | None) -> tuple[int, int]:
    """Of the steps between two fused cores: where the first one's store ends, and the other's load begins."""
    places = range(len(steps) + 1)
    ends = [end for end in places if not end or (before and _can_store(steps[:end], start.signal))]
    begins = [at for at in places if at == len(steps) or (following and _can_load(steps[at:]))]

    def badness(cut: int) -> tuple[int, int, int]:
        """Store the data where it is smallest. A gather along another axis rules out a pass in place."""
        foreign = sum(
            isinstance(step, Gather) and step.axis not in [leg.axis for leg in core.legs]
            for maps, core in ((steps[:cut], before), (steps[cut:], following))
            if core
            for step in maps
        )
        return start.after(*steps[:cut]).signal.nbytes, foreign, cut

    if shared := set(ends) & set(begins):
        cut = min(shared, key=badness)
        return cut, cut
    return max(ends), min([at for at in begins if at > max(ends)])


def fused_drafts(steps: list[Step], start: Point) -> list[Draft]:
    """``drafts``, for steps among which there may be ``Legs``."""
    passes: list[Draft] = []
    waiting: list[Step] = []
    before = None
    for step in [*steps, None]:
        if step is not None and not isinstance(step, Legs):
            waiting.append(step)
            continue
        end, begin = _divide(waiting, start, before, step) if before or step else (0, len(waiting))
        if before:
            passes[-1].store = waiting[:end]
        if end < begin or not (before or step):
            passes += drafts(waiting[end:begin], start.after(*waiting[:end]))
        if step is not None:
            passes.append(Draft(start.after(*waiting[:begin]), waiting[begin:], step))
            start = start.after(*waiting, step)
        before, waiting = step, []
    return passes


def _side(problem: Problem, view: View, steps: list[Step], x: Signal, is_load: bool) -> Side:
    given = {INPUT: problem.src, OUTPUT: problem.dst}.get(view.buffer)  # type: ignore[arg-type]
    view = view._replace(aligned=given is None or given.aligned)
    from_memory = steps if is_load else steps[::-1]
    outer = list(itertools.takewhile(lambda step: isinstance(step, Through | Into | Convert), from_memory))
    for step in outer:
        if isinstance(step, Through | Into):
            view = seen(view, step.lens)
    inner = range(len(outer), len(steps)) if is_load else range(len(steps) - len(outer))
    maps: list[Map] = []
    for place, step in enumerate(steps):
        if place in inner and isinstance(step, Through | Into):
            lens = step.lens
            assert isinstance(lens, Windows)
            maps.append(Framing(lens.axis, lens.seen().shape[lens.axis], lens.length, lens.hop))
        else:
            maps += maps_of(problem, [step], x)
        x = step.output(x)
    return Side(view, tuple(maps))


def fused_pass(problem: Problem, solver: str, draft: Draft, src: View, dst: View) -> Pass:
    assert isinstance(draft.lines, Legs)
    legs, middle = draft.lines.legs, draft.lines.middle
    x, order = draft.start.after(*draft.load)
    maps = None if middle is None else maps_of(problem, middle, after(legs, x))
    fusion = Fusion(x, legs, maps, draft.lines.bins_taken(draft.store))
    load = _side(problem, src, draft.load, draft.start.signal, is_load=True)
    store = _side(problem, dst, draft.store, draft.lines.output(x), is_load=False)

    op: Op = next((leg.op for leg in legs if leg.op != "c2c"), "c2c")
    if middle is not None:
        op = "filter" if op == "c2c" else "rfilter"
    ordered = sorted(legs, key=lambda leg: order.index(leg.axis))
    lengths = tuple([leg.signal_length // leg.others for leg in ordered])
    batch = [1 if axis in [leg.axis for leg in legs] else x.shape[axis] for axis in order]
    inner = math.prod(batch[order.index(ordered[-1].axis) :])
    outer = math.prod(batch) * math.prod([leg.others for leg in legs]) // inner
    return Pass(
        load, Core(op, outer, lengths, inner, x.double, legs[0].backward, solver=solver, fusion=fusion), store
    )
