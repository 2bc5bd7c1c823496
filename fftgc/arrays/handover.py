"""Keeps CuPy memory from returning to one stream's pool while another stream may still use it."""

import atexit
import contextlib
import sys
import threading
from typing import Any

from fftgc.arrays.cuda import CudaQueue, Fence, refuse_after_fork
from fftgc.errors import BackendUnavailableError
from fftgc.lifetime.reaper import Reaper


class _Handover:
    def __init__(self, memory: Any) -> None:
        self.memory = memory
        self.queues: dict[int, CudaQueue] = {}  # roots the streams, whose memory may be freed on them
        self.fences: list[Fence] | None = None

    def done(self) -> bool:
        """Once no array is left on the memory, fence each stream; once they have all passed, it is free."""
        # Every array holds its memory object, which takes no weak reference. Ours and the argument make 2.
        if sys.getrefcount(self.memory) > 2:
            return False
        queue = next(iter(self.queues.values()))
        if not queue.alive():
            return True
        with queue.current():
            if self.fences is None:
                fences = [Fence.after(stream) for stream in list(self.queues)]
                if None in fences:
                    return False
                self.fences = [fence for fence in fences if fence]
            if not all(fence.passed() for fence in self.fences):
                return False
            self.memory = None  # freed in its context, and before its streams go
        return True


class Handovers:
    def __init__(self) -> None:
        self._waiting: dict[int, _Handover] = {}
        self._tending = threading.Lock()
        self._tend_at = 8

    def add(self, array: Any, *queues: CudaQueue) -> None:
        memory = array.data.mem
        handover = self._waiting.get(id(memory))
        if handover is None or handover.memory is not memory:
            handover = _Handover(memory)
        for queue in queues:
            handover.queues.setdefault(queue.stream, queue)
        self._waiting[id(memory)] = handover
        _reaper.wake()
        if len(self._waiting) >= self._tend_at:  # a fast loop must not outrun the reaper
            self.tend()

    def tend(self) -> None:
        if not self.needs_tending() or not self._tending.acquire(blocking=False):
            return
        try:
            for key, handover in self._waiting.copy().items():
                if handover.done() and self._waiting.get(key) is handover:
                    del self._waiting[key]
            self._tend_at = 8 + len(self._waiting) * 5 // 4
        finally:
            self._tending.release()

    def needs_tending(self) -> bool:
        with contextlib.suppress(BackendUnavailableError):
            refuse_after_fork()
            return bool(self._waiting)
        return False


handovers = Handovers()
_reaper = Reaper(lambda: [handovers])
atexit.register(_reaper.stop)
