"""The primitives that see the same memory with other axes, and so move nothing by themselves."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence

from fftgc.layout import Shape
from fftgc.transform.step import Signal, Step


@dataclasses.dataclass(frozen=True)
class Lens(ABC):
    """A way to see the signal ``base``."""

    base: Signal

    @abstractmethod
    def seen(self) -> Signal: ...

    @abstractmethod
    def strides(self, strides: Shape) -> tuple[int, Shape]:
        """The offset and the strides of what is seen, from those of the base."""

    @abstractmethod
    def origins(self) -> Sequence[int | None]:
        """For each axis that is seen, the base's axis that it runs along. None for a new one."""


@dataclasses.dataclass(frozen=True)
class Broadcast(Lens):
    shape: Shape

    def seen(self) -> Signal:
        return Signal(self.shape, self.base.dtype)

    def strides(self, strides: Shape) -> tuple[int, Shape]:
        return 0, (0,) * (len(self.shape) - len(strides)) + strides  # an axis of length 1 has stride 0

    def origins(self) -> Sequence[int | None]:
        return [None] * (len(self.shape) - len(self.base.shape)) + [*range(len(self.base.shape))]


@dataclasses.dataclass(frozen=True)
class Parts(Lens):
    """A complex signal as a real one, with a last axis for the real and the imaginary part."""

    def seen(self) -> Signal:
        return Signal((*self.base.shape, 2), self.base.as_complex(False).dtype)

    def strides(self, strides: Shape) -> tuple[int, Shape]:
        return 0, (*strides, self.base.dtype.itemsize // 2)

    def origins(self) -> Sequence[int | None]:
        return [*range(len(self.base.shape)), None]


@dataclasses.dataclass(frozen=True)
class Windows(Lens):
    """Every whole stretch of ``length`` elements along ``axis``, ``hop`` apart, as two axes."""

    axis: int
    length: int
    hop: int

    def seen(self) -> Signal:
        count = (self.base.shape[self.axis] - self.length) // self.hop + 1
        return self.base.resized(self.axis, count, self.length)

    def strides(self, strides: Shape) -> tuple[int, Shape]:
        return 0, (*strides[: self.axis], self.hop * strides[self.axis], *strides[self.axis :])

    def origins(self) -> Sequence[int | None]:
        return sorted([*range(len(self.base.shape)), self.axis])


@dataclasses.dataclass(frozen=True)
class Diagonals(Lens):
    """Lines up the parts of overlapping frames that belong to the same samples.

    The base has frames along ``axis``, and each frame is ``k`` pieces of ``hop`` samples. Along a new first
    axis ``j``, row ``q`` is piece ``k - 1 - j`` of frame ``q + j``.
    """

    axis: int
    hop: int

    @property
    def pieces(self) -> int:
        return self.base.shape[self.axis + 1] // self.hop

    def seen(self) -> Signal:
        rows = self.base.shape[self.axis] - self.pieces + 1
        shape = self.base.resized(self.axis, rows).resized(self.axis + 1, self.hop).shape
        return Signal((self.pieces, *shape), self.base.dtype)

    def strides(self, strides: Shape) -> tuple[int, Shape]:
        piece = self.hop * strides[self.axis + 1]
        return (self.pieces - 1) * piece, (strides[self.axis] - piece, *strides)

    def origins(self) -> Sequence[int | None]:
        return [None, *range(len(self.base.shape))]


class Through(Step):
    """Reads the base through a lens."""

    lens: Lens

    def output(self, x: Signal) -> Signal:
        return self.lens.seen()


class Into(Step):
    """Writes the base through a lens that sees each element once, or through a ``Broadcast``, to sum."""

    lens: Lens

    def output(self, x: Signal) -> Signal:
        return self.lens.base
