"""How many of the host's threads a call takes by default, and whether they may be OpenMP's."""

import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from fftgc.contract import Queue
from fftgc.devices.host import container_processors

_REREAD_SECONDS = 1.0  # reading the container's quota opens several files, so it is done only this often
_PF_FORKNOEXEC = 0x40  # among a process's flags in Linux


class OpenMpQueue(Queue):
    """The host, for a library that computes on OpenMP's threads. In a forked child those would hang."""

    def __init__(self, threads: Callable[[], int]) -> None:
        super().__init__("cpu")
        self._threads, self._is_safe = threads, sys.platform == "linux" and not _is_forked()
        if self._is_safe:
            os.register_at_fork(after_in_child=lambda: setattr(self, "_is_safe", False))

    def has_openmp(self) -> bool:
        """Asking the library also makes it apply its setting to a thread that is new to it."""
        return self._is_safe and self._threads() > 1


def _is_forked() -> bool:
    """By the flag that Linux sets at a fork and clears at an exec. True if that cannot be read."""
    try:
        return bool(int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]) & _PF_FORKNOEXEC)
    except OSError:
        return True


class DefaultThreads:
    """What decides the number of threads for a call that names none.

    ``is_default`` in fftgc/run/shortcuts.cpp is the compiled twin of ``count``, and reads these slots.
    """

    __slots__ = ("limit", "quota", "valid_until", "variable")

    def __init__(self) -> None:
        self.limit = 0  # threadpoolctl's, or 0 for none
        self.variable = 0  # the environment's, likewise
        self.quota = 1  # processors, of the machine or of the container
        self.expire()

    def expire(self) -> None:
        """Have the next call read the quota and the environment again."""
        self.valid_until = -math.inf

    def _read(self) -> None:
        asked = (os.environ.get("MKL_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")).partition(",")[0]
        self.quota = min([os.cpu_count() or 1, *container_processors()])
        self.variable = min(int(asked), self.quota) if asked.isdecimal() else 0
        self.valid_until = time.monotonic() + _REREAD_SECONDS

    def count(self, setting: Callable[[], int] | None = None) -> int:
        """``setting`` gives an array library's own number. Like a limit, that overrides the environment."""
        if time.monotonic() > self.valid_until:
            self._read()
        wanted = setting() if setting else self.limit or self.variable
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
        return min(filter(None, (wanted, self.limit, self.quota, allowed)))


THREADS = DefaultThreads()
default_threads = THREADS.count
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=THREADS.expire)
