"""A chain as three parts: the product with one of its operands, and what comes before and after that."""

from collections.abc import Iterator
from typing import NamedTuple

from fftgc.transform.chain import Transform
from fftgc.transform.fourier import Conjugated
from fftgc.transform.maps import Source, Times
from fftgc.transform.products import Multiply
from fftgc.transform.step import Signal, Step


class Factored(NamedTuple):
    before: Transform
    product: Multiply
    after: Transform


def factored(transform: Transform, operand: int) -> Factored:
    place = [at for at, step in enumerate(transform.steps) if step.takes_operand][operand]
    inner = list(_opened(transform.steps[place], transform.signals[place]))
    at, product = next((at, step) for at, step in enumerate(inner) if isinstance(step, Multiply))
    before = Transform(transform.input, (*transform.steps[:place], *inner[:at]))
    return Factored(
        before, product, Transform(before.output, (*inner[at + 1 :], *transform.steps[place + 1 :]))
    )


def _opened(step: Step, x: Signal) -> Iterator[Step]:
    """The step in parts that have adjoints, of which one is a ``Multiply``."""
    for each in step.expand(x) or ():
        if not (isinstance(each, Times) and isinstance(each.factors, Source)):
            yield each
        elif each.factors.derivation in (None, Conjugated()):
            yield Multiply(each.shape, each.conjugate or each.factors.derivation is not None, each.divide)
        else:
            raise TypeError("the inverse of a short-time transform has no derivative by its window")
