"""The background thread that releases what dead plans held."""

import atexit
import contextlib
import logging
import os
import queue
import threading
import time
from typing import Protocol

log = logging.getLogger("fftgc")
TICK = 0.05  # seconds. Waking on a timer spares each dropped plan a thread switch.


class Tended(Protocol):
    def tend(self) -> None:
        """Do what is due."""

    def needs_tending(self) -> bool:
        """Whether anything can fall due without another call from the user."""


class Reaper:
    def __init__(self) -> None:
        self.tended: list[Tended] = []
        self._stopped = False
        self._reset()

    def _reset(self) -> None:
        self._thread: threading.Thread | None = None
        self._awake = False
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._working = threading.Lock()

    def wake(self) -> None:
        """Call after anything that can make ``needs_tending`` true."""
        if self._awake or self._stopped:
            return
        if self._thread is None or not self._thread.is_alive():
            thread = self._thread = threading.Thread(target=self._run, name="fftgc-reaper", daemon=True)
            # Without a thread, as during shutdown, each lookup still drains the queue.
            with contextlib.suppress(RuntimeError):
                thread.start()
        self._bell.put(None)

    def _run(self) -> None:
        while self._thread is threading.current_thread():  # of two that were started at once, one stays
            self._awake = False  # before looking, so that a caller who finds it True has been seen
            if not any(each.needs_tending() for each in list(self.tended)):
                self._bell.get()
                continue
            self._awake = True
            time.sleep(TICK)
            with self._working:
                if self._stopped:
                    return
                for each in list(self.tended):
                    try:
                        each.tend()
                    except Exception:
                        log.exception("could not release handles")
        self._awake = False

    def stop(self) -> None:
        """At exit: begin no destroy, and let one that has begun end before the vendor shuts down."""
        self._stopped = True
        if self._working.acquire(timeout=5):
            self._working.release()


reaper = Reaper()
atexit.register(reaper.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=reaper._reset)
