"""dpnp arrays, on their SYCL queues.

dpnp's public operations record their events in dpctl's order manager, which keeps each queue that it has
seen for good, and whose ``wait`` corrupts the heap when threads share a queue. So this module only reads
that manager, calls dpnp's kernels directly, and finishes each one before it returns.
"""

import atexit
import contextlib
import math
import os
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

import dpctl
import dpctl.memory
import dpnp
import numpy as np
from dpctl.utils import SequentialOrderManager
from dpnp.tensor import _tensor_elementwise_impl, _tensor_impl, usm_ndarray

from fftgc.arrays.adapter import Adapter, Array, Expected, Shape
from fftgc.arrays.host import HostDevice
from fftgc.backend import Device, Queue, load

_refuse_after_fork: Callable[[], None] = load("fftgc_sycl.runtime:refuse_after_fork", "sycl")
_wrap = dpnp.ndarray._create_from_usm_ndarray


# A dpnp view keeps the allocation alive, not the array that it came from, and dpctl's own allocations
# take no weak references. Subclasses do.
class _DeviceBlock(dpctl.memory.MemoryUSMDevice):
    pass


class _SharedBlock(dpctl.memory.MemoryUSMShared):
    pass


class _HostBlock(dpctl.memory.MemoryUSMHost):
    pass


_BLOCKS = {"device": _DeviceBlock, "shared": _SharedBlock, "host": _HostBlock}

_cpu_turn = threading.RLock()
_no_turn = contextlib.nullcontext()


def _turn(native: Any) -> contextlib.AbstractContextManager[Any]:
    """Intel's CPU runtime can deadlock when several threads wait for its kernels, so ours take turns."""
    return _cpu_turn if native.sycl_device.is_cpu else _no_turn


class SyclDevice(Device):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        _refuse_after_fork()
        try:
            device = dpctl.SyclDevice(name.partition(":")[2])
        except dpctl.SyclDeviceCreationError:
            raise ValueError(f"unknown device {name!r}; pass None, an array or a plan's .device") from None
        self._host = HostDevice() if device.is_cpu else None
        self._capacity = self._host.capacity() if self._host else device.global_mem_size

    def capacity(self) -> int:
        return self._capacity

    def trim(self) -> None:
        if self._host:
            self._host.trim()


class SyclQueue(Queue):
    """Its scope is the ``dpctl.SyclQueue``, which is equal only to another that holds the same queue."""

    __slots__ = ()

    def __init__(self, native: Any) -> None:
        _refuse_after_fork()
        self.device = _name_of(native.sycl_device)
        self.scope = self.native = native

    @property
    def space(self) -> Hashable:
        return self.native.sycl_context, self.native.sycl_device

    def synchronize(self) -> None:
        _refuse_after_fork()
        # ``queue.wait`` alone is not enough: it misses the host tasks that another thread's wait has taken.
        manager = SequentialOrderManager._map.get().get(self.native)
        with _turn(self.native):
            for event in () if manager is None else manager.submitted_events:
                event.wait()
            self.native.wait()


def _name_of(device: Any) -> str:
    """A sub-device has no filter string, and shares the memory of the device that it is part of."""
    try:
        return f"sycl:{device.filter_string}"
    except ValueError:
        return _name_of(device.parent_device)


class _Kernels:
    """Runs dpnp's kernels, but not in a daemon thread during exit.

    Each ends with a host task that takes the GIL, which aborts the process once Python is shutting down.
    """

    def __init__(self) -> None:
        self._running: dict[object, int] = {}
        self._exiting: int | None = None
        atexit.register(self._close)
        os.register_at_fork(after_in_child=self._running.clear)

    def run(self, kernel: Callable[..., Any], first: Any, second: Any, queue: Any) -> None:
        call, thread = object(), threading.get_ident()
        try:
            self._running[call] = thread
            if self._exiting not in (None, thread):
                raise SystemExit  # which ends a thread silently
            with _turn(queue):
                for event in kernel(first, second, queue):
                    event.wait()
        finally:
            self._running.pop(call, None)

    def _close(self) -> None:
        self._exiting = threading.get_ident()
        while set(self._running.copy().values()) - {self._exiting}:
            time.sleep(0.001)


_kernels = _Kernels()


