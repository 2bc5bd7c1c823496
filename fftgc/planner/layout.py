"""Questions about strides: is an array dense, does it overlap, and how can it be cut into slabs."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fftgc.backend import even_part

Shape = tuple[int, ...]


class Layout(NamedTuple):
    address: int
    strides: Shape  # in bytes
    shape: Shape
    itemsize: int

    def order(self) -> Shape:
        """The axes, from the slowest in memory to the fastest. Broadcast axes keep their place."""
        placed = [axis for axis, n in enumerate(self.shape) if n > 1 and self.strides[axis]]
        ranked = iter(sorted(placed, key=lambda axis: -abs(self.strides[axis])))
        return tuple(next(ranked) if axis in placed else axis for axis in range(len(self.shape)))

    def is_dense(self, order: Shape) -> bool:
        """Whether the array is C-contiguous once its axes are put in ``order``."""
        stride = self.itemsize
        for axis in reversed(order):
            if self.shape[axis] > 1 and self.strides[axis] != stride:
                return False
            stride *= self.shape[axis]
        return True

    def bounds(self) -> tuple[int, int]:
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        return self.address + low, self.address + high + self.itemsize

    def may_overlap(self, other: "Layout") -> bool:
        (low, high), (other_low, other_high) = self.bounds(), other.bounds()
        return low < other_high and other_low < high

    def coincides(self, other: "Layout") -> bool:
        """Whether each element lies exactly where the other's does."""
        steps = zip(self.shape, self.strides, other.strides, strict=True)
        same_start = (self.address, self.shape, self.itemsize) == (other.address, other.shape, other.itemsize)
        return same_start and all(n == 1 or mine == theirs for n, mine, theirs in steps)

    def overlaps_itself(self) -> bool:
        if 0 in self.shape:
            return False
        axes = sorted((abs(stride), n) for n, stride in zip(self.shape, self.strides, strict=True) if n > 1)
        extent, tangled = self.itemsize, 0
        for count, (stride, n) in enumerate(axes, 1):
            if stride < self.itemsize:
                return True
            if stride < extent:
                tangled = count
            extent += stride * (n - 1)
        # Axes that interleave may still miss each other. Only hand-made strides get this far.
        offsets = np.zeros(1, np.int64)
        extent = self.itemsize
        for stride, n in axes[:tangled]:
            extent += stride * (n - 1)
            if offsets.size * n * self.itemsize > extent:
                return True
            offsets = np.sort((offsets + stride * np.arange(n)[:, None]).ravel())
        return bool((np.diff(offsets) < self.itemsize).any())


def slab_shape(shape: Shape, divisible: Shape, elements: int) -> Shape:
    """Shorten the ``divisible`` axes, in turn, until a slab has at most ``elements`` or they are all 1."""
    slab = list(shape)
    for axis in divisible:
        rest = math.prod(slab) // slab[axis]
        slab[axis] = even_part(shape[axis], elements // rest)
    return tuple(slab)


def slabs(shape: Shape, slab: Shape) -> Iterator[tuple[tuple[slice, ...], Shape]]:
    """The index and the shape of each slab. An axis that is not cut is indexed whole."""
    cuts = [
        [(slice(None), n)]
        if step == n
        else [(slice(i, i + step), min(step, n - i)) for i in range(0, n, step)]
        for n, step in zip(shape, slab, strict=True)
    ]
    for parts in itertools.product(*cuts):
        yield tuple(part[0] for part in parts), tuple(part[1] for part in parts)
