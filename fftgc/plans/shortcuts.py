"""``launch.direct`` for a call that is just like the last, with the adapter's part written out.

A small transform takes less time than the few Python calls that this saves. A shortcut returns None,
having written nothing, for whatever it does not recognise.
"""

from collections.abc import Callable
from threading import get_ident
from time import monotonic
from typing import TYPE_CHECKING, Any

from fftgc.arrays.adapter import Adapter, Array
from fftgc.lifetime.descriptor import Lease

if TYPE_CHECKING:
    from fftgc.plans.operation import Operation

Shortcut = Callable[[Any, Any, float, Lease | None], Array | None]  # (x, out, scale, lease)


def none(x: Any, out: Any, scale: float, lease: Lease | None) -> None:
    return None


def make(op: "Operation", adapter: Adapter, x: Array) -> Shortcut:
    """For the library of ``x``. It makes no large result, since that must be counted."""
    maker = _MAKERS.get(type(x).__module__)
    return maker(op, op.output_bytes >= adapter.large) if maker else none


def _for_numpy(op: "Operation", large: bool) -> Shortcut:
    entry = op.backend.numpy_entry(op.shape, op.dtype, op.output_shape, op.output_dtype, op.backward)
    if entry is None:
        return none
    recent, store, backward = op.recent, op.store, op.backward

    def call(x: Any, out: Any, scale: float, lease: Lease | None) -> Array | None:
        handle = recent[out is x]
        if (large and out is None) or (lease is not None and lease not in handle.owners):
            return None
        pins, me = handle.pins, get_ident()
        try:
            pins.append(me)
            if handle.loans[backward] or (result := entry(handle.execute, x, out, scale)) is None:
                return None
        except MemoryError as error:
            if out is x:
                raise op.half_done(error) from error
            return None
        finally:
            pins.remove(me)
        handle.used = monotonic()
        if lease is None:
            store.cache_hits += 1
        return result

    return call


def _for_cupy(op: "Operation", large: bool) -> Shortcut:
    import cupy

    from fftgc.arrays import cuda

    shape, dtype, output_shape, output_dtype = op.shape, op.dtype, op.output_shape, op.output_dtype
    before, after, alignment = -op.output_bytes, op.input_bytes, op.complex_dtype.itemsize
    recent, store, backward, index = op.recent, op.store, op.backward, int(op.device.partition(":")[2])
    ndarray, current_stream = cupy.ndarray, cupy.cuda.get_current_stream
    current_context, is_capturing = cupy.cuda.driver.ctxGetCurrent, cuda.is_capturing
    # Only for the primary context, which is never freed and so is known by its address.
    primary = cuda.primary_context(index)
    address, scope, last = int(primary.handle), primary.id, cuda.CudaQueue(primary, None, 0)

    def call(x: Any, out: Any, scale: float, lease: Lease | None) -> Array | None:
        nonlocal last
        if type(x) is not ndarray or x.dtype is not dtype or x.shape != shape or not x._c_contiguous:
            return None
        handle, data = recent[out is x], x.data
        src = dst = data.ptr
        if data.device_id != index or src % alignment:
            return None
        if out is None:
            if large:
                return None
        elif out is not x:
            if type(out) is not ndarray or out.dtype is not output_dtype or out.shape != output_shape:
                return None
            data = out.data
            dst = data.ptr
            if (
                not out._c_contiguous
                or data.device_id != index
                or dst % alignment
                or before < dst - src < after
            ):
                return None
        pins, me = handle.pins, get_ident()
        try:
            pins.append(me)
            execute = handle.execute
            if execute is None or handle.loans[backward] or (lease and lease not in handle.owners):
                return None
            queue, stream = last, current_stream(index).ptr
            if (
                handle.scope != scope
                or current_context() != address
                or (stream and any(is_capturing(stream)))
            ):
                return None
            if stream != queue.stream:
                queue = last = cuda.CudaQueue(primary, current_stream(index), stream)
                queue.native = None  # remembering the queue must not keep the stream alive
            if out is None:
                out = ndarray(output_shape, output_dtype)
                dst = out.data.ptr
            handle.used = monotonic()
            execute(src, dst, backward, scale, None, None, queue)
        except MemoryError as error:
            if out is x:
                raise op.half_done(error) from error
            return None
        finally:
            pins.remove(me)
        if lease is None:
            store.cache_hits += 1
        return out

    return call


def _for_torch(op: "Operation", large: bool) -> Shortcut:
    """Only for a new result of a CUDA tensor that autograd is not following."""
    if large or op.device == "cpu":
        return none
    import torch

    from fftgc.arrays import cuda
    from fftgc.arrays.torch import TO_TORCH, is_plain

    shape, dtype, output_shape, output_dtype = (
        op.shape,
        TO_TORCH[op.dtype],
        op.output_shape,
        TO_TORCH[op.output_dtype],
    )
    recent, store, backward, index = op.recent, op.store, op.backward, int(op.device.partition(":")[2])
    alignment, current_stream = op.complex_dtype.itemsize, torch._C._cuda_getCurrentRawStream
    empty_like, primary = torch.empty_like, cuda.primary_context(index)
    last = cuda.CudaQueue(primary, None, 0)

    def call(x: Any, out: Any, scale: float, lease: Lease | None) -> Array | None:
        nonlocal last
        if out is not None or not is_plain(x) or x.dtype is not dtype or x.shape != shape:
            return None
        if (
            not x.is_cuda
            or x.get_device() != index
            or not x.is_contiguous()
            or (src := x.data_ptr()) % alignment
            or not src
        ):
            return None
        handle = recent[False]
        pins, me = handle.pins, get_ident()
        try:
            pins.append(me)
            execute = handle.execute
            if execute is None or handle.loans[backward] or (lease and lease not in handle.owners):
                return None
            queue, stream = last, current_stream(index)
            if not cuda.context_id(None)[1] == handle.scope == primary.id:
                return None
            if stream and any(cuda.is_capturing(stream)):
                return None
            if stream != queue.stream:
                queue = last = cuda.CudaQueue(primary, None, stream)
            out = (
                x.new_empty(output_shape, dtype=output_dtype) if dtype is not output_dtype else empty_like(x)
            )
            handle.used = monotonic()
            execute(src, out.data_ptr(), backward, scale, None, None, queue)
        except (MemoryError, torch.OutOfMemoryError):
            return None
        finally:
            pins.remove(me)
        if lease is None:
            store.cache_hits += 1
        return out

    return call


_MAKERS = {"numpy": _for_numpy, "cupy": _for_cupy, "torch": _for_torch}
