"""CuPy arrays, on the caller's current stream."""

import functools
from collections.abc import Hashable
from typing import Any

import cupy
import numpy as np

from fftgc.arrays.adapter import Adapter, Array, Make, Match, Pattern, scalar_bytes, with_whole_scalars
from fftgc.contract import Queue
from fftgc.devices import cuda
from fftgc.devices.handover import handovers
from fftgc.layout import Layout, Shape

_STREAMS = cupy.cuda.Stream, getattr(cupy.cuda, "ExternalStream", cupy.cuda.Stream)
_current_stream, _context = cupy.cuda.get_current_stream, cupy.cuda.driver.ctxGetCurrent
_allocator, _default_pool = cupy.cuda.get_allocator, cupy.get_default_memory_pool
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation


class CupyAdapter(Adapter):
    check_every = 1 << 22  # asking the pool takes as long as a small transform
    gpu_access = cupy.ndarray, _current_stream

    def __init__(self) -> None:
        self._find_ready = cuda.ReadyQueues().find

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

    def is_gpu_batch(self, x: Array) -> bool:
        return bool(x.ndim > 1)

    def queue(self, x: Array) -> cuda.CudaQueue:
        index = x.data.device_id
        stream = _current_stream(index)
        return cuda.CudaQueue(cuda.current_context(index) or cuda.primary_context(index), stream, stream.ptr)

    def locate(self, x: Array) -> tuple[Hashable, int]:
        data = x.data
        return (x.shape, x.dtype, x._c_contiguous or x.strides, data.device_id), data.ptr

    def ready(self, x: Array, device: str) -> Queue | None:
        return self._find_ready(_current_stream(x.data.device_id).ptr, device)

    def matcher(self, pattern: Pattern) -> Match | None:
        """For C-ordered arrays. A small transform takes less time than the calls that this saves."""
        device, kind, out_kind, alignment, out_alignment, allocates, in_place, same_start, clashes = pattern
        shape, dtype, is_dense, index = kind
        out_shape, out_dtype, out_is_dense, _ = out_kind or (None, None, True, None)
        if is_dense is not True or out_is_dense is not True:
            return None
        # The primary context is never freed, so its address identifies it.
        usual = cuda.CudaQueue(cuda.primary_context(index), None, 0)
        context, ndarray, low, high = int(usual.context.handle), cupy.ndarray, clashes.start, clashes.stop

        def match(x: Any, out: Any) -> tuple[int, int, Queue] | None:
            if type(x) is not ndarray or x.shape != shape or not x._c_contiguous:
                return None
            data = x.data
            src = dst = data.ptr
            if (x.dtype is not dtype and x.dtype != dtype) or data.device_id != index or src % alignment:
                return None
            if out is None or out is x:
                if not (allocates if out is None else in_place):
                    return None
            else:
                if type(out) is not ndarray or out.shape != out_shape or not out._c_contiguous:
                    return None
                data = out.data
                dst = data.ptr
                if (
                    (out.dtype is not out_dtype and out.dtype != out_dtype)
                    or data.device_id != index
                    or dst % out_alignment
                    or (dst != src if same_start else low <= dst - src < high)
                ):
                    return None
            if not (cuda.inherited or _current_stream(index).ptr) and _context() == context:
                return src, dst, usual
            queue = self.ready(x, device)
            return None if queue is None else (src, dst, queue)

        return match

    def address(self, x: Array) -> int:
        return x.data.ptr

    def layout(self, x: Array, address: int) -> Layout:
        return with_whole_scalars(super().layout(x, address), address)

    def is_askew(self, x: Array) -> bool:
        """Between two arrays of one dtype in C order, CuPy copies the bytes."""
        return bool(x.data.ptr % scalar_bytes(x.dtype) and x._c_contiguous)

    def empty(self, shape: Shape, dtype: np.dtype, queue: Queue, like: Array = None) -> Array:
        try:
            return cupy.ndarray(shape, dtype)
        except cupy.cuda.runtime.CUDARuntimeError as error:  # only CuPy's pools raise a MemoryError
            if error.status != _OUT_OF_MEMORY:
                raise
            raise MemoryError(str(error)) from None

    def maker(self, shape: Shape, dtype: np.dtype, device: str) -> Make:
        return functools.partial(cupy.ndarray, shape, dtype)

    def owner(self, x: Array) -> object | None:
        """The default pool counts its arrays itself. Any other is watched, and its views keep it alive."""
        return None if getattr(_allocator(), "__self__", None) is _default_pool() else x

    def scratch(self, nbytes: int, queue: Queue) -> Array:
        pool = getattr(_allocator(), "__self__", None)
        if not queue.capture or isinstance(pool, cupy.cuda.MemoryPool):
            return super().scratch(nbytes, queue)
        # A stream-ordered allocation would become part of the graph, which then could be launched only once.
        try:
            memory = cupy.cuda.Memory(nbytes)
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise MemoryError(f"could not allocate scratch for a graph: {error}") from error
        return cupy.ndarray(nbytes, np.uint8, cupy.cuda.MemoryPointer(memory, 0))

    def to_host(self, x: Array) -> np.ndarray:
        queue = self.queue(x)
        queue.synchronize()  # CuPy copies in the primary context, which does not wait for another
        with queue.current():
            return np.asarray(x.get())

    def from_host(self, x: np.ndarray, queue: Queue) -> Array:
        array = self.empty(x.shape, x.dtype, queue)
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
