"""Counts the large arrays that fftgc allocated, for as long as they live."""

from typing import Any

from fftgc.lifetime.descriptor import Watch


class ArrayCount:
    def __init__(self) -> None:
        self._sizes: dict[Watch, int] = {}
        self._dead: set[Any] = set()
        self._total = 0
        self.unchecked = 0  # bytes allocated since the last check for garbage
        self.allowance = 0  # and how many may be, before the next

    def add(self, owner: object, nbytes: int) -> None:
        watch = Watch(owner, self._dead.add)
        self._sizes[watch] = nbytes
        self._total += nbytes

    def nbytes(self) -> int:
        for watch in list(self._dead):
            if watch in self._sizes:
                self._total -= self._sizes[watch]
                del self._sizes[watch]
            self._dead.discard(watch)
        return self._total
