"""Keeps the host's last work area for the next call.

The C allocator gives a block of some megabytes back to the system when it is freed. In a loop, the page
faults of getting it again then take as long as the transform does.
"""

import contextlib
import sys
import time

import numpy as np

LARGEST = 32 << 20  # NumPy asks for huge pages, with which larger blocks fault little for their size
IDLE_SECONDS = 1.0
_LINE = 64


class WorkAreas:
    def __init__(self) -> None:
        self._kept: list[np.ndarray] = []  # at most one block. Taking it out keeps other threads off it.
        self._used = 0.0

    def take(self, nbytes: int) -> np.ndarray:
        """``nbytes`` that start at a cache line. Their block is free again once this view of it is gone."""
        block = None
        with contextlib.suppress(IndexError):
            block = self._kept.pop()
        # The two references to a free block are ours and the argument.
        if block is None or block.nbytes < nbytes + _LINE or sys.getrefcount(block) > 2:
            block = None  # freed before its successor is allocated
            block = np.empty(nbytes + _LINE, np.uint8)
        start = -block.ctypes.data % _LINE
        view = block[start : start + nbytes]
        if nbytes <= LARGEST:
            self._kept[:], self._used = [block], time.monotonic()
        return view

    def __bool__(self) -> bool:
        return bool(self._kept)

    def spare(self) -> int:
        """The bytes of the block, unless a call is using it."""
        return sum([block.nbytes for block in self._kept if sys.getrefcount(block) <= 3])

    def drop(self, only_idle: bool = False) -> None:
        if not only_idle or time.monotonic() - self._used > IDLE_SECONDS:
            self._kept.clear()


work_areas = WorkAreas()
