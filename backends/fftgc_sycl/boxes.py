"""Boxes in dpnp's kernels. The shim has no device code of its own."""

import types
from typing import Any

import dpctl.memory
import numpy as np
from dpnp.tensor import _tensor_elementwise_impl, _tensor_impl, _tensor_reductions_impl, usm_ndarray

from fftgc.devices.sycl import SyclQueue, kernels
from fftgc.layout import Layout
from fftgc.toolkit.array_boxes import ArrayBoxes, Operation

_KERNELS = {
    "copy": _tensor_impl._copy_usm_ndarray_into_usm_ndarray,
    "add": _tensor_elementwise_impl._add_inplace,
    "multiply": _tensor_elementwise_impl._multiply_inplace,
    "divide": _tensor_elementwise_impl._divide_inplace,
}


class DpnpBoxes(ArrayBoxes):
    slab_elements = 1 << 19  # each operation costs a submission

    def __init__(self, queue: SyclQueue) -> None:
        self.queue = queue.native

    def array(self, address: int, layout: Layout) -> Any:
        (low, high), itemsize = layout.bounds(), layout.dtype.itemsize
        interface = {"data": (address + low, False), "shape": (high - low,), "typestr": "|u1", "version": 1}
        memory = types.SimpleNamespace(
            __sycl_usm_array_interface__={**interface, "syclobj": self.queue, "strides": None}
        )
        strides = tuple([stride // itemsize for stride in layout.strides])
        return usm_ndarray(
            layout.shape,
            layout.dtype,
            strides=strides,
            buffer=dpctl.memory.as_usm_memory(memory),
            offset=-low // itemsize,
        )

    def apply(self, operation: Operation, dst: Any, src: Any) -> None:
        kernels.run(
            _KERNELS[operation], *((src, dst) if operation == "copy" else (dst, src)), queue=self.queue
        )

    def constant(self, value: complex, like: Any) -> Any:
        memory = dpctl.memory.MemoryUSMShared(like.itemsize, queue=self.queue)
        np.ndarray((), like.dtype, memory)[...] = value
        return usm_ndarray(like.shape, like.dtype, strides=(0,) * like.ndim, buffer=memory)

    def sum(self, dst: Any, src: Any, axes: int) -> None:
        last = [*range(axes, src.ndim), *range(axes)]
        moved = usm_ndarray(
            [src.shape[k] for k in last],
            src.dtype,
            strides=[src.strides[k] for k in last],
            buffer=src.usm_data,
        )
        kernels.run(_tensor_reductions_impl._sum_over_axis, moved, axes, dst, queue=self.queue)
