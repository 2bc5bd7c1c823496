"""Gives a library's code the stack that it needs, on threads that were started with a small one.

NVRTC overflows a stack of 128 KiB and oneMKL one of 64 KiB, which ends the process.
"""

import contextlib
import ctypes
import functools
import math
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
_GIVEN = 16 << 20
_resizing = threading.RLock()  # the size for new threads is one setting for the whole process


def _stack_size() -> float:
    """Of the calling thread. Infinite if the system will not say."""
    if sys.platform != "linux":
        return math.inf
    libc, attributes, size = ctypes.CDLL(None), ctypes.create_string_buffer(256), ctypes.c_size_t()
    if libc.pthread_getattr_np(ctypes.c_ulong(threading.get_ident()), attributes):
        return math.inf
    libc.pthread_attr_getstacksize(attributes, ctypes.byref(size))
    libc.pthread_attr_destroy(attributes)
    return size.value


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.stack_size = _stack_size()


_this_thread = _ThisThread()


def with_stack(function: Callable[..., T], *args: Any, needed: int = 1 << 20) -> T:
    """Call ``function``: on this thread if its stack has ``needed`` bytes, and otherwise on a new one."""
    if _this_thread.stack_size >= needed:
        return function(*args)
    return on_new_threads([functools.partial(function, *args)])[0]


def on_new_threads(functions: Sequence[Callable[[], T]]) -> list[T]:
    """Call each on its own thread, all at once. Unlike an executor, this works while Python shuts down."""
    outcomes: list[Future[T]] = [Future() for _ in functions]

    def run(function: Callable[[], T], outcome: Future[T]) -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    # They are joined even after Ctrl-C, since the caller goes on to free what the functions are using.
    with contextlib.ExitStack() as started:
        for each in zip(functions, outcomes, strict=True):
            if _start(helper := threading.Thread(target=run, args=each, name="fftgc-stack")):
                started.callback(helper.join)
            else:
                run(*each)
        return [outcome.result() for outcome in outcomes]


def _start(thread: threading.Thread) -> bool:
    """False if no thread can be started, as while Python shuts down."""
    with _resizing:
        usual = threading.stack_size(_GIVEN)
        try:
            thread.start()
        except RuntimeError:
            return False
        finally:
            threading.stack_size(usual)
    return True


def _after_fork() -> None:
    global _resizing
    _resizing = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
