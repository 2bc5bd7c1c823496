"""Recognises the filters in a chain of primitives, whichever plans it was composed of."""

from collections.abc import Iterable

import numpy as np

from fftgc.transform.chain import Transform
from fftgc.transform.fourier import Fourier, RealFourier
from fftgc.transform.maps import CallScale, Conjugate, Gather, Times, layers
from fftgc.transform.step import Signal, Step

_LONGEST_TRACED = 1 << 20  # gathers along a longer axis are not examined for whether they cancel


def _stays_in_place(steps: tuple[Step, ...], x: Signal) -> bool:
    """Whether these maps only multiply each element, whichever way their gathers move it in between.

    Where they keep little of a signal with several axes, it is better to store just that.
    """
    chain = Transform(x, steps)
    if chain.output != x or any(4 * each.nbytes < x.nbytes for each in chain.signals):
        return False
    origins: dict[int, np.ndarray] = {}
    for step, signal in chain:
        if isinstance(step, Gather):
            if signal.shape[step.axis] > _LONGEST_TRACED or step.adds() or len(layers(step.runs, True)) > 1:
                return False
            before, moved = origins.get(step.axis, np.arange(x.shape[step.axis])), np.full(step.length, -1)
            for source, target, _ in step.runs:
                moved[np.arange(target.start, target.stop, target.step)] = before[
                    np.arange(source.start, source.stop, source.step)
                ]
            origins[step.axis] = moved
    return all(((each < 0) | (each == np.arange(len(each)))).all() for each in origins.values())


def filter_middle(chain: Transform, position: int) -> tuple[Step, ...] | None:
    """If the transform at ``position`` begins a filter, the maps between it and its inverse."""
    there = chain.steps[position]
    if isinstance(there, RealFourier) and there.backward:
        return None
    end = position + 1
    while end < len(chain.steps) and isinstance(chain.steps[end], Times | Gather | Conjugate | CallScale):
        end += 1
    middle = chain.steps[position + 1 : end]
    is_filter = chain.steps[end : end + 1] == (there.inverse(chain.signals[position]),)
    return middle if is_filter and _stays_in_place(middle, chain.signals[position + 1]) else None


def _nearest_shifts(chain: Transform, places: Iterable[int]) -> dict[int, tuple[int, int]]:
    """The place and the distance of each axis's first gather, if it is a shift. Any other step ends them."""
    first: dict[int, tuple[int, int]] = {}
    for place in places:
        if not isinstance(step := chain.steps[place], Gather):
            break
        first.setdefault(step.axis, (place, step.shift(chain.signals[place].shape[step.axis])))
    return {axis: found for axis, found in first.items() if found[1]}


def without_opposite_shifts(chain: Transform) -> Transform:
    """A circular filter commutes with a shift. So in ``A.H @ A``, those of a centred transform cancel."""
    for position, (step, x) in enumerate(chain):
        if not isinstance(step, Fourier | RealFourier):
            continue
        before = _nearest_shifts(chain, reversed(range(position)))
        if not before or (middle := filter_middle(chain, position)) is None or Conjugate() in middle:
            continue
        after = _nearest_shifts(chain, range(position + len(middle) + 2, len(chain.steps)))
        pairs = [(before[axis], after[axis], x.shape[axis]) for axis in {*step.dims} & {*before} & {*after}]
        if idle := {place for a, b, n in pairs if a[1] + b[1] == n for place in (a[0], b[0])}:
            steps = tuple([each for place, each in enumerate(chain.steps) if place not in idle])
            return without_opposite_shifts(Transform(chain.input, steps))
    return chain
