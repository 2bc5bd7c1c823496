"""Keeps a long chain from overflowing.

No step normalises, so the values grow with each transform until the plan's scale is applied. Six round trips
on 256 x 256 x 256 points would exceed single precision. So part of the scale is applied on the way, in powers
of two, which change no digit of the result.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from fftgc.transform.chain import Transform
from fftgc.transform.maps import Elementwise, Table, Times
from fftgc.transform.step import Signal, Step, require

_MOST_BITS = {False: 32, True: 256}  # of growth, in single and in double precision


@dataclasses.dataclass(frozen=True)
class _Number(Table):
    value: float

    def values(self) -> np.ndarray:
        return np.full(self.length, self.value, self.dtype)


class Attenuate(Elementwise):
    """Divides by ``2 ** bits``. So does its inverse, since the values also grow on the way back."""

    bits: int

    def expand(self, x: Signal) -> Sequence[Step]:
        require(0 < self.bits < 2 * _MOST_BITS[x.double], "an attenuation is out of range")
        return [Times((1,) * len(x.shape), _Number(1, x.dtype, 2.0**-self.bits))]

    def adjoint(self, x: Signal) -> Step:
        return self

    def gain(self, x: Signal) -> float:
        return 4.0**-self.bits

    def divisor(self, x: Signal) -> float:
        return 2.0**-self.bits


def with_headroom(chain: Transform) -> tuple[Transform, float]:
    """The chain with its attenuations placed anew, and the factor for its scale that makes up for them."""
    most = _MOST_BITS[all(x.double for x in chain.signals)]
    steps: list[Step] = []
    grown, added = 0.0, 0
    for step, x in chain:
        if isinstance(step, Attenuate):
            added -= step.bits
            continue
        growth = math.log2(step.growth(x))
        if growth and grown + growth > most and (bits := int(grown)):
            steps.append(Attenuate(bits))
            grown, added = grown - bits, added + bits
        steps.append(step)
        grown += growth
    return chain if tuple(steps) == chain.steps else Transform(chain.input, tuple(steps)), 2.0**added
