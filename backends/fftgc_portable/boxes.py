"""Boxes in NumPy's operations."""

import types
from typing import Any

import numpy as np

from fftgc.layout import BFLOAT16, Layout
from fftgc.toolkit.array_boxes import ArrayBoxes, Operation


def array_at(address: int, layout: Layout) -> np.ndarray:
    interface = {"data": (address, False), "shape": layout.shape, "strides": layout.strides, "version": 3}
    array = np.asarray(types.SimpleNamespace(__array_interface__={**interface, "typestr": layout.dtype.str}))
    return array.view(BFLOAT16) if layout.dtype.kind == "V" else array


class NumpyBoxes(ArrayBoxes):
    slab_elements = 1 << 14

    def array(self, address: int, layout: Layout) -> np.ndarray:
        return array_at(address, layout)

    def apply(self, operation: Operation, dst: np.ndarray, src: Any) -> None:
        if operation != "copy":
            getattr(np, operation)(dst, src, out=dst)
        elif src.dtype == BFLOAT16:  # the upper half of a float32
            dst[...] = (src["bfloat16"].astype(np.uint32) << 16).view(np.float32)
        else:
            dst[...] = src

    def constant(self, value: complex, like: np.ndarray) -> Any:
        return like.dtype.type(value)

    def sum(self, dst: np.ndarray, src: np.ndarray, axes: int) -> None:
        dst[...] = src.sum(tuple(range(axes)), np.promote_types(src.dtype, np.float64))
