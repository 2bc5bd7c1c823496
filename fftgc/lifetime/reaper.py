"""The background thread that releases what dead plans held."""

import contextlib
import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Protocol

log = logging.getLogger("fftgc")
TICK = 0.05  # seconds. Waking on a timer spares each dropped plan a thread switch.


class Tended(Protocol):
    def tend(self) -> None:
        """Do what is due."""

    def needs_tending(self) -> bool:
        """Whether anything can fall due without another call from the user."""


class Reaper:
    def __init__(self, tended: Callable[[], Sequence[Tended]]) -> None:
        self._tended = tended
        self._stopped = False
        self.reset()

    def reset(self) -> None:
        """Forget the thread, which a forked child does not have."""
        self._thread: threading.Thread | None = None
        self.awake = False
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._working = threading.Lock()

    def wake(self) -> None:
        """Call after anything that can make ``needs_tending`` true."""
        if self.awake or self._stopped:
            return
        if self._thread is None or not self._thread.is_alive():
            thread = self._thread = threading.Thread(target=self._run, name="fftgc-reaper", daemon=True)
            # Without a thread, as during shutdown, each lookup still drains the queue.
            with contextlib.suppress(RuntimeError):
                thread.start()
        self._bell.put(None)

    def _run(self) -> None:
        while self._thread is threading.current_thread():  # of two that were started at once, one stays
            self.awake = False  # before looking, so that a caller who finds it True has been seen
            if not any(each.needs_tending() for each in self._tended()):
                self._bell.get()
                continue
            self.awake = True
            time.sleep(TICK)
            with self._working:
                if self._stopped:
                    return
                for each in self._tended():
                    try:
                        each.tend()
                    except Exception:
                        log.exception("could not release handles")
        self.awake = False
        self._bell.put(None)  # in case this thread took the other one's call

    def stop(self) -> None:
        """At exit: begin no destroy, and let one that has begun end before the vendor shuts down."""
        self._stopped = True
        if self._working.acquire(timeout=5):
            self._working.release()
