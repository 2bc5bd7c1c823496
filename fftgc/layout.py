"""How an array lies in memory: is it dense, does it overlap, and how can it be cut into slabs. Pure."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np

Shape = tuple[int, ...]
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])  # stands for torch's type, which NumPy lacks

# How the result of a call lies relative to its input. "same": element upon element. "padded": each real line
# at the start of its complex line, as in FFTW's in-place real transform. "tangled": in any other way.
Overlap = Literal["none", "same", "padded", "tangled"]
_ANYWHERE = 1 << 60  # an address with room on both sides
_EFFORT: Any = 1000  # steps of NumPy's search for a shared element, after which it assumes one


def squeezed(shape: Shape) -> Shape:
    """Without the axes of length 1."""
    return tuple([n for n in shape if n != 1])


def dense_strides(shape: Shape, order: Shape, itemsize: int) -> Shape:
    """Of an array without gaps. ``order`` lists its axes from the slowest in memory to the fastest."""
    strides = [0] * len(shape)
    for axis in reversed(order):
        if shape[axis] > 1:
            strides[axis] = itemsize
            itemsize *= shape[axis]
    return tuple(strides)


@functools.lru_cache(maxsize=16)  # a first call asks several times about its two arrays
def c_strides(shape: Shape, itemsize: int) -> Shape:
    return dense_strides(shape, tuple(range(len(shape))), itemsize)


class Layout(NamedTuple):
    """All that matters about an array except its address and its values."""

    shape: Shape
    strides: Shape  # in bytes; 0 on an axis of length 1, so that equal layouts compare equal
    dtype: np.dtype
    aligned: bool = True  # well enough for a transform to read it where it lies

    @classmethod
    def of(cls, shape: Shape, strides: Iterable[int], dtype: np.dtype, aligned: bool = True) -> "Layout":
        kept = [stride if n > 1 else 0 for n, stride in zip(shape, strides, strict=True)]
        return cls(shape, tuple(kept), dtype, aligned)

    @classmethod
    def dense(cls, shape: Shape, dtype: np.dtype, order: Shape | None = None) -> "Layout":
        itemsize = dtype.itemsize
        return cls(
            shape, dense_strides(shape, order, itemsize) if order else c_strides(shape, itemsize), dtype
        )

    def reshaped(self, shape: Shape) -> "Layout":
        """With axes of length 1 added or dropped."""
        strides = iter([stride for n, stride in zip(self.shape, self.strides, strict=True) if n != 1])
        return Layout(shape, tuple([0 if n == 1 else next(strides) for n in shape]), *self[2:])

    def order(self) -> Shape:
        """The axes, from the slowest in memory to the fastest. Broadcast axes keep their place."""
        if len(self.shape) == 1:
            return (0,)
        placed = [axis for axis, stride in enumerate(self.strides) if stride]
        ranked = iter(sorted(placed, key=lambda axis: -abs(self.strides[axis])))
        return tuple([next(ranked) if stride else axis for axis, stride in enumerate(self.strides)])

    def is_dense(self, order: Shape) -> bool:
        """Whether the array is C-contiguous once its axes are put in ``order``."""
        return self.strides == dense_strides(self.shape, order, self.dtype.itemsize)

    def bounds(self) -> tuple[int, int]:
        """The bytes that the array spans, counted from its first element."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return sum([r for r in reaches if r < 0]), sum([r for r in reaches if r > 0]) + self.dtype.itemsize

    def clashes(self, other: "Layout") -> range:
        """The distances, from this array's address to the other's, at which the two may overlap."""
        if 0 in self.shape or 0 in other.shape:
            return range(0)
        (low, high), (other_low, other_high) = self.bounds(), other.bounds()
        return range(low - other_high + 1, high - other_low)

    def overlap(self, other: "Layout", distance: int) -> Overlap:
        """``distance`` is from this array's address to the other's."""
        if distance not in self.clashes(other):
            return "none"
        if distance == 0 and self[:3] == other[:3]:
            return "same"
        if distance == 0 and self.padded_axis(other) is not None:
            return "padded"
        # They may interleave without touching, as the left and the right half of a matrix do.
        touch = np.may_share_memory(self._placed(_ANYWHERE), other._placed(_ANYWHERE + distance), _EFFORT)
        return "tangled" if touch else "none"

    def _placed(self, address: int) -> np.ndarray:
        """An array with this layout, whose elements must not be read."""
        interface = {"shape": self.shape, "strides": self.strides, "typestr": f"|V{self.dtype.itemsize}"}
        return np.asarray(
            SimpleNamespace(__array_interface__={**interface, "data": (address, True), "version": 3})
        )

    def axes_apart(self, other: "Layout", distance: int) -> Shape:
        """The slowest axes, for as long as the two arrays overlap only at equal indices along them."""
        found: list[int] = []
        a, b = self, other
        for axis in self.order() if len(a.shape) == len(b.shape) else ():
            n, stride = a.shape[axis], a.strides[axis]
            if n == 1:
                continue
            if (n, stride) != (b.shape[axis], b.strides[axis]):
                break
            a, b = (each._replace(shape=(*each.shape[:axis], 1, *each.shape[axis + 1 :])) for each in (a, b))
            (low, high), (other_low, other_high) = a.bounds(), b.bounds()
            if max(high, distance + other_high) - min(low, distance + other_low) > abs(stride):
                break
            found.append(axis)
        return tuple(found)

    def padded_axis(self, other: "Layout") -> int | None:
        """The axis of the lines, if at one address each real line would lie within its complex line."""
        real, half = sorted((self, other), key=lambda layout: layout.dtype.kind == "c")
        if (real.dtype.char, half.dtype.char) not in (("f", "F"), ("d", "D")) or len(real.shape) != len(
            half.shape
        ):
            return None
        axes = zip(real.shape, real.strides, half.shape, half.strides, strict=True)
        differing = [axis for axis, sizes in enumerate(axes) if sizes[:2] != sizes[2:]]
        if len(differing) != 1 or half.overlaps_itself():
            return None
        (axis,) = differing
        contiguous = (real.strides[axis], half.strides[axis]) == (real.dtype.itemsize, half.dtype.itemsize)
        return axis if contiguous and real.shape[axis] <= 2 * half.shape[axis] else None

    def overlaps_itself(self) -> bool:
        if 0 in self.shape:
            return False
        itemsize = self.dtype.itemsize
        axes = sorted([(abs(stride), n) for n, stride in zip(self.shape, self.strides, strict=True) if n > 1])
        extent, tangled = itemsize, 0
        for count, (stride, n) in enumerate(axes, 1):
            if stride < itemsize:
                return True
            if stride < extent:
                tangled = count
            extent += stride * (n - 1)
        if not tangled:
            return False
        # Axes that interleave may still miss each other. Only hand-made strides get this far.
        offsets = np.zeros(1, np.int64)
        extent = itemsize
        for stride, n in axes[:tangled]:
            extent += stride * (n - 1)
            if offsets.size * n * itemsize > extent:
                return True
            offsets = np.sort((offsets + stride * np.arange(n)[:, None]).ravel())
        return bool((np.diff(offsets) < itemsize).any())


def offset_of(index: Iterable[int], strides: Iterable[int]) -> int:
    """Where an element lies. Axes that only one of the two has do not count."""
    return sum([i * stride for i, stride in zip(index, strides, strict=False)])


def even_part(total: int, most: int) -> int:
    """The size of the fewest, nearly equal parts of at most ``most``, or of 1."""
    return -(-total // -(-total // max(1, most)))


def slab_shape(shape: Shape, divisible: Iterable[int], elements: int) -> Shape:
    """Shorten the ``divisible`` axes, in turn, until a slab has at most ``elements`` or they are all 1."""
    slab = list(shape)
    for axis in divisible:
        rest = math.prod(slab) // slab[axis]
        slab[axis] = even_part(shape[axis], elements // rest)
    return tuple(slab)


def slabs(shape: Shape, slab: Shape) -> Iterator[tuple[Shape, Shape]]:
    """The index of each slab's first element, and that slab's shape."""
    for corner in itertools.product(*map(range, itertools.repeat(0), shape, slab)):
        yield corner, tuple([min(step, n - i) for i, n, step in zip(corner, shape, slab, strict=True)])
