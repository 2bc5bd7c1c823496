"""The same transform, for each of a batch of signals that lie along a new first axis."""

from collections.abc import Container, Iterator
from itertools import accumulate, count
from typing import Any

from fftgc.layout import Shape
from fftgc.transform.chain import Transform
from fftgc.transform.frames import WindowedFrames
from fftgc.transform.products import Stretch, Sum
from fftgc.transform.step import Signal, Step


def batched(transform: Transform, size: int, varying: Container[int]) -> Transform:
    """The operands in the places ``varying`` have that axis too.

    Broadcasting puts new axes in front, where they would come before the batch's. So if the chain adds or
    sums away any, each signal that lacks them gets axes of length 1 after the batch's in their place.
    """
    steps = list(_with_operands(transform, varying))
    signals = Transform(transform.input, tuple([step for step, _ in steps])).signals
    growth = [
        len(y.shape) - len(x.shape) if isinstance(step, Stretch | Sum) else 0
        for (step, _), x, y in zip(steps, signals, signals[1:], strict=False)
    ]
    added = [0, *accumulate(growth)]
    leads = [(size, *(1,) * (max(added) - each)) for each in added]
    moved = [_behind(lead, *each) for lead, each in zip(leads[1:], steps, strict=True)]
    return Transform(Signal((*leads[0], *transform.input.shape), transform.input.dtype), tuple(moved))


def _with_operands(transform: Transform, varying: Container[int]) -> Iterator[tuple[Step, bool]]:
    """Each step, and whether its operand varies. A window can do so only in a step of its own."""
    places = count()
    for step, x in transform:
        varies = step.takes_operand and next(places) in varying
        if varies and isinstance(step, WindowedFrames):
            yield from ((each, each.takes_operand) for each in step.expand(x))
        else:
            yield step, varies


def _behind(lead: Shape, step: Step, varies: bool) -> Step:
    """The step for an output that has these lengths in front."""
    fields = vars(step)
    changes: dict[str, Any] = {}
    if "axis" in fields:
        changes["axis"] = fields["axis"] + len(lead)
    if "dims" in fields:
        changes["dims"] = tuple([axis + len(lead) for axis in fields["dims"]])
    if "shape" in fields:
        is_shared = step.takes_operand and not varies
        changes["shape"] = (*((1,) * len(lead) if is_shared else lead), *fields["shape"])
    return step.but(**changes)
