"""A transform: a chain of steps on one signal."""

import math
from collections.abc import Callable, Iterable, Iterator

from fftgc.layout import Shape
from fftgc.lazy import lazy
from fftgc.transform.maps import Conjugate, Convert, Source, Times
from fftgc.transform.step import Signal, Step

Keeps = Callable[[Step, Signal], bool]


class Transform:
    """Immutable. Making one checks every step against its signal. It has no scale and no operands."""

    __slots__ = ("__dict__", "_hash", "input", "output", "steps")

    def __init__(self, input: Signal, steps: tuple[Step, ...], _known: tuple[Signal, ...] = ()) -> None:
        self.input, self.steps = input, steps
        signals = _known or (input,)
        for step in steps[len(signals) - 1 :]:
            signals += (step.output(signals[-1]),)
        self.signals = signals
        self.output = signals[-1]
        self._hash = 0

    def __hash__(self) -> int:
        if not self._hash:
            try:
                self._hash = hash((self.input, self.steps))
            except TypeError:  # a tracer's symbolic size, with which it finds no other in a memo
                self._hash = id(self)
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is Transform and self.input == other.input and self.steps == other.steps

    def __repr__(self) -> str:
        return f"Transform(input={self.input!r}, steps={self.steps!r})"

    def __reduce__(self) -> tuple[object, ...]:
        return Transform, (self.input, self.steps)  # without the hash, which differs between processes

    def shrink(self) -> None:
        """Drop all that has been worked out about it. It is worked out again when it is next needed."""
        del self.__dict__

    @lazy
    def signals(self) -> tuple[Signal, ...]:
        """What goes into each step, and last the output."""
        return Transform(self.input, self.steps).signals

    @lazy
    def nbytes(self) -> int:
        """Of the largest signal."""
        return max([x.nbytes for x in self.signals])

    def __iter__(self) -> Iterator[tuple[Step, Signal]]:
        return zip(self.steps, self.signals, strict=False)

    def followed_by(self, *steps: Step) -> "Transform":
        return Transform(self.input, self.steps + steps, self.signals) if steps else self

    def then(self, other: "Transform") -> "Transform":
        """This transform and then the other, which takes its output's shape."""
        return self.followed_by(*converted(self.output, other.input), *other.steps)

    def adjoint(self) -> "Transform":
        return Transform(self.output, tuple([step.adjoint(x) for step, x in self][::-1]))

    def inverse(self) -> "Transform":
        """Undoes this transform but for the factor ``gain``. A ``TypeError`` if a step has no inverse."""
        return Transform(self.output, tuple([step.inverse(x) for step, x in self][::-1]))

    @lazy
    def gain(self) -> float:
        return math.prod([step.gain(x) for step, x in self])

    @lazy
    def dims(self) -> Shape:
        """The dimensions that any step transforms, in the order given."""
        return tuple(dict.fromkeys(axis for step in self.steps for axis in getattr(step, "dims", ())))

    @lazy
    def is_double(self) -> bool:
        return all(x.double for x in self.signals)

    @lazy
    def is_complex_linear(self) -> bool:
        """Whether a complex factor may be applied before the transform or after it, to the same effect."""
        return all(x.is_complex for x in self.signals) and Conjugate() not in self.steps

    @lazy
    def primitives(self) -> "Transform":
        """The same transform in the steps that the planner knows, with each operand numbered."""
        return self.expanded()

    def expanded(self, keeps: Keeps | None = None) -> "Transform":
        """Likewise, but for the steps that ``keeps`` accepts."""
        found: list[Step] = []
        operand = 0
        for step, x in self:
            for each in _expanded([step], x, keeps):
                if isinstance(each, Times) and isinstance(each.factors, Source):
                    each = each.but(factors=each.factors._replace(operand=operand))
                found.append(each)
            operand += step.takes_operand
        return self if tuple(found) == self.steps else Transform(self.input, tuple(found))

    @lazy
    def sources(self) -> dict[Source, Shape]:
        """The arrays that a call multiplies by, in the order in which it passes them, and their shapes."""
        if not any(step.takes_operand for step in self.steps):
            return {}
        products = [step for step in self.primitives.steps if isinstance(step, Times)]
        return {step.factors: step.shape for step in products if isinstance(step.factors, Source)}

    @lazy
    def real_sources(self) -> set[object]:
        """Those that multiply a real signal, and so cannot be complex."""
        return {step.factors for step, x in self.primitives if isinstance(step, Times) and not x.is_complex}

    @lazy
    def batch_axes(self) -> Shape:
        """The axes that no step works along, adds or renumbers."""
        touched = {axis for step, x in self for axis in step.touches(x)}
        return tuple([axis for axis, n in enumerate(self.input.shape) if n > 1 and axis not in touched])


def converted(x: Signal, wanted: Signal) -> list[Step]:
    """The step from one dtype to the other, if they differ."""
    return [] if x.dtype == wanted.dtype else [Convert(wanted.is_complex, wanted.double)]


def _expanded(steps: Iterable[Step], x: Signal, keeps: Keeps | None) -> Iterator[Step]:
    for step in steps:
        simpler = None if keeps and keeps(step, x) else step.expand(x)
        yield from (step,) if simpler is None else _expanded(simpler, x, keeps)
        x = step.output(x)
