"""The order in which handles are evicted: cached before owned, and the least recently used first."""

from collections.abc import Container, Hashable
from heapq import heapify, heappop, heappush

from fftgc.lifetime.handle import Handle

_Entry = tuple[bool, float, int, Handle]  # is it owned, its last use, its stamp


class EvictionOrder:
    """A heap that a call never has to touch: using a handle only writes the time into it.

    An entry may therefore be too near the top, and is moved down when it gets there. A handle that moves up,
    from owned to cached, gets a new entry. Only the entry with the handle's ``stamp`` counts.
    """

    def __init__(self, live: dict[Hashable, Handle]) -> None:
        self._live = live
        self._heap: list[_Entry] = []
        self._skipped: dict[int, _Entry] = {}  # by stamp; they go back into the heap before the next search
        self._stamps = 0

    def place(self, handle: Handle) -> None:
        """Call when it becomes cached."""
        stamp = self._stamps = self._stamps + 1
        entry = not handle.cached, handle.used, stamp, handle
        handle.stamp = stamp
        heappush(self._heap, entry)

    def oldest(self, skip: Container[Handle | None]) -> Handle | None:
        """The first in the order that is not in ``skip``. It stays in the order until it is retired."""
        heap, skipped = self._heap, self._skipped
        for stamp, entry in list(skipped.items()):
            if stamp in skipped:
                del skipped[stamp]
                heappush(heap, entry)
        while heap:
            owned, used, stamp, handle = entry = heap[0]
            if stamp != handle.stamp or not handle.live:
                heappop(heap)
            elif owned == handle.cached or used != handle.used:
                self.place(handle)
            elif handle in skip:
                skipped[stamp] = entry
                heappop(heap)
            else:
                return handle
        return None

    def tidy(self) -> None:
        """Drop the entries that no longer count, once they are most of the heap."""
        if len(self._heap) > 2 * len(self._live) + 64:
            stamps = self._stamps
            fresh = [(not each.cached, each.used, each.stamp, each) for each in list(self._live.values())]
            heapify(fresh)
            if stamps == self._stamps:  # no finalizer has placed a handle meanwhile
                self._heap[:] = fresh
