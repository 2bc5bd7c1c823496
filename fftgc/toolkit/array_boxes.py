"""Runs a box with the in-place operations of an array library, a bounded slab at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from fftgc.contract import aligned
from fftgc.layout import Layout, Shape, offset_of, slab_shape, slabs
from fftgc.toolkit.boxes import Box

Operation = Literal["copy", "add", "multiply", "divide"]


class ArrayBoxes(ABC):
    """One for each call. Its scratch holds two slabs: the values, and a factor."""

    slab_elements: int

    @abstractmethod
    def array(self, address: int, layout: Layout) -> Any: ...

    @abstractmethod
    def apply(self, operation: Operation, dst: Any, src: Any) -> None:
        """``dst = dst <operation> src``, for arrays of one shape. Only a copy converts the dtype."""

    @abstractmethod
    def constant(self, value: complex, like: Any) -> Any:
        """An array like ``like`` that has this value everywhere."""

    @abstractmethod
    def sum(self, dst: Any, src: Any, axes: int) -> None:
        """Over the first ``axes`` axes."""

    @classmethod
    def _slab(cls, box: Box) -> Shape:
        axes = range(len(box.shape))
        return slab_shape(
            box.shape, [*axes[box.summed : -1], *axes[: box.summed], axes[-1]], cls.slab_elements
        )

    @classmethod
    def scratch_bytes(cls, box: Box) -> int:
        return (
            0
            if _works_in_result(box)
            else 2 * aligned(math.prod(cls._slab(box)) * _working_dtype(box).itemsize)
        )

    def run(self, box: Box, addresses: Sequence[int], scale: complex, scratch: int) -> None:
        gain = box.gain * scale
        # Slabs keep the data in a cache between operations. Zeroing, or one product in place, needs none.
        is_one_product = len(box.arrays) == 3 and addresses[0] == addresses[1] and gain == 1
        is_whole = _works_in_result(box) and (len(box.arrays) == 1 or is_one_product)
        slab = box.shape if is_whole else self._slab(box)
        for corner, shape in slabs(box.shape, slab):
            places = [
                (
                    address + offset_of(corner, each.view.strides),
                    Layout(shape, each.view.strides, each.view.dtype),
                )
                for address, each in zip(addresses, box.arrays, strict=True)
            ]
            self._run_slab(box._replace(add=box.add or any(corner[: box.summed])), places, gain, scratch, box)

    def _run_slab(
        self, box: Box, places: list[tuple[int, Layout]], gain: complex, scratch: int, whole: Box
    ) -> None:
        (result_at, result), shape = places[0], places[0][1].shape
        result = Layout(shape[box.summed :], result.strides[box.summed :], result.dtype)
        if len(places) == 1:
            dst = self.array(result_at, result)
            return self.apply("copy", dst, self.constant(0, dst))
        direct, dense = _works_in_result(whole), Layout.dense(shape, _working_dtype(box))
        values = places[0] if direct else (scratch, dense)
        spare = scratch + aligned(math.prod(shape) * dense.dtype.itemsize), dense
        if values != places[1]:
            self._load(values, places[1], box.arrays[1].conjugate)
        for factor, place in zip(box.arrays[2:], places[2:], strict=True):
            if not direct:
                self._load(spare, place, factor.conjugate)
            self.apply(
                "divide" if factor.divide else "multiply",
                self.array(*values),
                self.array(*place if direct else spare),
            )
        self._scale(values, gain)
        if direct:
            return None
        if box.square:
            parts = [self.array(*part) for part in _parts(*values)]
            for part in parts:
                self.apply("multiply", part, part)
            for part in parts[1:]:  # by way of a copy, since dpnp refuses arrays that interleave
                self.apply("copy", copy := self.array(*_parts(*spare)[0]), part)
                self.apply("add", parts[0], copy)
        if result.dtype.kind != "c":
            values = _parts(*values)[0]
        total = self.array(*values)
        if box.summed:
            total = self.array(spare[0], Layout.dense(result.shape, values[1].dtype))
            self.sum(total, self.array(*values), box.summed)
        self.apply("add" if box.add else "copy", self.array(result_at, result), total)

    def _load(self, dst: tuple[int, Layout], src: tuple[int, Layout], conjugate: bool) -> None:
        self.apply("copy", self.array(*dst), self.array(*src))
        if conjugate and src[1].dtype.kind == "c":
            self._scale(_parts(*dst)[1], -1.0)

    def _scale(self, place: tuple[int, Layout], gain: complex) -> None:
        if gain == 1:
            return
        address, layout = place
        if not gain.imag and layout.dtype.kind == "c":  # a complex product would turn an infinity into a NaN
            part = _parts(*place)[0][1].dtype
            layout = Layout((*layout.shape, 2), (*layout.strides, part.itemsize), part)
        array = self.array(address, layout)
        self.apply("multiply", array, self.constant(gain if gain.imag else gain.real, array))


def _parts(address: int, layout: Layout) -> list[tuple[int, Layout]]:
    """The real parts, and the imaginary ones if there are any."""
    if layout.dtype.kind != "c":
        return [(address, layout)]
    real = np.dtype(f"{layout.dtype.byteorder}f{layout.dtype.itemsize // 2}")
    return [(address + k * real.itemsize, layout._replace(dtype=real)) for k in (0, 1)]


def _working_dtype(box: Box) -> np.dtype:
    dst = box.arrays[0].view.dtype
    is_complex = box.gain.imag or any(each.view.dtype.kind == "c" for each in box.arrays)
    return np.dtype(("FD" if is_complex else "fd")[dst.char in "dD"])


def _works_in_result(box: Box) -> bool:
    """Whether the values can be made where they belong, from factors that need no preparation."""
    dtype = _working_dtype(box)
    ready = all(each.view.dtype == dtype and not each.conjugate for each in box.arrays[2:])
    plain = not (box.summed or box.square or box.add or any(each.conjugate for each in box.arrays[1:2]))
    return len(box.arrays) == 1 or (plain and ready and box.arrays[0].view.dtype == dtype)
