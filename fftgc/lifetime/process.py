"""What a fork and the exit of the process do to a store."""

import sys
import threading
from typing import Any

from fftgc.lifetime.store import Store

_abandoned: list[Any] = []  # never freed, because their destructors would call a vendor that cannot answer


def after_fork(store: Store, usable: bool) -> None:
    """In the child: forget the threads that are gone, and the handles that cannot follow."""
    me = threading.get_ident()
    store.lock = threading.RLock()
    store.reservations = {each: None for each in list(store.reservations) if each.thread == me}
    for handle in store.handles():
        handle.pins[:] = [thread for thread in handle.pins if thread == me]
        half_done = handle.destroyer not in (None, me) or not (handle.committed or store.pinned(handle))
        if half_done or not usable:
            _abandoned.append((handle.program, handle.scope))
            store.retire(handle)
            store.remove(handle)
        elif handle.live and not handle.stamp:
            store.order.place(handle)


def before_exit(store: Store) -> None:
    store.lock = _ExitLock(store.lock)


class _ExitLock:
    """Stops excluding when the interpreter stops the daemon threads, one of which may be holding it."""

    def __init__(self, lock: Any) -> None:
        self._lock = lock
        self._is_owned = lock._is_owned

    def __enter__(self) -> None:
        if not sys.is_finalizing():
            self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        if not sys.is_finalizing():
            self._lock.release()
