"""Keeps a bound call from outliving the default number of threads that its schedule was planned for."""

from collections.abc import Callable

from fftgc.compiled import shortcuts
from fftgc.devices.threads import THREADS
from fftgc.run.bound import Call

# Bytes. The executor wakes no thread for less (its kLeastShared). So by default a smaller transform is
# planned for one thread, and its calls have nothing to check.
LEAST_SHARED = 128 << 10


def while_default(call: Call, threads: int, setting: Callable[[], int] | None) -> Call:
    """``call``, but under any other default it declines. The operator then finds the job for that one."""
    if shortcuts is None:
        return lambda *arguments: call(*arguments) if THREADS.count(setting) == threads else None
    checked: Call = shortcuts.while_default(call, threads, THREADS, setting)
    return checked
