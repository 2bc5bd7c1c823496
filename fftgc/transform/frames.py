"""The steps that cut a signal into overlapping frames, and add frames up again."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from fftgc.layout import Shape
from fftgc.transform.maps import Derivation, Source, Times
from fftgc.transform.moving import resize
from fftgc.transform.products import Multiply
from fftgc.transform.step import Signal, Step, require
from fftgc.transform.views import Broadcast, Diagonals, Into, Through, Windows


class Frames(Step):
    """Axis ``axis`` becomes (frames, ``length``). ``backward`` is the adjoint, the overlap-add."""

    axis: int
    samples: int  # the length of the signal, of which the last few may be in no frame
    length: int
    hop: int
    backward: bool = False

    def _sides(self, x: Signal) -> tuple[Signal, Signal]:
        """The signal and its frames."""
        require(self.hop > 0 and 0 < self.length <= self.samples, "the frames do not fit the signal")
        signal = x
        if self.backward:
            signal = Signal((*x.shape[: self.axis], self.samples, *x.shape[self.axis + 2 :]), x.dtype)
        require(signal.length(self.axis) == self.samples, f"the frames do not suit shape {x.shape}")
        frames = Windows(signal, self.axis, self.length, self.hop).seen()
        require(x == (frames if self.backward else signal), f"the frames do not suit shape {x.shape}")
        return signal, frames

    def output(self, x: Signal) -> Signal:
        return self._sides(x)[not self.backward]

    def expand(self, x: Signal) -> Sequence[Step]:
        """The overlap-add is a sum, so that no two threads ever add to one element.

        Each frame is padded to ``k`` pieces of ``hop`` samples, and ``k - 1`` frames of zeros are put at each
        end. Then every stretch of ``hop`` samples of the result is the sum of ``k`` pieces on a diagonal.
        """
        axis, hop = self.axis, self.hop
        if not self.backward:
            return [Through(Windows(x, axis, self.length, hop))]
        k = -(-self.length // hop)
        rows = x.shape[axis] + k - 1
        steps = resize(x, axis + 1, k * hop) + resize(x, axis, rows + k - 1, k - 1)
        if k > 1:
            diagonals = Diagonals(x.resized(axis + 1, k * hop).resized(axis, rows + k - 1), axis, hop)
            summed = x.resized(axis + 1, hop).resized(axis, rows)
            steps += [Through(diagonals), Into(Broadcast(summed, diagonals.seen().shape))]
        joined = self.output(x).resized(axis, rows * hop)
        return [*steps, Into(Windows(joined, axis, hop, hop)), *resize(joined, axis, self.samples)]

    def adjoint(self, x: Signal) -> Step:
        return self.but(backward=not self.backward)

    def inverse(self, x: Signal) -> Step:
        raise TypeError("a convolution has no inverse")

    def touches(self, x: Signal) -> Iterable[int]:
        return range(self.axis, len(x.shape) + 1)


@dataclasses.dataclass(frozen=True)
class Coverage(Derivation):
    """For each sample, one over the sum of the squares of the window's values on it; 0 if that sum is 0."""

    samples: int
    hop: int

    def __call__(self, values: np.ndarray) -> np.ndarray:
        hop, count = self.hop, (self.samples - values.size) // self.hop + 1
        squares = np.square(values.ravel(), dtype=np.float64)
        pieces = np.pad(squares, (0, -squares.size % hop)).reshape(-1, hop)
        total = np.zeros((count + len(pieces), hop))
        for j, piece in enumerate(pieces):
            total[j : j + count] += piece
        total = total.ravel()[: self.samples]
        weighed = total > 1 / np.finfo(values.dtype).max
        return np.divide(1, total, out=np.zeros_like(total), where=weighed).astype(values.dtype)

    def accepts(self, values: np.ndarray, shape: Shape) -> bool:
        return values.dtype.char in "fd"


class WindowedFrames(Frames):
    """Frames times a window, which is the operand.

    The least-squares inverse is the adjoint, ``normalised`` by the ``Coverage`` of each sample.
    """

    takes_operand: ClassVar[bool] = True

    normalised: bool = False

    def expand(self, x: Signal) -> Sequence[Step]:
        signal, frames = self._sides(x)
        coverage = Source(derivation=Coverage(self.samples, self.hop))
        steps = [
            *[Times(signal.along(self.axis, self.samples), coverage)] * self.normalised,
            Frames(self.axis, self.samples, self.length, self.hop, self.backward),
            Multiply(frames.along(self.axis + 1, self.length)),
        ]
        return steps[::-1] if self.backward else steps

    def inverse(self, x: Signal) -> Step:
        return self.but(backward=not self.backward, normalised=not self.normalised)

    def label(self, normalised: bool) -> str:
        return "overlap-add" if self.backward else "frames"
