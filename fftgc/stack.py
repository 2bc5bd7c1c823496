"""Gives a vendor's code the stack that it needs, on threads that were started with a small one.

NVRTC overflows a stack of 128 KiB and oneMKL one of 64 KiB, which ends the process.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
_NEEDED, _GIVEN = 1 << 20, 16 << 20
_resizing = threading.RLock()  # the size for new threads is one setting for the whole process


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.is_cramped = sys.platform == "linux" and 0 < _stack_size() < _NEEDED


def _stack_size() -> int:
    """0 for the main thread, whose stack grows, and if the system will not say."""
    libc, attributes, size = ctypes.CDLL(None), ctypes.create_string_buffer(256), ctypes.c_size_t()
    this = ctypes.c_ulong(threading.get_ident())
    if threading.get_native_id() != os.getpid() and not libc.pthread_getattr_np(this, attributes):
        libc.pthread_attr_getstacksize(attributes, ctypes.byref(size))
        libc.pthread_attr_destroy(attributes)
    return size.value


_this_thread = _ThisThread()


def with_stack(function: Callable[..., T], *args: Any) -> T:
    """Call ``function``: on this thread if its stack is large enough, and otherwise on a new one."""
    if not _this_thread.is_cramped:
        return function(*args)
    with ThreadPoolExecutor(1, "fftgc-stack") as helper:
        with _resizing:
            usual = threading.stack_size(_GIVEN)
            try:
                outcome = helper.submit(function, *args)
            finally:
                threading.stack_size(usual)
        return outcome.result()


def _after_fork() -> None:
    global _resizing
    _resizing = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
