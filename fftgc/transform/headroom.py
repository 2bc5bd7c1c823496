"""Keeps a long composition within the range of its dtype.

No step normalises, and the scales of all the composed plans are applied together. Six round trips on
256 x 256 x 256 points would overflow single precision before that. So a scale that has grown too far from 1
is moved into the chain, as a power of two, which changes no digit of the result.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from fftgc.transform.chain import Transform
from fftgc.transform.maps import Elementwise, Table, Times
from fftgc.transform.step import Signal, Step, require

_MOST_BITS = {False: 32, True: 128}  # by which a scale may differ from 1, in single and in double precision
_GRAIN = 8  # exponents are multiples of this, so that a scale that varies seldom needs another handle


@dataclasses.dataclass(frozen=True)
class _Number(Table):
    value: float

    def values(self) -> np.ndarray:
        return np.full(self.length, self.value, self.dtype)


class Rescale(Elementwise):
    """Multiplies by ``2 ** bits``. The inverse chain has a scale of its own, and so its own exponent."""

    bits: int
    inverse_bits: int

    def expand(self, x: Signal) -> Sequence[Step]:
        most = 3 * _MOST_BITS[x.double]
        require(max(abs(self.bits), abs(self.inverse_bits)) <= most, "an exponent is out of range")
        return [Times((1,) * len(x.shape), _Number(1, x.dtype, 2.0**self.bits))] if self.bits else []

    def adjoint(self, x: Signal) -> Step:
        return self

    def inverse(self, x: Signal) -> Step:
        return Rescale(self.inverse_bits, self.bits)

    def gain(self, x: Signal) -> float:
        return 2.0 ** (self.bits + self.inverse_bits)

    def divisor(self, x: Signal) -> float:
        return 2.0**self.bits


def safe_scales(chain: Transform) -> tuple[float, float]:
    """The sizes between which neither a scale nor that of the inverse is too far from 1."""
    most = 2.0 ** _MOST_BITS[chain.is_double]
    return max(1, 1 / chain.gain) / most, min(1, 1 / chain.gain) * most


def taking_over(chain: Transform, scale: complex) -> Rescale:
    """The step that brings a chain's scale, and that of its inverse, back to about 1."""
    there, most = math.log2(abs(scale)), _MOST_BITS[chain.is_double]
    back = -there - math.log2(chain.gain)
    return Rescale(*(_GRAIN * round(max(-3 * most, min(bits, 3 * most)) / _GRAIN) for bits in (there, back)))
