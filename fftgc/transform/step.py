"""A step, and the signal that goes into it."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple, Self, dataclass_transform

import numpy as np

from fftgc.layout import Shape

_REAL: dict[bool, np.dtype] = {False: np.dtype(np.float32), True: np.dtype(np.float64)}
_COMPLEX: dict[bool, np.dtype] = {False: np.dtype(np.complex64), True: np.dtype(np.complex128)}


class Signal(NamedTuple):
    """The shape and dtype of the values between two steps: real or complex, in single or double precision."""

    shape: Shape
    dtype: np.dtype

    @classmethod
    def of(cls, shape: Shape, is_complex: bool, double: bool) -> "Signal":
        return cls(shape, (_COMPLEX if is_complex else _REAL)[double])

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def double(self) -> bool:
        return self.dtype.char in "dD"

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def length(self, axis: int) -> int:
        if not 0 <= axis < len(self.shape):
            raise ValueError(f"shape {self.shape} has no dimension {axis}")
        return self.shape[axis]

    def resized(self, axis: int, *lengths: int) -> "Signal":
        """With these lengths in the place of ``axis``."""
        self.length(axis)
        require(min(lengths) >= 0, "a length cannot be negative")
        return Signal((*self.shape[:axis], *lengths, *self.shape[axis + 1 :]), self.dtype)

    def as_complex(self, is_complex: bool = True) -> "Signal":
        return Signal.of(self.shape, is_complex, self.double)

    def points(self, dims: Shape) -> int:
        """How many elements one transform over ``dims`` takes."""
        if len(set(dims)) < len(dims):
            raise ValueError(f"dims {dims} names a dimension twice")
        for axis in dims:
            if not self.length(axis):
                raise ValueError(f"cannot transform dimension {axis} of shape {self.shape}: its length is 0")
        return math.prod([self.shape[axis] for axis in dims])

    def along(self, axis: int, length: int) -> Shape:
        """The shape of an array that varies along ``axis`` alone, and broadcasts to this signal."""
        return tuple([length if each == axis else 1 for each in range(len(self.shape))])


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


@dataclass_transform(frozen_default=True)
class Step:
    """A linear map on signals. A subclass becomes a frozen dataclass of the fields that it declares.

    In every method, ``x`` is the signal that goes into the step. A step holds no length of an axis that it
    leaves alone, so the same step also serves a slab or a chunk of the signal.
    """

    kinds: ClassVar[dict[str, type["Step"]]] = {}  # by the name that pickles know them by
    name: ClassVar[str] = ""  # for a plan's repr; most steps around a transform have none
    takes_operand: ClassVar[bool] = False  # an array that comes with each call, and is no part of the step

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True)(cls)
        Step.kinds[cls.__name__] = cls

    def but(self, **changes: object) -> Self:
        return type(self)(**{**vars(self), **changes})

    def output(self, x: Signal) -> Signal:
        """Raises ``ValueError`` if the step cannot take ``x``."""
        return x

    def expand(self, x: Signal) -> Sequence["Step"] | None:
        """The simpler steps that compute this one. None for the primitives, which the planner knows."""
        return None

    def adjoint(self, x: Signal) -> "Step":
        raise TypeError(f"{type(self).__name__} has no adjoint")

    def inverse(self, x: Signal) -> "Step":
        """The step that undoes this one as far as it can be undone, but for the factor ``gain``."""
        return self.adjoint(x)

    def gain(self, x: Signal) -> float:
        """What the step and then its ``inverse`` multiply by."""
        return 1

    def touches(self, x: Signal) -> Iterable[int]:
        """The axes along which elements move or mix, or which get another number."""
        return range(len(x.shape))

    def inner_axis(self, axis: int) -> int:
        """The number that an untouched axis has between the step's primitives, and so in its operand."""
        return axis

    def on_slab(self, cuts: dict[int, int]) -> "Step":
        """The step for a slab, in which its output has been cut to these lengths along these axes."""
        return self

    def label(self, normalised: bool) -> str:
        return self.name

    def divisor(self, x: Signal) -> float:
        """What the result is divided by in the transform that the step is named after."""
        return 1
