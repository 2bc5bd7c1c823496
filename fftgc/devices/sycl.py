"""SYCL devices and queues, and a safe way to run dpnp's kernels on them.

dpnp's public operations record their events in dpctl's order manager, which keeps each queue that it has
seen for good, and whose ``wait`` corrupts the heap when threads share a queue. So fftgc only reads
that manager, calls dpnp's kernels directly, and finishes each one before it goes on.
"""

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

import dpctl
from dpctl.utils import SequentialOrderManager

from fftgc.contract import Device, Queue
from fftgc.devices.host import HostDevice
from fftgc.devices.sycl_runtime import refuse_after_fork

_cpu_turn = threading.RLock()
_no_turn = contextlib.nullcontext()


def turn(native: Any) -> contextlib.AbstractContextManager[Any]:
    """Intel's CPU runtime can deadlock when several threads wait for its kernels, so ours take turns."""
    return _cpu_turn if native.sycl_device.is_cpu else _no_turn


class SyclDevice(Device):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        refuse_after_fork()
        try:
            device = dpctl.SyclDevice(name.partition(":")[2])
        except dpctl.SyclDeviceCreationError:
            raise ValueError(f"unknown device {name!r}; pass None, an array or a plan's .device") from None
        self._native = device
        self._host = HostDevice() if device.is_cpu else None
        self._capacity = self._host.capacity() if self._host else device.global_mem_size

    def capacity(self) -> int:
        return self._capacity

    def queue(self) -> Queue:
        return SyclQueue(dpctl.get_device_cached_queue(self._native))

    def trim(self) -> None:
        if self._host:
            self._host.trim()


class SyclQueue(Queue):
    """Its scope is the ``dpctl.SyclQueue``, which is equal only to another that holds the same queue."""

    __slots__ = ()

    def __init__(self, native: Any) -> None:
        refuse_after_fork()
        self.device = name_of(native.sycl_device)
        self.scope = self.native = native

    @property
    def space(self) -> Hashable:
        return self.native.sycl_context, self.native.sycl_device

    def synchronize(self) -> None:
        refuse_after_fork()
        # ``queue.wait`` alone is not enough: it misses the host tasks that another thread's wait has taken.
        manager = SequentialOrderManager._map.get().get(self.native)
        with turn(self.native):
            for event in () if manager is None else manager.submitted_events:
                event.wait()
            self.native.wait()


def name_of(device: Any) -> str:
    """A sub-device has no filter string, and shares the memory of the device that it is part of."""
    try:
        return f"sycl:{device.filter_string}"
    except ValueError:
        return name_of(device.parent_device)


def require_double(queue: Queue) -> None:
    if not queue.native.sycl_device.has_aspect_fp64:
        raise TypeError(f"{queue.device} has no double precision; convert the array to float32 or complex64")


class _Kernels:
    """Runs dpnp's kernels, but not in a daemon thread during exit.

    Each ends with a host task that takes the GIL, which aborts the process once Python is shutting down.
    """

    def __init__(self) -> None:
        self._running: dict[object, int] = {}
        self._exiting: int | None = None
        atexit.register(self._close)
        os.register_at_fork(after_in_child=self._running.clear)

    def run(self, kernel: Callable[..., Any], *arguments: Any, queue: Any) -> None:
        call, thread = object(), threading.get_ident()
        try:
            self._running[call] = thread
            if self._exiting not in (None, thread):
                raise SystemExit  # which ends a thread silently
            with turn(queue):
                for event in kernel(*arguments, queue):
                    event.wait()
        finally:
            self._running.pop(call, None)

    def _close(self) -> None:
        self._exiting = threading.get_ident()
        while set(self._running.copy().values()) - {self._exiting}:
            time.sleep(0.001)


kernels = _Kernels()
