"""The bounds on the live handles that no plan owns."""

from fftgc.lifetime.handle import Handle
from fftgc.lifetime.sizes import Amount

DEFAULT_LIMIT = Amount(share=0.1)


class HandleCache:
    def __init__(self) -> None:
        self.count = self.nbytes = 0
        self.has_grown = False  # since it was last brought within its limit
        self.limit: Amount | None = None

    def add(self, handle: Handle) -> None:
        """A finalizer may have had it owned or destroyed since the caller looked."""
        if not handle.cached and not handle.owners and handle.program is not None:
            handle.cached = self.has_grown = True
            self.count += 1
            self.nbytes += handle.nbytes

    def discard(self, handle: Handle) -> None:
        if handle.cached:
            handle.cached = False
            self.count -= 1
            self.nbytes -= handle.nbytes

    def is_too_full(self, memory_limit: int) -> bool:
        # By default the newest stays whatever its size, or a loop over one big shape would always commit.
        if self.limit is None:
            return self.count > 1 and self.nbytes > DEFAULT_LIMIT.share * memory_limit
        return self.nbytes > self.limit.of(memory_limit)
