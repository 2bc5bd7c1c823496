"""A committed program, its routines, and the reservation of a call that uses one."""

import contextlib
import math
import queue
import threading
import time
from collections.abc import Hashable
from typing import Any, NamedTuple

from fftgc.contract import Backend, Execute, Program, Schedule

MAX_ROUTINES = 32  # after which a handle takes on no further schedule that it was not made for
# Reserving runs enough Python to slow a transform that fits the caches by a tenth. So a call that takes its
# own scratch does without, if that is less than both of these. Then 32 threads add an eighth to the limit.
# On a GPU it takes as long as several launches. The compiled call there does without for a *light* routine,
# whose work area is within that share.
UNRESERVED_BYTES, UNRESERVED_SHARE = 1088 << 10, 1 / 256
UNREPORTED_BYTES = 64 << 10  # a plan's workspace_bytes leaves out less scratch, unless it is reserved
LONGEST_SLEEP = 0.25  # seconds. A waiter then looks again, in case a Ctrl-C kept another from waking it.


def reserves(work: int, scratch: int, limit: int) -> bool:
    """Whether a call needs a reservation. Of its ``scratch`` bytes, it brings ``work`` as a work area."""
    return work > 0 or scratch > min(UNRESERVED_BYTES, limit * UNRESERVED_SHARE)


class Key(NamedTuple):
    """Requests with equal keys share a handle."""

    backend: Backend
    scope: Hashable
    content: Hashable  # stands for what is committed


class Routine:
    """A handle's function for one schedule. It may be called only while the handle is pinned and live."""

    __slots__ = ("execute", "handle", "is_light", "reserves", "schedule", "scratch", "work")

    def __init__(self, handle: "Handle", schedule: Schedule, limit: int) -> None:
        self.handle, self.schedule = handle, schedule
        self.work, transient = handle.program.needs(schedule)  # the bytes of the work area that a call brings
        self.scratch = self.work + transient
        self.execute: Execute | Any = handle.program.bind(schedule)  # None once the handle is destroyed
        self.adapt_to(limit)

    def adapt_to(self, limit: int) -> None:
        self.reserves = reserves(self.work, self.scratch, limit)
        self.is_light = self.scratch <= limit * UNRESERVED_SHARE


class Handle:
    """One committed program with its accounts. It is destroyed only when retired and unpinned."""

    __slots__ = (
        "cached",
        "committed",
        "dependents",
        "destroyer",
        "key",
        "live",
        "nbytes",
        "owners",
        "pins",
        "program",
        "routines",
        "scope",
        "stamp",
        "used",
    )

    def __init__(self, key: Key, program: Program) -> None:
        self.key: Any = key  # None once destroyed
        self.program: Any = program  # None once destroyed
        self.scope = key.scope
        self.committed = self.cached = False
        self.nbytes = 0
        self.routines: dict[Schedule, Routine] = {}
        self.dependents: dict[int, Any] = {}  # see dependents.py
        # A call without a reservation first adds its thread to ``pins``, and only then reads this. Retiring
        # goes the other way round, so one always sees the other.
        self.live = False
        self.pins: list[int] = []
        self.owners: set[Any] = set()
        self.used = time.monotonic()
        self.stamp = 0  # of its entry in the eviction order
        self.destroyer: int | None = None  # the thread that is destroying it

    def routine(self, schedule: Schedule, limit: int) -> Routine:
        """The handle must be pinned and live."""
        routines = self.routines
        return routines.get(schedule) or routines.setdefault(schedule, Routine(self, schedule, limit))

    def serves(self, schedule: Schedule) -> bool:
        program = self.program
        has_room = schedule in self.routines or len(self.routines) < MAX_ROUTINES
        return self.live and has_room and program.serves(schedule)

    def scratch(self, schedule: Schedule) -> int:
        """What a call of the schedule would take. 0 if the handle cannot run it."""
        program = self.program
        return sum(program.needs(schedule)) if self.serves(schedule) else 0

    def reported_scratch(self, schedule: Schedule, limit: int) -> int:
        """The same, but 0 for a little that is not reserved: a small plan's figure is then the accounts'."""
        program = self.program
        work, transient = program.needs(schedule) if self.serves(schedule) else (0, 0)
        scratch = work + transient
        return scratch if scratch >= UNREPORTED_BYTES or reserves(work, scratch, limit) else 0


class Reservation:
    """A call's pin on a handle, its bytes of the budget, and its place among those that wait for room.

    All three are given up at once, by dropping it from the store.
    """

    __slots__ = ("_bell", "buffers", "graph", "handle", "nbytes", "owner", "thread", "waiting_since")

    def __init__(self) -> None:
        self.thread: int | None = threading.get_ident()  # None if it belongs to a captured graph
        self.handle: Any = None
        self.nbytes = 0
        self.waiting_since = math.inf
        self.buffers: dict[Hashable, Any] = {}  # the arrays that its bytes pay for
        self.graph: Any = None  # names the captured call: a tuple that begins with its capture
        self.owner: Any = None  # of the plan that was captured
        self._bell: queue.SimpleQueue[None] | None = None

    def blocks_others(self) -> bool:
        return self.nbytes > 0 or self.handle is not None or self.waiting_since < math.inf

    def join_line(self) -> None:
        """From now on a ``wake`` ends the next ``sleep``, even if it comes first."""
        self._bell = self._bell or queue.SimpleQueue()
        self.waiting_since = min(self.waiting_since, time.monotonic())

    def sleep(self) -> None:
        assert self._bell is not None
        with contextlib.suppress(queue.Empty):
            self._bell.get(timeout=LONGEST_SLEEP)

    def wake(self) -> None:
        if self._bell is not None and self._bell.empty():
            self._bell.put(None)
