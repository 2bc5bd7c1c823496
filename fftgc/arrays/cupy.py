"""CuPy arrays, on the caller's current stream."""

import math
import operator
from collections.abc import Hashable
from typing import Any

import cupy
import numpy as np

from fftgc.arrays import cuda
from fftgc.arrays.adapter import Adapter, Array, Expected, Shape
from fftgc.arrays.handover import handovers
from fftgc.backend import Queue

_STREAMS = cupy.cuda.Stream, getattr(cupy.cuda, "ExternalStream", cupy.cuda.Stream)
_current_stream = cupy.cuda.get_current_stream


class CupyAdapter(Adapter):
    large = 1 << 22  # the pool counts every array, so this only spaces out the checks
    slab = 1 << 28
    view = operator.attrgetter("data.ptr")

    def coerce(self, x: Any) -> Array:
        if not isinstance(x, cupy.ndarray):
            raise TypeError(f"cannot transform a {type(x).__name__}; it is not a CuPy array")
        return x if type(x) is cupy.ndarray else x.view(type=cupy.ndarray)

    def dtype(self, x: Array) -> np.dtype:
        dtype: np.dtype = x.dtype
        return dtype

    def device(self, x: Array) -> str:
        return cuda.device_name(x.data.device_id)

    def signature(self, x: Array) -> Hashable:
        return x.shape, x.dtype, x.data.device_id

    def queue(self, x: Array) -> cuda.CudaQueue:
        index = x.data.device_id
        stream = _current_stream(index)
        return cuda.CudaQueue(cuda.current_context(index) or cuda.primary_context(index), stream, stream.ptr)

    def match(self, expected: Expected, x: Array, out: Array | None) -> Queue | None:
        data = x.data
        start, index, alignment = data.ptr, data.device_id, expected.complex_dtype.itemsize
        if x.shape != expected.shape or x.dtype != expected.dtype or not x._c_contiguous or start % alignment:
            return None
        if out is not None:
            if type(out) is not cupy.ndarray or out.shape != expected.output_shape:
                return None
            target = out.data
            apart = target.ptr - start
            if (
                out.dtype != expected.output_dtype
                or not out._c_contiguous
                or target.device_id != index
                or apart % alignment
                or (-expected.output_bytes < apart < expected.input_bytes and out is not x)
            ):
                return None
        context = cuda.current_context(index)
        if context is None or context.device != expected.device:
            return None
        stream = _current_stream(index)
        return cuda.CudaQueue(context, stream, stream.ptr)

    def layout(self, x: Array) -> tuple[int, Shape]:
        return x.data.ptr, x.strides

    def empty(self, shape: Shape, dtype: np.dtype, queue: Queue, like: Array = None) -> Array:
        return cupy.ndarray(shape, dtype)

    def scratch(self, shape: Shape, dtype: np.dtype, queue: Queue, like: Array = None) -> Array:
        pool = getattr(cupy.cuda.get_allocator(), "__self__", None)
        if not queue.capture or isinstance(pool, cupy.cuda.MemoryPool):
            return self.empty(shape, dtype, queue)
        # A stream-ordered allocation would become part of the graph, which then could be launched only once.
        try:
            memory = cupy.cuda.Memory(math.prod(shape) * dtype.itemsize)
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise MemoryError(f"could not allocate scratch for a graph: {error}") from error
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))

    def result(self, expected: Expected, queue: Queue, like: Array) -> Array:
        return cupy.ndarray(expected.output_shape, expected.output_dtype)

    def to_host(self, x: Array) -> np.ndarray:
        queue = self.queue(x)
        queue.synchronize()  # CuPy copies in the primary context, which does not wait for another
        with queue.current():
            return np.asarray(x.get())

    def from_host(self, x: np.ndarray, queue: Queue) -> Array:
        array = cupy.ndarray(x.shape, x.dtype)
        array.data.copy_from_host_async(x.ctypes.data, x.nbytes)  # cupy.array would switch the context
        queue.synchronize()
        return array

    def keep(self, x: Array, home: Any, queue: Any) -> None:
        if (queue.stream != home.stream or queue.stream == cuda.PER_THREAD) and not queue.capture:
            handovers.add(x, home, queue, submitted=True)

    def continue_on(self, native: Any, x: Array) -> Array:
        if not isinstance(native, _STREAMS):
            raise TypeError(f"CuPy arrays continue on a cupy.cuda.Stream; got {type(native).__name__}")
        source = self.queue(x)
        if native.device_id not in (-1, x.data.device_id):
            raise TypeError(f"the array is on {source.device}, and the stream on cuda:{native.device_id}")
        cuda.order_after(source, native.ptr)
        if not source.capture:
            with source.current():
                handovers.add(x, source, cuda.CudaQueue(source.context, native, native.ptr))
        return x
