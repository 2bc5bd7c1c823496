"""The parts into which the planner divides a Fourier transform, for a backend that fuses passes.

A line of ``n = p q`` points that is too long for the chip takes two passes. Seen as a matrix of ``p`` rows,
its columns are transformed first. Then each row is multiplied by twiddle factors and transformed, and element
``(k, j)`` of the matrix is bin ``k + p j``. So one of the two passes has to transpose, unless a filter turns
round in the second and puts everything back where it was.

A real line of even length is transformed as half as many complex numbers, each a pair of samples. The half
spectrum follows from bins ``k`` and ``-k`` of that, so no line is ever mixed with another.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from fftgc.layout import Shape
from fftgc.transform.maps import Gather
from fftgc.transform.step import Signal, Step

LegOp = Literal["c2c", "r2c", "c2r"]
_OPPOSITE: dict[LegOp, LegOp] = {"c2c": "c2c", "r2c": "c2r", "c2r": "r2c"}


class Leg(NamedTuple):
    """The transform along one axis, or one of its two factors. Lengths count complex numbers."""

    axis: int
    op: LegOp
    length: int
    backward: bool = False  # the exponent is positive; always so for "c2r"
    done: int = 1  # of a second factor, the first
    rest: int = 1  # of a first factor, the second
    transposed: bool = False  # the matrix is, between the two passes
    pitch: int = 0  # if not 0, a filter turns round in this second factor, on a spectrum as in striping.py

    @property
    def others(self) -> int:
        """How many transforms of ``length`` it takes to cover one line."""
        return self.done * self.rest

    @property
    def is_whole(self) -> bool:
        return self.others == 1

    @property
    def points(self) -> int:
        return self.length * self.others

    @property
    def signal_length(self) -> int:
        return self.points * (1 if self.op == "c2c" else 2)

    @property
    def has_half_spectrum(self) -> bool:
        """Whether this is the leg that makes a half spectrum, or that takes one."""
        return (self.op == "r2c" and self.rest == 1) or (self.op == "c2r" and self.done == 1)

    def steps(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """In its input and its output: the step between points, and that between the ``others``."""
        apart, together = (self.others, 1), (1, self.length)
        if self.done == 1:
            return apart, together if self.transposed else apart
        return apart if self.transposed else together, (1, self.pitch) if self.pitch else apart

    def undone(self) -> "Leg":
        transposed = not (self.transposed or self.is_whole)
        return Leg(
            self.axis, _OPPOSITE[self.op], self.length, not self.backward, self.rest, self.done, transposed
        )

    def output(self, x: Signal) -> Signal:
        """Between two passes, a real line has the shape of the end at which a pass can work in place."""
        if self.pitch:
            return x.resized(self.axis, self.done * self.pitch).as_complex()
        if self.op == "c2c":
            return x
        if self.op == "r2c" and (self.rest == 1 or self.transposed):
            return x.resized(self.axis, self.points + 1).as_complex()
        return x.resized(self.axis, self.signal_length).as_complex(False)


def after(legs: tuple[Leg, ...], x: Signal) -> Signal:
    for leg in legs:
        x = leg.output(x)
    return x


class Legs(Step):
    """The core of a fused pass, before its maps and its arrays are known. See ``contract.Fusion``."""

    legs: tuple[Leg, ...]
    middle: tuple[Step, ...] | None = None

    @property
    def axes(self) -> Shape:
        """Those that it has the whole of on the chip."""
        return tuple([leg.axis for leg in self.legs if leg.is_whole])

    @property
    def transposes(self) -> bool:
        return self.middle is None and any(
            not leg.is_whole and leg.steps()[0] != leg.steps()[1] for leg in self.legs
        )

    def keeps_in_line(self, step: Gather) -> bool:
        """Whether this gather of the store shifts each transform of a second factor only within itself."""
        return self.middle is None and any(
            leg.axis == step.axis
            and leg.op == "c2c"
            and leg.done > 1
            and (by := step.shift(leg.points))
            and by % leg.done == 0
            for leg in self.legs
        )

    def bins_taken(self, store: Iterable[Step]) -> int:
        """``Fusion.bins``, if these steps come next."""
        halved = self.legs[0]
        for step in store if halved.op == "r2c" and self.legs[1:] and self.middle is None else ():
            if not isinstance(step, Gather):
                break
            if step.axis == halved.axis:
                return 1 + step.last_read()
        return 0

    def output(self, x: Signal) -> Signal:
        return after(self.legs, x) if self.middle is None else x
