"""A committed program, its routines, and the ticket of a call that uses one."""

import math
import threading
import time
from collections.abc import Hashable
from typing import Any, NamedTuple

from fftgc.contract import Backend, Execute, Program, Schedule

MAX_ROUTINES = 32  # after which a handle takes on no further schedule that it was not made for


class Key(NamedTuple):
    """All that a handle is made from."""

    backend: Backend
    scope: Hashable
    schedules: frozenset[Schedule]


class Routine:
    """A handle's function for one schedule. It may be called only while the handle is pinned and live."""

    __slots__ = ("execute", "handle", "loan", "schedule", "work")

    def __init__(self, handle: "Handle", schedule: Schedule) -> None:
        self.handle, self.schedule = handle, schedule
        self.work, transient = handle.program.needs(schedule)
        self.loan = self.work + transient  # what a call borrows from the budget
        self.execute: Execute | Any = handle.program.bind(schedule)  # None once the handle is destroyed


class Handle:
    """One committed program with its accounts. It is destroyed only when retired and unpinned."""

    __slots__ = (
        "backend",
        "committed",
        "destroyer",
        "key",
        "live",
        "nbytes",
        "owners",
        "pins",
        "program",
        "routines",
        "scope",
        "used",
    )

    def __init__(self, key: Key, program: Program) -> None:
        self.key: Any = key  # None once destroyed
        self.backend = key.backend
        self.program: Any = program  # None once destroyed
        self.scope = program.queue.scope
        self.committed = False
        self.nbytes = 0
        self.routines: dict[Schedule, Routine] = {}
        # A call without a ticket first adds its thread to ``pins``, and only then reads this. Retiring goes
        # the other way round, so one always sees the other.
        self.live = False
        self.pins: list[int] = []
        self.owners: set[Any] = set()  # leases
        self.used = time.monotonic()
        self.destroyer: int | None = None  # the thread that is destroying it

    def routine(self, schedule: Schedule) -> Routine:
        """The handle must be pinned and live."""
        return self.routines.get(schedule) or self.routines.setdefault(schedule, Routine(self, schedule))

    def serves(self, schedule: Schedule) -> bool:
        program = self.program
        has_room = schedule in self.routines or len(self.routines) < MAX_ROUTINES
        return self.live and has_room and program.serves(schedule)

    def loan(self, schedule: Schedule) -> int:
        """What a call of the schedule would borrow. 0 if the handle cannot run it."""
        me = threading.get_ident()
        try:
            self.pins.append(me)
            return self.routine(schedule).loan if self.serves(schedule) else 0
        finally:
            self.pins.remove(me)

    def largest_loan(self) -> int:
        return max([routine.loan for routine in list(self.routines.values())], default=0)


class Ticket:
    """A running call's pin, its loan and its place in line, all given up by dropping it from the store."""

    __slots__ = ("buffers", "graph", "handle", "lease", "nbytes", "thread", "waiting_since")

    def __init__(self) -> None:
        self.thread: int | None = threading.get_ident()  # None if a captured graph holds the ticket
        self.handle: Any = None
        self.nbytes = 0
        self.waiting_since = math.inf
        self.buffers: dict[Hashable, Any] = {}  # the arrays that the loan pays for
        self.graph: Hashable = None  # names the captured call
        self.lease: Any = None  # of the plan that was captured

    def blocks_others(self) -> bool:
        return self.nbytes > 0 or self.handle is not None or self.waiting_since < math.inf
