"""NumPy arrays, and whatever ``numpy.asarray`` takes."""

import functools
import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from fftgc.arrays.adapter import Adapter, Make
from fftgc.contract import Queue
from fftgc.devices.host import HOST_QUEUE
from fftgc.devices.work_areas import work_areas
from fftgc.layout import Layout, Shape

_DLPACK_HOST = (1, 3, 11)  # plain memory, and memory pinned by CUDA and by ROCm
_BYTE = np.dtype(np.uint8)


class NumpyAdapter(Adapter):
    def coerce(self, x: Any) -> np.ndarray:
        if any(cls.__name__ == "MaskedArray" for cls in type(x).__mro__):
            raise TypeError("a masked array has no transform; choose values for the gaps with x.filled()")
        if not isinstance(x, np.ndarray) and _is_on_a_device(x):
            raise TypeError(
                f"{type(x).__module__}.{type(x).__name__} is on a device where fftgc takes only CuPy, dpnp "
                "and torch arrays; convert it with from_dlpack, or copy it to the host yourself"
            )
        return np.asarray(x)

    def dtype(self, x: np.ndarray) -> np.dtype:
        return x.dtype

    def device(self, x: np.ndarray) -> str:
        return "cpu"

    def signature(self, x: np.ndarray) -> Hashable:
        return x.shape, x.dtype

    def queue(self, x: np.ndarray) -> Queue:
        return HOST_QUEUE

    def locate(self, x: np.ndarray) -> tuple[Hashable, int]:
        return (x.shape, x.dtype, x.strides), x.ctypes.data

    def ready(self, x: np.ndarray, device: str) -> Queue | None:
        return HOST_QUEUE

    def claim(self, x: np.ndarray, out: np.ndarray) -> bool:
        return out.flags.writeable

    def address(self, x: np.ndarray) -> int:
        return x.ctypes.data

    def layout(self, x: np.ndarray, address: int) -> Layout:
        return Layout.of(x.shape, x.strides, x.dtype, x.flags.aligned)

    def is_aligned(self, x: np.ndarray) -> bool:
        return x.flags.aligned

    def alignment(self, dtype: np.dtype) -> int:
        return dtype.alignment

    def writable(self, x: np.ndarray) -> bool:
        return x.flags.writeable

    def empty(self, shape: Shape, dtype: np.dtype, queue: Queue, like: Any = None) -> np.ndarray:
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes < self.large:
            return np.empty(shape, dtype)
        block = np.empty(nbytes + 64, _BYTE)
        return np.ndarray(shape, dtype, block, -block.ctypes.data % 64)

    def scratch(self, nbytes: int, queue: Queue) -> np.ndarray:
        return work_areas.take(nbytes)

    def maker(self, shape: Shape, dtype: np.dtype, device: str) -> Make | None:
        is_small = math.prod(shape) * dtype.itemsize < self.large
        return functools.partial(np.empty, shape, dtype) if is_small else None

    def owner(self, x: np.ndarray) -> object:
        return x if x.base is None else x.base

    def roll(self, x: np.ndarray, shifts: Shape, axes: Shape) -> np.ndarray:
        return np.roll(x, shifts, axes) if axes else x.copy()

    def to_host(self, x: np.ndarray) -> np.ndarray:
        return x

    def from_host(self, x: np.ndarray, queue: Queue) -> np.ndarray:
        return x


def _is_on_a_device(x: Any) -> bool:
    if hasattr(x, "__cuda_array_interface__") or hasattr(x, "__sycl_usm_array_interface__"):
        return True
    return hasattr(x, "__dlpack_device__") and x.__dlpack_device__()[0] not in _DLPACK_HOST
