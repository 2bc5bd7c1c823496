"""The Fourier transforms, which are primitives, and the filter. None is normalised."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from fftgc.layout import Shape, squeezed
from fftgc.transform.maps import Derivation, Run, Source, Times, gather
from fftgc.transform.step import Signal, Step, require


class Separable(Step):
    """A transform that can be taken along each of its ``dims`` in turn."""

    dims: Shape

    def touches(self, x: Signal) -> Iterable[int]:
        return self.dims

    def gain(self, x: Signal) -> float:
        return x.points(self.dims)

    def over(self, dims: Shape) -> "Separable":
        """The part of the transform along some of its dims."""
        return self.but(dims=dims)

    def sequence(self) -> tuple[int | None, int | None]:
        """The one of its dims that must be taken first, and the one that must be last."""
        return None, None


class Fourier(Separable):
    backward: bool = False  # the exponent is positive

    def output(self, x: Signal) -> Signal:
        require(x.is_complex, "a complex transform needs a complex signal")
        x.points(self.dims)
        return x

    def adjoint(self, x: Signal) -> Step:
        return Fourier(self.dims, not self.backward)

    def label(self, normalised: bool) -> str:
        return ("i" if normalised else "b") * self.backward + "fft"

    def divisor(self, x: Signal) -> float:
        return self.gain(x) if self.backward else 1


class RealFourier(Separable):
    """From a real signal to its half spectrum, or backward. It halves the last of ``dims``.

    Most bins of the half spectrum stand for their mirror images too. The backward transform counts those
    twice, and the adjoint of the forward one must count them once. So they are multiplied by ``2 ** weight``,
    and taking the adjoint changes the weight by one.
    """

    length: int  # of the real signal along the halved dimension
    backward: bool = False
    weight: int = 0

    def output(self, x: Signal) -> Signal:
        require(self.dims, "a real transform needs at least one dimension to halve")
        require(
            x.is_complex == self.backward and self.length > 0 and abs(self.weight) < 1024,
            "not a real transform",
        )
        x.points(self.dims)
        lengths = self.length, self.length // 2 + 1
        if x.shape[self.dims[-1]] != lengths[self.backward]:
            raise ValueError(f"a length of {self.length} does not suit {x.shape}")
        return x.resized(self.dims[-1], lengths[not self.backward]).as_complex(not self.backward)

    def expand(self, x: Signal) -> Sequence[Step] | None:
        if not self.weight:
            return None
        bins, paired = self.length // 2 + 1, range(1, (self.length + 1) // 2)
        first, last = range(1), range(paired.stop, bins)
        weigh = gather(
            self.dims[-1], bins, Run(first, first), Run(paired, paired, 2.0**self.weight), Run(last, last)
        )
        return (weigh, self.but(weight=0)) if self.backward else (self.but(weight=0), weigh)

    def adjoint(self, x: Signal) -> Step:
        return self.but(backward=not self.backward, weight=self.weight + (1 if self.backward else -1))

    def inverse(self, x: Signal) -> Step:
        return RealFourier(self.dims, self.length, not self.backward, -self.weight)

    def gain(self, x: Signal) -> float:
        return x.points(self.dims[:-1]) * self.length

    def over(self, dims: Shape) -> Separable:
        return self.but(dims=dims) if self.dims[-1] in dims else Fourier(dims, self.backward)

    def sequence(self) -> tuple[int | None, int | None]:
        return (None, self.dims[-1]) if self.backward else (self.dims[-1], None)

    def label(self, normalised: bool) -> str:
        return "weighted " * bool(self.weight) + ("i" if normalised else "b") * self.backward + "rfft"

    def divisor(self, x: Signal) -> float:
        return self.gain(x) if self.backward else 1


def forward(x: Signal, dims: Shape) -> Fourier | RealFourier:
    """The transform that suits the signal's dtype."""
    return Fourier(dims) if x.is_complex else RealFourier(dims, x.length(dims[-1]) if dims else 0)


@dataclasses.dataclass(frozen=True)
class Conjugated(Derivation):
    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values.conj())

    def accepts(self, values: np.ndarray, shape: Shape) -> bool:
        return squeezed(values.shape) == squeezed(shape)


def cut(shape: Shape, cuts: dict[int, int]) -> Shape:
    """The shape of the factors for a slab."""
    return tuple([min(n, cuts.get(axis, n)) for axis, n in enumerate(shape)])


class Filter(Step):
    """A transform, a multiplication by a constant response, and the way back."""

    name: ClassVar[str] = "filter"
    takes_operand: ClassVar[bool] = True

    dims: Shape
    shape: Shape  # of the response, with every dimension
    conjugate: bool = False

    def expand(self, x: Signal) -> Sequence[Step]:
        there = forward(x, self.dims)
        # The fused kernels cannot conjugate, so the adjoint has a copy of the response to itself.
        response = Source(derivation=Conjugated() if self.conjugate else None)
        return there, Times(self.shape, response), there.inverse(x)

    def adjoint(self, x: Signal) -> Step:
        return self.but(conjugate=not self.conjugate)

    def inverse(self, x: Signal) -> Step:
        raise TypeError("a filter or a convolution has no inverse; plan a filter with 1 / response")

    def touches(self, x: Signal) -> Iterable[int]:
        return self.dims

    def on_slab(self, cuts: dict[int, int]) -> Step:
        return self.but(shape=cut(self.shape, cuts))

    def divisor(self, x: Signal) -> float:
        return x.points(self.dims)
