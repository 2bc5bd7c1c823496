"""Keeps a handle's queue and context alive from before its commit until after its destroy.

A reference from the descriptor would not do: both can die in one collection, and the destroy comes later.
"""

from fftgc.contract import Queue
from fftgc.lifetime.handle import Handle


class QueueRegistry:
    def __init__(self) -> None:
        self._roots: dict[Handle, Queue] = {}

    def root(self, handle: Handle, queue: Queue) -> None:
        if queue.scope is not None:
            self._roots[handle] = queue

    def unroot(self, handle: Handle) -> Queue | None:
        """Returns the queue, so that the caller can let it go outside any lock."""
        return self._roots.pop(handle, None)

    def __len__(self) -> int:
        return len({queue.scope for queue in list(self._roots.values())})
