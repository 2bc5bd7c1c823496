"""Makes fftgc one of the libraries that threadpoolctl lists and limits."""

import sys
from typing import Any

import threadpoolctl

from fftgc.devices.threads import THREADS


class _Reported(int):
    """A number of threads, with the limit under which it was reported.

    threadpoolctl ends a limit by setting the number that it read before. That must bring back the old limit,
    or none, and not freeze what the affinity happened to allow at the time.
    """

    limit: int

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class _Controller(threadpoolctl.LibController):
    """threadpoolctl looks among the loaded shared libraries, and ``import fftgc`` loads only this one."""

    user_api = internal_api = "fftgc"
    filename_prefixes = ("_shortcuts",)
    check_symbols = ("fftgc_shortcuts",)
    release: str

    def get_num_threads(self) -> int:
        reported = _Reported(THREADS.count())
        reported.limit = THREADS.limit
        return reported

    def set_num_threads(self, num_threads: int) -> None:
        if isinstance(num_threads, _Reported):
            THREADS.limit = num_threads.limit
        else:
            THREADS.limit = max(0, min(int(num_threads), sys.maxsize))

    def get_version(self) -> str:
        return self.release


def register(version: str) -> None:
    _Controller.release = version
    threadpoolctl.register(_Controller)
