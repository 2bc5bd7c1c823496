"""The live handles that no plan owns."""

from fftgc.lifetime.handle import Handle
from fftgc.lifetime.sizes import Amount

MAX_HANDLES = 256
DEFAULT_LIMIT = Amount(share=0.1)


class HandleCache:
    """Bounded in bytes, in count and in idle time; the least recently used go first."""

    def __init__(self) -> None:
        self.handles: dict[Handle, None] = {}
        self.nbytes = 0
        self.limit: Amount | None = None

    def add(self, handle: Handle) -> None:
        """A finalizer may have had it owned or destroyed since the caller looked."""
        if handle not in self.handles and not handle.owners and handle.program is not None:
            self.handles[handle] = None
            self.nbytes += handle.nbytes

    def discard(self, handle: Handle) -> None:
        if handle in self.handles:
            del self.handles[handle]
            self.nbytes -= handle.nbytes

    def excess(self, memory_limit: int) -> list[Handle]:
        """The handles that must go for the rest to be within the bounds."""
        room = (self.limit or DEFAULT_LIMIT).of(memory_limit)
        count, nbytes = len(self.handles), self.nbytes
        most = MAX_HANDLES if room else 0
        # By default the newest stays whatever its size, or a loop over one big shape would always commit.
        least = 1 if self.limit is None else 0
        if count <= least or (count <= most and nbytes <= room):
            return []
        excess = []
        for handle in oldest_first(self.handles):
            if count <= least or (count <= most and nbytes <= room):
                break
            excess.append(handle)
            count, nbytes = count - 1, nbytes - handle.nbytes
        return excess

    def unused_since(self, moment: float) -> list[Handle]:
        return [handle for handle in list(self.handles) if handle.used < moment]


def oldest_first(handles: dict[Handle, None] | list[Handle]) -> list[Handle]:
    return sorted(handles, key=lambda handle: handle.used)
