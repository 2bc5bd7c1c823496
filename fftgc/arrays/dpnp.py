"""dpnp arrays, on their SYCL queues."""

import math
from collections.abc import Hashable
from typing import Any

import dpctl
import dpctl.memory
import dpnp
import numpy as np
from dpnp.tensor import _tensor_impl, usm_ndarray

from fftgc.arrays.adapter import Adapter, Array
from fftgc.contract import Queue
from fftgc.devices.sycl import SyclQueue, kernels, name_of, require_double, turn
from fftgc.devices.sycl_runtime import refuse_after_fork
from fftgc.layout import Shape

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


class DpnpAdapter(Adapter):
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
        refuse_after_fork()
        return name_of(x.sycl_device)

    def queue(self, x: Array) -> Queue:
        return SyclQueue(x.sycl_queue)

    def locate(self, x: Array) -> tuple[Hashable, int]:
        array = x.get_array()
        return (array.shape, array.dtype, array.strides), array._pointer

    def ready(self, x: Array, device: str) -> Queue | None:
        queue = SyclQueue(x.sycl_queue)
        return queue if queue.device == device else None

    def claim(self, x: Array, out: Array) -> bool:
        return bool(out.flags.writable and out.sycl_queue == x.sycl_queue)

    def address(self, x: Array) -> int:
        return int(x.get_array()._pointer)

    def strides(self, x: Array) -> Shape:
        array = x.get_array()
        return tuple(stride * array.itemsize for stride in array.strides)

    def writable(self, x: Array) -> bool:
        return x.flags.writable

    def check_together(self, x: Array, other: Array, name: str) -> None:
        """Also finishes the work on the queue of ``other``, which the queue of ``x`` knows nothing of."""
        ours, theirs = self.queue(x), self.queue(other)
        if ours.space != theirs.space:
            raise TypeError(
                f"{name} is in another SYCL context, or on another sub-device, than the input; "
                "allocate it with sycl_queue=x.sycl_queue"
            )
        if ours.native != theirs.native:
            theirs.synchronize()

    def empty(self, shape: Shape, dtype: np.dtype, queue: Queue, like: Array = None) -> Array:
        refuse_after_fork()
        if dtype.char in "dD":
            require_double(queue)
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
        kernels.run(
            _tensor_impl._copy_usm_ndarray_into_usm_ndarray, source, dst.get_array(), queue=queue.native
        )

    def to_host(self, x: Array) -> np.ndarray:
        # dpnp's own conversion copies the whole allocation, and returns memory that only SYCL can free.
        dense = self.empty(x.shape, x.dtype, self.queue(x))
        result = np.empty(x.shape, x.dtype)
        if result.size:
            self.copy(dense, x)
            with turn(x.sycl_queue):
                dense.get_array().usm_data.copy_to_host(result.reshape(-1).view(np.uint8))
        return result

    def from_host(self, x: np.ndarray, queue: Queue) -> Array:
        result = self.empty(x.shape, x.dtype, queue)
        if x.size:
            # dpctl asks for a writable buffer, though it only reads it.
            data = np.require(x, requirements="W").reshape(-1).view(np.uint8)
            with turn(queue.native):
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
