"""A committed program, and the ticket of a call that uses one."""

import math
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

from fftgc.backend import Backend, Program


class Handle:
    """One committed program with its accounts. It is destroyed only when retired and unpinned."""

    __slots__ = (
        "backend",
        "committed",
        "destroyer",
        "execute",
        "key",
        "loans",
        "nbytes",
        "owners",
        "pins",
        "program",
        "scope",
        "used",
    )

    def __init__(self, key: Hashable, backend: Backend, program: Program) -> None:
        self.key = key
        self.backend = backend
        self.program: Any = program  # None once destroyed
        self.scope = program.queue.scope
        self.committed = False
        self.nbytes = 0
        self.loans = (0, 0)  # what a forward and a backward call borrow
        # None unless the handle is live. A call without a ticket first adds its thread to ``pins``, and
        # only then reads this; retiring goes the other way round, so one always sees the other.
        self.execute: Callable[..., None] | None = None
        self.pins: list[int] = []
        self.owners: set[Any] = set()  # leases
        self.used = time.monotonic()
        self.destroyer: int | None = None  # the thread that is destroying it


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


def loans_of(program: Program) -> tuple[int, int]:
    return program.work[0] + program.transient[0], program.work[1] + program.transient[1]
