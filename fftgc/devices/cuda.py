"""CUDA contexts, streams and memory, as the CuPy and torch adapters and the backend need them."""

import contextlib
import functools
import os
import sys
import time
import weakref
from typing import Any

from cuda.bindings import driver

from fftgc.contract import Device, Queue
from fftgc.errors import BackendError, BackendUnavailableError

_RELAXED = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
_exchange_mode = driver.cuThreadExchangeStreamCaptureMode
context_id, is_capturing = driver.cuCtxGetId, driver.cuStreamIsCapturing
# Handles of the default streams. The second names the calling thread's, so another one on each thread.
LEGACY, PER_THREAD = 1, 2
inherited = False  # CUDA was in use in the process that this one was forked from


def call(name: str, *args: Any) -> Any:
    """Call the driver, and return the first of its results."""
    status, *results = getattr(driver, name)(*args)
    if status:
        raise failure(name, status)
    return results[0] if results else None


def failure(name: str, status: Any) -> Exception:
    """The error to raise for a status of the driver's."""
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        return MemoryError(f"{name} ran out of device memory")
    return BackendError(name, int(status), status.name)


def is_borrowed(stream: Any) -> bool:
    """Whether a reference to the stream object fails to keep the stream from being destroyed."""
    return type(stream).__name__ == "ExternalStream"


class Context:
    """A CUDA context. Its id, unlike its address, is never reused."""

    def __init__(self, handle: Any, index: int) -> None:
        self.handle = handle
        self.id = call("cuCtxGetId", handle)
        self.device = f"cuda:{index}"
        # The queues that handles are committed on. Weak references to the streams themselves would not do:
        # such a reference still works while another thread is in the finalizer that destroys the stream.
        self.watched: weakref.WeakValueDictionary[int, CudaQueue] = weakref.WeakValueDictionary()

    def alive(self) -> bool:
        """The caller may destroy a context of its own, and all our handles in it, without telling us."""
        status, found = context_id(self.handle)
        return not status and found == self.id


_contexts: dict[int, Context] = {}


def refuse_after_fork() -> None:
    if inherited:
        raise BackendUnavailableError(
            'CUDA cannot be used in a forked child of a process that used it; use the "spawn" start method'
        )


def current_context(index: int) -> Context | None:
    """The caller's context, if it has one on that device."""
    if inherited:
        refuse_after_fork()
    status, found = context_id(None)
    if status:
        return None
    context = _contexts.get(found)
    if context is None:
        context = _contexts[found] = Context(call("cuCtxGetCurrent"), int(call("cuCtxGetDevice")))
    return context if context.device == device_name(index) else None


@functools.cache
def device_name(index: int) -> str:
    return f"cuda:{index}"


@functools.cache
def primary_context(index: int) -> Context:
    """Retained for good, which roots it for every handle."""
    context = Context(call("cuDevicePrimaryCtxRetain", call("cuDeviceGet", index)), index)
    return _contexts.setdefault(context.id, context)


class CudaQueue(Queue):
    __slots__ = ("__weakref__", "capture", "context", "stream")

    def __init__(self, context: Context, native: Any, stream: int) -> None:
        self.device = context.device
        self.scope = context.id
        self.native = native
        self.context = context
        self.stream = stream
        self.capture = None
        if stream:  # the default stream cannot be captured
            status, capturing = is_capturing(stream)
            if not status and capturing:
                self.capture = int(driver.cuStreamGetCaptureInfo(stream)[2]), stream  # cuuint64_t has no ==

    def current(self) -> contextlib.AbstractContextManager[Any]:
        return Entered(self.context)

    def synchronize(self) -> None:
        with self.current():
            call("cuStreamSynchronize", self.stream)

    def alive(self) -> bool:
        return self.context.alive()

    def watch(self) -> None:
        """Let ``idle`` ask about this stream for as long as this queue lives, if that keeps the stream alive.

        Not about a default stream: that could break a capture that is beginning on a blocking stream.
        """
        if self.stream not in (0, LEGACY, PER_THREAD) and not (
            self.native is None or is_borrowed(self.native)
        ):
            self.context.watched[id(self)] = self

    def idle(self) -> bool:
        """Whether all watched streams of the context have finished their work."""
        # Holding the queues keeps their streams from being destroyed while we ask.
        queues = {queue.stream: queue for each in self.context.watched.valuerefs() if (queue := each())}
        with self.current():
            fences = [Fence.after(stream) for stream in queues]
            time.sleep(0.0005)  # even an idle stream takes a moment to reach an event
            return all(fence and fence.passed() for fence in fences)


