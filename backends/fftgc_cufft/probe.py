"""Finds out whether a whole context is idle, without disturbing it.

cufftDestroy waits for every stream and meanwhile blocks every thread's launches, so it should be called only
on an idle device. But cuCtxSynchronize and cuCtxRecordEvent break a graph capture on any stream, and a stream
that we have never seen cannot be asked. Unloading a module also waits for the whole device, and harms neither
launches nor captures. So a thread unloads an empty module, and the device is idle if that returns at once.
"""

import contextlib
import threading
from collections.abc import Hashable
from typing import Any

from fftgc.backend import Queue
from fftgc.errors import BackendError
from fftgc_cufft.launches import call

PATIENCE = 0.003  # seconds
_EMPTY = b".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry nothing() { ret; }\n\0"
_running: dict[Hashable, threading.Thread] = {}


def _wait_for_device(queue: Queue) -> None:
    with contextlib.suppress(BackendError, MemoryError), queue.current():
        module: Any = call("cuModuleLoadData", _EMPTY)
        try:
            call("cuModuleGetFunction", module, b"nothing")
        finally:
            call("cuModuleUnload", module)


def is_idle(queue: Queue) -> bool:
    earlier = _running.get(queue.scope)
    if earlier is not None and earlier.is_alive():
        return False
    thread = threading.Thread(target=_wait_for_device, args=(queue,), name="fftgc-probe", daemon=True)
    _running[queue.scope] = thread
    try:
        thread.start()
    except RuntimeError:  # the interpreter is shutting down
        return False
    thread.join(PATIENCE)
    return not thread.is_alive()
