"""The host's memory and processors, as far as this process may use them."""

import contextlib
import ctypes
import math
import os
import platform
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from fftgc.contract import Device, Queue
from fftgc.devices.work_areas import work_areas

HOST_QUEUE = Queue("cpu")
_REREAD_SECONDS = 1.0  # reading the container's quota opens several files, so it is done only this often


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
        return bool(int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]) & 0x40)
    except OSError:
        return True


class HostDevice(Device):
    survives_fork = True

    def __init__(self, name: str = "cpu") -> None:
        super().__init__(name)
        self._capacity = min([_physical_memory(), *container_memory()])

    def capacity(self) -> int:
        return self._capacity

    def spare(self) -> int:
        return work_areas.spare()

    def keeps_idle(self) -> bool:
        work_areas.drop(only_idle=True)
        return bool(work_areas)

    def trim(self) -> None:
        work_areas.drop()
        if sys.platform == "linux" and (malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            malloc_trim(0)


def processor() -> str:
    try:
        model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    except OSError:
        model = None
    return model[1] if model else platform.processor() or platform.machine()


def _physical_memory() -> int:
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return kilobytes.value * 1024 or 1 << 34
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _cgroup_values(root: Path, controller: str, name: str) -> Iterator[list[str]]:
    """The words of file ``name`` in our control group and in each above it. Version 2 has no controller."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            for folder in (Path(group), *Path(group).parents):
                file = root / "sys/fs/cgroup" / controller / folder.relative_to("/") / name
                with contextlib.suppress(OSError):
                    yield file.read_text().split()


def container_memory(root: Path = Path("/")) -> list[int]:
    files = [
        *_cgroup_values(root, "", "memory.max"),
        *_cgroup_values(root, "memory", "memory.limit_in_bytes"),
    ]
    return [int(words[0]) for words in files if words and words[0].isdigit()]


def container_processors(root: Path = Path("/")) -> list[int]:
    quotas = _cgroup_values(root, "cpu", "cpu.cfs_quota_us")
    periods = _cgroup_values(root, "cpu", "cpu.cfs_period_us")
    pairs = [*_cgroup_values(root, "", "cpu.max"), *(q + p for q, p in zip(quotas, periods, strict=False))]
    return [math.ceil(int(pair[0]) / int(pair[1])) for pair in pairs if len(pair) == 2 and pair[0].isdigit()]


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