class ReadyQueues:
    """Finds the queue for a call that can be launched at once.

    The last one is kept, since making one is slow. It has no ``native``, which would keep the stream alive.
    """

    def __init__(self) -> None:
        self._last: tuple[Any, ...] = (None, None, None, None)

    def find(self, stream: int, device: str) -> CudaQueue | None:
        """None unless a context of that device is current, and the stream is not being captured."""
        queue, last_stream, last_device, context = self._last
        if (
            stream == last_stream
            and device == last_device
            and context_id(None)[1] == context
            and not inherited
        ):
            return None if stream and any(is_capturing(stream)) else queue
        current = current_context(int(device.partition(":")[2]))
        if current is None or (queue := CudaQueue(current, None, stream)).capture:
            return None
        self._last = queue, stream, device, current.id
        return queue


class Entered:
    """Makes a context current, and lets this thread allocate and destroy while a graph is being captured."""

    __slots__ = ("context", "modes", "previous")

    def __init__(self, context: Context) -> None:
        self.context = context

    def __enter__(self) -> None:
        self.previous = call("cuCtxGetCurrent")
        self.modes: list[Any] = []
        try:
            if self.previous != self.context.handle:
                call("cuCtxSetCurrent", self.context.handle)
            self.modes.extend(map(_exchange_mode, [_RELAXED]))  # stored before a Ctrl-C can land
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *error: object) -> None:
        try:
            for _, mode in self.modes:
                _exchange_mode(mode)
        finally:
            driver.cuCtxSetCurrent(self.previous)  # always: some versions of cuFFT leave another one current


class Fence:
    """An event. Unlike asking a stream whether it is idle, it cannot break a capture that has just begun."""

    def __init__(self) -> None:
        self.event = call("cuEventCreate", driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        weakref.finalize(self, _destroy_event, self.event).atexit = False

    @classmethod
    def after(cls, stream: int) -> "Fence | None":
        """A fence behind the stream's work so far, or None while the stream is being captured."""
        if any(is_capturing(stream)):
            return None
        fence = cls()
        call("cuEventRecord", fence.event, stream)
        return None if any(is_capturing(stream)) else fence

    def passed(self) -> bool:
        return bool(driver.cuEventQuery(self.event)[0] != driver.CUresult.CUDA_ERROR_NOT_READY)


def _destroy_event(event: Any) -> None:
    if not inherited:
        driver.cuEventDestroy(event)


def order_after(source: CudaQueue, stream: int) -> None:
    """Make ``stream`` wait for the work submitted to ``source`` so far."""
    with source.current():
        fence = Fence()
        call("cuEventRecord", fence.event, source.stream)
        call("cuStreamWaitEvent", stream, fence.event, 0)


def _ask_pools(cupy: Any, method: str, others: bool) -> int:
    default = cupy.get_default_memory_pool()
    answer = int(getattr(default, method)() or 0)
    pool = getattr(cupy.cuda.get_allocator(), "__self__", None) if others else default
    if pool is not default and isinstance(pool, cupy.cuda.MemoryPool | cupy.cuda.MemoryAsyncPool):
        answer += int(getattr(pool, method)() or 0)
    return answer


class CudaDevice(Device):
    idle_seconds = None  # a destroy stalls the whole device, so handles go only when they must
    keeps_freed = False
    slab_bytes = 256 << 20

    def __init__(self, name: str) -> None:
        refuse_after_fork()
        number = name.partition(":")[2]
        try:
            call("cuInit", 0)
            count = call("cuDeviceGetCount")
        except RuntimeError as error:
            raise BackendUnavailableError(f"no CUDA device is usable: {error}") from error
        if not number.isdecimal() or int(number) >= count:
            raise ValueError(f"unknown device {name!r}; CUDA has {count} device(s), from cuda:0")
        self.index = int(number)
        super().__init__(device_name(self.index))
        self._total = call("cuDeviceTotalMem", call("cuDeviceGet", self.index))

    def queue(self) -> CudaQueue:
        return CudaQueue(current_context(self.index) or primary_context(self.index), None, 0)

    def _ask_pool(self, method: str, others: bool = False) -> int:
        """Ask CuPy's default pool, and with ``others`` also the pool that this thread allocates from.

        A pool answers for the current device, which the question must not change.
        """
        cupy = sys.modules.get("cupy")
        if cupy is None or inherited:
            return 0
        if current_context(self.index) is not None:
            return _ask_pools(cupy, method, others)
        with Entered(primary_context(self.index)):
            return _ask_pools(cupy, method, others)

    def capacity(self) -> int:
        return min(self._total, self._ask_pool("get_limit") or self._total)

    def pooled(self) -> int:
        return self._ask_pool("used_bytes")

    def spare(self) -> int:
        return self._ask_pool("free_bytes", others=True)

    def trim(self) -> None:
        if inherited:
            return
        with Entered(current_context(self.index) or primary_context(self.index)):
            if (handover := sys.modules.get("fftgc.devices.handover")) is not None:
                handover.handovers.tend()
            self._ask_pool("free_all_blocks", others=True)
            if (torch := sys.modules.get("torch")) is not None and torch.cuda.is_initialized():
                torch.cuda.empty_cache()


def _after_fork() -> None:
    global inherited
    inherited = inherited or bool(_contexts)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
