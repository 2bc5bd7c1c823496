"""The steps that multiply by an array, and those that broadcast and sum."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from fftgc.layout import Shape
from fftgc.transform.fourier import cut
from fftgc.transform.maps import Elementwise, Times
from fftgc.transform.step import Signal, Step, require
from fftgc.transform.views import Broadcast, Into, Through


class Multiply(Elementwise):
    """By the operand, whose ``shape`` is given with every dimension."""

    takes_operand: ClassVar[bool] = True

    shape: Shape
    conjugate: bool = False
    divide: bool = False

    def expand(self, x: Signal) -> Sequence[Step]:
        return [Times(self.shape, conjugate=self.conjugate, divide=self.divide)]

    def adjoint(self, x: Signal) -> Step:
        return self.but(conjugate=not self.conjugate)

    def inverse(self, x: Signal) -> Step:
        return self.but(divide=not self.divide)

    def on_slab(self, cuts: dict[int, int]) -> Step:
        return self.but(shape=cut(self.shape, cuts))

    def label(self, normalised: bool) -> str:
        return "divide" if self.divide else "multiply"


class _ChangesShape(Step):
    shape: Shape

    def output(self, x: Signal) -> Signal:
        require(min(self.shape, default=0) >= 0, "a length cannot be negative")
        return Signal(self.shape, x.dtype)

    def inverse(self, x: Signal) -> Step:
        raise TypeError("a plan that adds, stretches or sums over axes has no inverse")

    def touches(self, x: Signal) -> Iterable[int]:
        return range(max(len(x.shape), len(self.shape)))

    def on_slab(self, cuts: dict[int, int]) -> Step:
        return self.but(shape=cut(self.shape, cuts))


def _broadcast(small: Signal, shape: Shape) -> Broadcast:
    pairs = zip(reversed(small.shape), reversed(shape), strict=False)
    fits = len(small.shape) <= len(shape) and all(n in (1, m) for n, m in pairs)
    require(fits, f"shape {small.shape} does not broadcast to {shape}")
    return Broadcast(small, shape)


class Stretch(_ChangesShape):
    """Broadcasts to ``shape``."""

    def expand(self, x: Signal) -> Sequence[Step]:
        return [Through(_broadcast(x, self.shape))]

    def adjoint(self, x: Signal) -> Step:
        return Sum(x.shape)


class Sum(_ChangesShape):
    """Over the axes along which ``shape`` broadcasts to the signal's."""

    def expand(self, x: Signal) -> Sequence[Step]:
        return [Into(_broadcast(self.output(x), x.shape))]

    def adjoint(self, x: Signal) -> Step:
        return Stretch(x.shape)
