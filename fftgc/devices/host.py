"""The host's memory and processors, as far as this process may use them."""

import contextlib
import ctypes
import math
import os
import platform
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from fftgc.contract import Device, Queue
from fftgc.devices.work_areas import work_areas

HOST_QUEUE = Queue("cpu")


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
