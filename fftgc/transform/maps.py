"""The primitives that move or multiply elements. A pass applies them while it loads or stores."""

import dataclasses
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fftgc.layout import Shape
from fftgc.transform.step import Signal, Step, require


def common(a: range, b: range) -> range:
    """The numbers in both, in ascending order."""
    a, b = (each if each.step > 0 else each[::-1] for each in (a, b))
    if a and b:
        step, low = math.lcm(a.step, b.step), max(a[0], b[0])
        for first in range(low, low + step):
            if first in a and first in b:
                return range(first, min(a[-1], b[-1]) + 1, step)
    return range(0)


class Run(NamedTuple):
    """The elements at ``source``, times ``gain``, go to ``target``."""

    source: range
    target: range
    gain: complex = 1.0


class Gather(Step):
    """A sparse matrix along one axis. Runs with the same target add up, and what none reaches is zero."""

    axis: int
    length: int
    runs: tuple[Run, ...]

    def output(self, x: Signal) -> Signal:
        return x.resized(self.axis, self.length)

    def touches(self, x: Signal) -> Iterable[int]:
        return (self.axis,)

    def adds(self) -> bool:
        return any(common(a.target, b.target) for a, b in itertools.combinations(self.runs, 2))

    def shift(self, n: int) -> int:
        """How far it moves a line of ``n`` round the end, if that is all that it does. Otherwise 0."""
        by = self.runs[0].target.start if self.runs and self.length == n else 0
        return by if self.runs == shift_runs(n, by) else 0

    def last_read(self) -> int:
        """The highest index that any run reads, or 0 if there are no runs."""
        return max([max(run.source[0], run.source[-1]) for run in self.runs], default=0)


def shift_runs(n: int, by: int) -> tuple[Run, Run]:
    return Run(range(n - by), range(by, n)), Run(range(n - by, n), range(by))


def gather(axis: int, length: int, *runs: Run) -> Gather:
    return Gather(axis, length, tuple([run for run in runs if run.source]))


def layers(runs: Iterable[Run], sources: bool) -> list[list[Run]]:
    """Groups of runs, within each of which no two have a source in common, or else no two a target."""
    found: list[list[Run]] = []
    side = 0 if sources else 1
    for run in runs:
        free = (each for each in found if not any(common(run[side], other[side]) for other in each))  # type: ignore[arg-type]
        if (layer := next(free, None)) is None:
            found.append(layer := [])
        layer.append(run)
    return found


@dataclasses.dataclass(frozen=True)
class Table(ABC):
    """Values that follow from these fields alone. They are committed and released with a handle."""

    length: int
    dtype: np.dtype

    @abstractmethod
    def values(self) -> np.ndarray: ...

    @property
    def nbytes(self) -> int:
        return self.length * self.dtype.itemsize


class SharedTable(Table):
    """Marks a pass whose code should serve many lengths, and so have none of the table's built in."""


@dataclasses.dataclass(frozen=True)
class Derivation(ABC):
    """Makes another array of a constant operand, once, on the host."""

    @abstractmethod
    def __call__(self, values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def accepts(self, values: np.ndarray, shape: Shape) -> bool:
        """Whether it can make an array of that shape from these values, which come from a pickle."""


class Source(NamedTuple):
    """One of a plan's operands, or an array that is derived from it."""

    operand: int = 0  # its place among the operands, which ``Transform`` fills in
    derivation: Derivation | None = None


class Times(Step):
    """Multiplies by an array.

    ``shape`` has the signal's rank, and is the array's but for axes of length 1.
    """

    shape: Shape
    factors: Source | Table = Source()
    conjugate: bool = False
    divide: bool = False
    is_striped: bool = False  # so is the signal, and ``shape`` counts the rows' elements; see ``Leg.pitch``

    def output(self, x: Signal) -> Signal:
        fits = len(self.shape) == len(x.shape) and all(
            n in (1, m) for n, m in zip(self.shape, x.shape, strict=True)
        )
        require(fits, f"factors of shape {self.shape} do not broadcast to {x.shape}")
        return x


class Elementwise(Step):
    def touches(self, x: Signal) -> Iterable[int]:
        return ()


class Convert(Elementwise):
    """To another dtype. A real one takes the real part."""

    is_complex: bool
    double: bool

    def output(self, x: Signal) -> Signal:
        return Signal.of(x.shape, self.is_complex, self.double)

    def adjoint(self, x: Signal) -> Step:
        return Convert(x.is_complex, x.double)


class Conjugate(Elementwise):
    def adjoint(self, x: Signal) -> Step:
        return self


class Square(Elementwise):
    """The squared magnitude. It is not linear, so it only ever ends a chain."""

    def output(self, x: Signal) -> Signal:
        return x.as_complex(False)


class CallScale(Elementwise):
    """Multiplies by the scale that comes with each call."""
