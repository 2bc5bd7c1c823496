"""Decides when memory that has been freed must go back to the system.

The C allocator, oneMKL and the pools of a GPU all keep what is freed. A trim makes them give it back, and
costs page faults or allocations afterwards.
"""

import time
from collections.abc import Callable

from fftgc.contract import Device
from fftgc.lifetime.store import Store

MOST_UNTRIMMED = 1 << 27  # bytes that destroyed handles may leave in the C allocator, whatever the limit
LEAST_TRIMMED = 1 << 20  # fewer are not worth a trim
DELAY = 1.0  # seconds without a destroy, after which the reaper trims
MAX_STREAMS = 64
SLACK = 16  # near the limit, freed memory may be this fraction of it


class Trimmer:
    def __init__(self, store: Store, device: Callable[[], Device], in_use: Callable[[], int]) -> None:
        self._store, self._device, self._in_use = store, device, in_use
        self.enabled = True
        self.streams = {0}  # that have had scratch
        self.reset()
        self._last_freed = (0, 0.0)  # the store's ``freed``, and when the reaper first saw it

    def reset(self) -> None:
        self._trimmed_at = self._store.freed
        self.largest_scratch = 0  # of one call since the last trim
        self._largest_collected = 0  # the most array bytes that one collection has freed since then

    def trim(self) -> None:
        self.reset()
        for backend in list(self._store.backends):
            backend.trim()
        self._device().trim()

    def untrimmed(self) -> int:
        """Bytes that destroyed handles may have left in the C allocator."""
        nbytes = self._store.freed - self._trimmed_at
        return nbytes if nbytes >= LEAST_TRIMMED and self.enabled and self._device().keeps_freed else 0

    def trim_if_much(self) -> None:
        if self.untrimmed() > MOST_UNTRIMMED:
            self.trim()

    def trim_if_calm(self) -> None:
        now, freed = time.monotonic(), self._store.freed
        if self._last_freed[0] != freed:
            self._last_freed = freed, now
        elif now - self._last_freed[1] > DELAY and self.untrimmed():
            self.trim()

    def trim_if_crowded(self, limit: int) -> None:
        """Keep what is freed from adding much to the limit."""
        device = self._device()
        unused = device.spare()
        if device.keeps_freed:  # oneMKL keeps the scratch of a call, and malloc the arrays of a collection
            unused += self.untrimmed() + self.largest_scratch + self._largest_collected
        if unused > limit // SLACK and unused + self._in_use() > limit:
            self.trim()

    def after_collection(self, nbytes: int, limit: int) -> None:
        self._largest_collected = max(self._largest_collected, nbytes)
        self.trim_if_crowded(limit)

    def before_scratch(self, nbytes: int, stream: int, limit: int) -> None:
        """A pool cannot reuse a block that is too small, nor one that it holds for another stream."""
        if nbytes > self.largest_scratch or stream not in self.streams:
            if len(self.streams) >= MAX_STREAMS:
                self.streams.clear()
            self.streams.add(stream)
            self.trim_if_crowded(limit)
            self.largest_scratch = max(self.largest_scratch, nbytes)