class DpnpAdapter(Adapter):
    view = staticmethod(dpnp.ndarray.get_array)

    def coerce(self, x: Any) -> Array:
        if type(x) is dpnp.ndarray:
            return x
        if isinstance(x, dpnp.ndarray):
            return _wrap(x.get_array())
        if isinstance(x, usm_ndarray):
            return _wrap(x[...])  # wrapping changes an array's namespace, so leave the caller's alone
        raise TypeError(f"expected a dpnp array, got {type(x).__name__}")

    def dtype(self, x: Array) -> np.dtype:
        return x.dtype

    def device(self, x: Array) -> str:
        _refuse_after_fork()
        return _name_of(x.sycl_device)

    def queue(self, x: Array) -> Queue:
        return SyclQueue(x.sycl_queue)

    def match(self, expected: Expected, x: Array, out: Array | None) -> Queue | None:
        src = x.get_array()
        queue = SyclQueue(src.sycl_queue)
        if queue.device != expected.device or not self._is_dense(src, expected.shape, expected.dtype):
            return None
        if out is None:
            return queue
        if type(out) is not dpnp.ndarray:
            return None
        dst = out.get_array()
        apart = src._pointer + src.nbytes <= dst._pointer or dst._pointer + dst.nbytes <= src._pointer
        ready = (out is x or apart) and dst.flags.writable and dst.sycl_queue == queue.native
        return queue if ready and self._is_dense(dst, expected.output_shape, expected.output_dtype) else None

    def _is_dense(self, x: Any, shape: Shape, dtype: np.dtype) -> bool:
        return (
            x.shape == shape
            and x.dtype == dtype
            and x.flags.c_contiguous
            and not x._pointer % self.alignment(dtype)
        )

    def layout(self, x: Array) -> tuple[int, Shape]:
        array = x.get_array()
        return array._pointer, tuple(stride * array.itemsize for stride in array.strides)

    def writable(self, x: Array) -> bool:
        return x.flags.writable

    def check_together(self, x: Array, out: Array) -> None:
        """Also finishes the work on the queue of ``out``, which the queue of ``x`` knows nothing of."""
        ours, theirs = self.queue(x), self.queue(out)
        if ours.space != theirs.space:
            raise TypeError(
                "out is in another SYCL context, or on another sub-device, than the input; "
                "allocate it with sycl_queue=x.sycl_queue"
            )
        if ours.native != theirs.native:
            theirs.synchronize()

    def empty(self, shape: Shape, dtype: np.dtype, queue: Queue, like: Array = None) -> Array:
        _refuse_after_fork()
        if dtype.char in "dD" and not queue.native.sycl_device.has_aspect_fp64:
            raise TypeError(
                f"{queue.device} has no double precision; convert the array to float32 or complex64"
            )
        nbytes = max(math.prod(shape), 1) * dtype.itemsize
        allocate = _BLOCKS["device" if like is None else like.usm_type]
        try:
            block = allocate(nbytes, alignment=64, queue=queue.native)
        except (dpctl.memory.USMAllocationError, OverflowError):
            raise MemoryError(f"{queue.device} could not allocate {nbytes} bytes") from None
        return _wrap(usm_ndarray(shape, dtype=dtype, buffer=block))

    def owner(self, x: Array) -> object:
        return x.get_array().usm_data

    def copy(self, dst: Array, src: Array) -> None:
        queue = self.queue(dst)
        queue.synchronize()
        source = src.get_array()
        if source.sycl_queue != queue.native:
            self.queue(src).synchronize()
            source = source.to_device(queue.native)
        _kernels.run(_tensor_impl._copy_usm_ndarray_into_usm_ndarray, source, dst.get_array(), queue.native)

    def scale(self, x: Array, factor: complex) -> None:
        if not x.size:
            return
        queue = self.queue(x)
        scalar = self.from_host(np.array([factor], x.dtype), queue).get_array()
        factors = usm_ndarray(x.shape, dtype=x.dtype, buffer=scalar, strides=(0,) * x.ndim)
        queue.synchronize()
        _kernels.run(_tensor_elementwise_impl._multiply_inplace, x.get_array(), factors, queue.native)

    def to_host(self, x: Array) -> np.ndarray:
        # dpnp's own conversion copies the whole allocation, and returns memory that only SYCL can free.
        dense = self.empty(x.shape, x.dtype, self.queue(x))
        result = np.empty(x.shape, x.dtype)
        if result.size:
            self.copy(dense, x)
            with _turn(x.sycl_queue):
                dense.get_array().usm_data.copy_to_host(result.reshape(-1).view(np.uint8))
        return result

    def from_host(self, x: np.ndarray, queue: Queue) -> Array:
        result = self.empty(x.shape, x.dtype, queue)
        if x.size:
            # dpctl asks for a writable buffer, though it only reads it.
            data = np.require(x, requirements="W").reshape(-1).view(np.uint8)
            with _turn(queue.native):
                result.get_array().usm_data.copy_from_host(data)
        return result

    def continue_on(self, native: Any, x: Array) -> Array:
        if not isinstance(native, dpctl.SyclQueue):
            raise TypeError(f"a dpnp array continues on a dpctl.SyclQueue; got {type(native).__name__}")
        home, target = self.queue(x), SyclQueue(native)
        if home.device != target.device:
            raise TypeError(
                f"the array is on {home.device} and the queue on {target.device}; use x.to_device"
            )
        if home.native == native:
            return x
        if home.native.sycl_context != native.sycl_context:  # neither memory nor events cross contexts
            moved = self.empty(x.shape, x.dtype, target, x)
            self.copy(moved, self.from_host(self.to_host(x), target))
            return moved
        # A barrier would spare the host this wait, but the runtime waits for the host tasks behind a barrier
        # inside its scheduler's lock, and that hangs when other threads submit work.
        home.synchronize()
        view = x.get_array().to_device(native)  # which owns the allocation, as that owns the old queue
        view.flags.writable = x.flags.writable
        return _wrap(view)
