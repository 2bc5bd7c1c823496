"""The steps that pad, cut and shift along one axis."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from fftgc.transform.maps import Run, Table, gather, shift_runs
from fftgc.transform.step import Signal, Step


class AlongAxis(Step):
    axis: int

    def touches(self, x: Signal) -> Iterable[int]:
        return (self.axis,)


class Shift(AlongAxis):
    """Moves element ``i`` to ``i + by``, round the end."""

    by: int

    def expand(self, x: Signal) -> Sequence[Step]:
        n = x.length(self.axis)
        return [gather(self.axis, n, *shift_runs(n, self.by % max(n, 1)))]

    def adjoint(self, x: Signal) -> Step:
        return Shift(self.axis, -self.by)


@dataclasses.dataclass(frozen=True)
class Phases(Table):
    """Multiplying a signal by these shifts its forward transform. For half the length they are signs."""

    by: int

    def values(self) -> np.ndarray:
        phases = np.exp(2j * np.pi / self.length * (np.arange(self.length) * self.by % self.length))
        return np.asarray(phases if self.dtype.kind == "c" else phases.real).astype(self.dtype)


class Resize(AlongAxis):
    """Moves element ``i`` to ``i + offset`` in a line of ``length``, which is zero elsewhere."""

    length: int
    offset: int = 0

    def output(self, x: Signal) -> Signal:
        return x.resized(self.axis, self.length)

    def expand(self, x: Signal) -> Sequence[Step]:
        kept = range(max(0, -self.offset), min(x.shape[self.axis], self.length - self.offset))
        return [
            gather(
                self.axis, self.length, Run(kept, range(kept.start + self.offset, kept.stop + self.offset))
            )
        ]

    def adjoint(self, x: Signal) -> Step:
        return Resize(self.axis, x.shape[self.axis], -self.offset)


class ResizeSpectrum(AlongAxis):
    """Removes or inserts the highest frequencies, which lie in the middle of a spectrum."""

    length: int

    def output(self, x: Signal) -> Signal:
        return x.resized(self.axis, self.length)

    def expand(self, x: Signal) -> Sequence[Step]:
        before, after = x.shape[self.axis], self.length
        kept = min(before, after)
        positive, negative = range((kept + 1) // 2), kept // 2
        ends = Run(range(before - negative, before), range(after - negative, after))
        return [gather(self.axis, after, Run(positive, positive), ends)]

    def adjoint(self, x: Signal) -> Step:
        return ResizeSpectrum(self.axis, x.shape[self.axis])


def resize(x: Signal, axis: int, length: int, offset: int = 0) -> list[Step]:
    """``Resize``, unless that would change nothing."""
    return [] if (length, offset) == (x.shape[axis], 0) else [Resize(axis, length, offset)]
