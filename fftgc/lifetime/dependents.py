"""What remembers a handle: the jobs that run it, with all that they worked out to do so.

Two of them, for a plan and its inverse, are counted in the handle's bytes. But any number can share a handle,
as the STFTs of all lengths with equally many frames do. Those further ones are made to forget it, the oldest
first, when they take too much. That costs them only the time to work it out again.
"""

import collections
import contextlib
import time
from typing import Protocol

from fftgc.lifetime.handle import Handle

COUNTED = 2
BYTES = 12 << 10  # of a further one
LIMIT_SHARE = 1 / 16  # which the further ones may take
ALWAYS_KEPT = 32  # of the newest, so that a loop works nothing out twice even under a tiny limit
SECONDS = 30.0  # after which one makes way for a new one, even if there is room


class Dependent(Protocol):
    def forget(self, handle: Handle) -> None:
        """Let go of it."""


class Dependents:
    def __init__(self) -> None:
        # By ``id``, so that nothing here keeps one alive after its handle is destroyed.
        self._further: collections.deque[tuple[float, Handle, int]] = collections.deque()

    def add(self, handle: Handle, dependent: Dependent) -> bool:
        """The handle must be pinned. True if ``bound`` should follow."""
        if id(dependent) in handle.dependents:
            return False
        if is_further := len(handle.dependents) >= COUNTED:
            self._further.append((time.monotonic(), handle, id(dependent)))
        handle.dependents[id(dependent)] = dependent
        return is_further

    def bound(self, nbytes: float) -> None:
        further, expiry = self._further, time.monotonic() - SECONDS
        with contextlib.suppress(IndexError):  # other threads emptied it
            while len(further) > ALWAYS_KEPT and (len(further) * BYTES > nbytes or further[0][0] < expiry):
                self._drop(*further.popleft()[1:])

    def drop_all(self, handle: Handle) -> None:
        for key in list(handle.dependents):
            self._drop(handle, key)

    def _drop(self, handle: Handle, key: int) -> None:
        if (dependent := handle.dependents.pop(key, None)) is not None:
            dependent.forget(handle)
