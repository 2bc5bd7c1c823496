"""A convolution with a short kernel, as a filter on overlapping blocks."""

import math
from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

from fftgc.layout import Shape
from fftgc.transform.chain import Transform
from fftgc.transform.fourier import Filter, cut
from fftgc.transform.frames import Frames
from fftgc.transform.moving import resize
from fftgc.transform.step import Signal, Step, require

_ALIGNMENT = 8  # samples. Rows of blocks start at multiples of this, so they are moved in whole words.


class Blocks(NamedTuple):
    """Along one axis."""

    length: int
    lead: int  # samples that come before the first value that a block keeps
    hop: int
    number: int

    @classmethod
    def of(cls, length: int, behind: int, ahead: int, kept: int, aligned: bool) -> "Blocks":
        """Their hop is 0 if the kernel leaves no room."""
        unit = _ALIGNMENT if aligned else 1
        hop = max(0, length // unit - -(-behind // unit) - -(-ahead // unit)) * unit
        return cls(length, -(-behind // unit) * unit, hop, -(-kept // hop) if hop else 0)

    @property
    def samples(self) -> int:
        return (self.number - 1) * self.hop + self.length


class OverlapSave(Step):
    """Filters overlapping blocks, and keeps of each the values that nothing has wrapped round into.

    The operand is the spectrum, at the length of a block, of a kernel by which value ``i`` of the result
    depends on the samples from ``i - behind`` to ``i + ahead`` alone. That makes the adjoint a step of this
    kind too, with no sums over blocks. All but ``shape`` have one entry for each of ``dims``.
    """

    name: ClassVar[str] = "filter"
    takes_operand: ClassVar[bool] = True

    dims: Shape
    shape: Shape  # of the response, with every dimension
    lengths: Shape  # of a block
    behind: Shape
    ahead: Shape
    kept: Shape  # the lengths of the result
    conjugate: bool = False

    def blocks(self, x: Signal) -> dict[int, Blocks]:
        fields = sorted(zip(self.dims, self.lengths, self.behind, self.ahead, self.kept, strict=True))
        return {each[0]: Blocks.of(*each[1:], aligned=each[0] == len(x.shape) - 1) for each in fields}

    def leading_zeros(self, blocks: Blocks) -> int:
        return blocks.lead

    def output(self, x: Signal) -> Signal:
        require(
            x.points(self.dims) and all(each.number for each in self.blocks(x).values()),
            "there are no blocks",
        )
        for axis, n in zip(self.dims, self.kept, strict=True):
            x = x.resized(axis, n)
        return x

    def expand(self, x: Signal) -> Sequence[Step]:
        """Cutting an axis into blocks renumbers the later axes, so the last is cut first and joined last."""
        along, shape, chain = self.blocks(x), self.shape, Transform(x, ())
        for axis, each in along.items():
            chain = chain.followed_by(*resize(x, axis, each.samples, self.leading_zeros(each)))
        for axis, each in reversed(along.items()):
            chain = chain.followed_by(Frames(axis, each.samples, each.length, each.hop))
            shape = *shape[:axis], 1, *shape[axis:]
        within = {axis: axis + 1 + k for k, axis in enumerate(along)}
        chain = chain.followed_by(
            *Filter(tuple([within[axis] for axis in self.dims]), shape, self.conjugate).expand(chain.output)
        )
        for axis, each in along.items():
            chain = chain.followed_by(*resize(chain.output, within[axis], each.hop, -each.lead))
        for axis, each in along.items():
            chain = chain.followed_by(Frames(axis, each.number * each.hop, each.hop, each.hop, backward=True))
        for axis, n in zip(self.dims, self.kept, strict=True):
            chain = chain.followed_by(*resize(chain.output, axis, n))
        return chain.steps

    def adjoint(self, x: Signal) -> Step:
        kept = tuple([x.shape[axis] for axis in self.dims])
        return self.but(behind=self.ahead, ahead=self.behind, kept=kept, conjugate=not self.conjugate)

    def inverse(self, x: Signal) -> Step:
        raise TypeError("a convolution has no inverse")

    def touches(self, x: Signal) -> Iterable[int]:
        return self.dims

    def inner_axis(self, axis: int) -> int:
        return axis + sum(each < axis for each in self.dims)

    def on_slab(self, cuts: dict[int, int]) -> Step:
        return self.but(shape=cut(self.shape, cuts))

    def divisor(self, x: Signal) -> float:
        return math.prod(self.lengths)
