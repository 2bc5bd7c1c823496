"""Keeps CuPy memory from returning to one stream's pool while another stream may still use it."""

import atexit
import contextlib
import sys
import threading
import weakref
from typing import Any

from fftgc.devices.cuda import LEGACY, PER_THREAD, CudaQueue, Fence, is_borrowed, refuse_after_fork
from fftgc.errors import BackendUnavailableError
from fftgc.lifetime.reaper import Reaper

MAX_FENCES = 64


class _Root:
    """Keeps a stream alive for every handover that has yet to fence it."""

    def __init__(self, queue: CudaQueue) -> None:
        self.native = queue.native
        # Another thread cannot name a per-thread stream, but the legacy default stream waits for all of them.
        self.stream = LEGACY if queue.stream == PER_THREAD else queue.stream

    def is_abandoned(self) -> bool:
        return sys.getrefcount(self.native) <= 2  # ours and the argument


class _Handover:
    def __init__(self, memory: Any, home: CudaQueue) -> None:
        self.memory = memory
        self.home = home  # roots the stream that the memory may be freed on
        self.roots: set[_Root] = set()  # the streams that may yet get work on the memory
        self.fences: set[Fence] = set()  # behind the work of the others

    def done(self) -> bool:
        """Fence each stream once it can get no more work on the memory. When all have passed, it is free."""
        # Every array holds its memory object, which takes no weak reference. Ours and the argument make 2.
        unused = sys.getrefcount(self.memory) <= 2
        finished = [root for root in list(self.roots) if unused or root.is_abandoned()]
        if not (unused or finished or self.fences) or not self.home.alive():
            return unused
        with self.home.current():
            for root in finished:
                if fence := Fence.after(root.stream):
                    self.fences.add(fence)
                    self.roots.discard(root)
            self.fences.difference_update([fence for fence in list(self.fences) if fence.passed()])
            if not unused or self.roots or self.fences:
                return False
            self.memory = None  # freed in its context, and before its stream goes
        return True


class Handovers:
    def __init__(self) -> None:
        self._waiting: dict[int, _Handover] = {}
        self._roots: weakref.WeakValueDictionary[int, _Root] = weakref.WeakValueDictionary()
        self._tending = threading.RLock()
        self._tend_at = 8

    def add(self, array: Any, home: CudaQueue, queue: CudaQueue, submitted: bool = False) -> None:
        """``queue`` uses the array. With ``submitted``, it has been given all of that work already."""
        memory = array.data.mem
        handover = self._waiting.get(id(memory))
        if handover is None or handover.memory is not memory:
            handover = _Handover(memory, home)
        if home.stream == PER_THREAD:  # the memory may be freed on another thread, and so on another stream
            handover.roots.add(self._root(home))
        if not (submitted and is_borrowed(queue.native)):
            handover.roots.add(self._root(queue))
        elif fence := Fence.after(queue.stream):
            handover.fences.add(fence)
        self._waiting[id(memory)] = handover
        _reaper.wake()
        # A fast loop must not outrun the reaper.
        if len(self._waiting) + len(self._roots) >= self._tend_at or len(handover.fences) > MAX_FENCES:
            self.tend()

    def _root(self, queue: CudaQueue) -> _Root:
        return self._roots.setdefault(id(queue.native), _Root(queue))

    def tend(self) -> None:
        if not self.needs_tending() or self._tending._is_owned():  # type: ignore[attr-defined]
            return
        with self._tending:
            for key, handover in self._waiting.copy().items():
                if handover.done() and self._waiting.get(key) is handover:
                    del self._waiting[key]
            self._tend_at = 8 + (len(self._waiting) + len(self._roots)) * 5 // 4

    def needs_tending(self) -> bool:
        with contextlib.suppress(BackendUnavailableError):
            refuse_after_fork()
            return bool(self._waiting)
        return False


handovers = Handovers()
_reaper = Reaper(lambda: [handovers])
atexit.register(_reaper.stop)
