"""Lends a call its handle and its scratch, committing within the budget if it must."""

import atexit
import logging
import math
import os
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from fftgc.contract import Program, Queue, Schedule
from fftgc.errors import FFTError, OutOfMemoryError
from fftgc.lifetime.budget import Budget
from fftgc.lifetime.descriptor import Descriptor, Lease
from fftgc.lifetime.handle import Handle, Key, Routine, Ticket
from fftgc.lifetime.reaper import Reaper
from fftgc.lifetime.sizes import Amount, show
from fftgc.lifetime.store import POLL, Store

log = logging.getLogger("fftgc")
T = TypeVar("T")
MAX_RETIRED = 4  # on a device that is never quiet, this many may wait for their destroy
TRIM_DELAY = 1.0  # seconds without a destroy, after which the reaper gives freed memory back


class Request(NamedTuple):
    key: Key
    schedule: Schedule  # to run, which the key's handle serves
    queue: Queue
    lease: Lease | None  # None borrows from the cache
    planning: bool = False  # nothing will run, so the scratch only has to be possible

    def program(self) -> Program:
        return self.key.backend.program(self.key.schedules, self.queue)

    def loan(self, program: Program) -> int:
        return sum(program.needs(self.schedule))


def plan_first() -> FFTError:
    return FFTError(
        "a transform cannot be set up during a graph capture. Plan first: make the plan and run the same "
        "call once before the capture begins."
    )


class Allocator:
    def __init__(self, device: str) -> None:
        self.store = Store(device)
        self.budget = Budget(self.store)
        self._last_freed = (0, 0.0)  # the store's ``freed``, and when the reaper first saw it

    def descriptor(self) -> Descriptor:
        descriptor = Descriptor(self.store.leases, self.store.pending)
        reaper.wake()
        return descriptor

    def use(self, request: Request, action: Callable[[Ticket, Routine], T]) -> T:
        """Run ``action`` with the handle pinned and the scratch counted.

        It is run again after a ``MemoryError``; one that cannot be repeated raises ``OutOfMemoryError``.
        """
        if request.queue.capture:
            return self._record(request, action)
        return self.retry(self._use, request, action)

    def use_again(self, routine: Routine, queue: Queue, action: Callable[[Ticket, Routine], object]) -> bool:
        """The short way through ``use`` for a known handle. False if that takes more than asking once."""
        store, ticket, handle = self.store, Ticket(), routine.handle
        try:
            store.tickets[ticket] = None
            if not self.budget.lend(ticket, routine.loan, handle, queue) or not handle.live:
                return False
            handle.used = time.monotonic()
            action(ticket, routine)
            return True
        except OutOfMemoryError:
            raise
        except MemoryError:
            return False
        finally:
            store.tickets.pop(ticket, None)
            ticket.buffers.clear()
            if store.retired or handle in store.cache.handles:
                self.drain()

    def _use(self, request: Request, action: Callable[[Ticket, Routine], T]) -> T:
        store, ticket = self.store, Ticket()
        if store.pending:
            self.drain()
        try:
            store.tickets[ticket] = None
            routine = self._acquire(request, ticket)
            ticket.waiting_since = math.inf
            return action(ticket, routine)
        finally:
            store.tickets.pop(ticket, None)
            ticket.buffers.clear()
            if store.retired or store.cache.handles:
                self.drain()

    def _acquire(self, request: Request, ticket: Ticket) -> Routine:
        store, budget = self.store, self.budget
        while True:
            handle = store.live.get(request.key)
            hit = handle is not None
            handle = ticket.handle = handle or self._commit(request, ticket)
            if handle is not None and handle.live:  # else it was evicted before we had it pinned
                routine = handle.routine(request.schedule)
                if request.planning:
                    budget.check(handle.nbytes + routine.loan, handle)
                budget.reserve(ticket, 0 if request.planning else routine.loan, handle)
                if handle.live:  # it is not pinned while the ticket waits for room
                    break
            ticket.handle, ticket.nbytes = None, 0
        if ticket.nbytes:
            budget.note_stream(request.queue)
        handle.used = time.monotonic()
        if request.lease not in handle.owners:
            store.cache_hits += hit
            if request.lease is not None:
                store.own(handle, request.lease)
        return routine

    def _commit(self, request: Request, ticket: Ticket) -> Handle | None:
        """Reserve the upper bound, commit, and settle on the measured size. None means: look again."""
        store, budget = self.store, self.budget
        program = request.program()
        loan = request.loan(program)
        budget.check(program.least + loan)
        budget.expect(program.held + loan)
        self.drain(force=len(store.retired) > MAX_RETIRED)
        bound = program.held + (0 if request.planning else loan)
        while True:
            # A bound over the limit proves nothing, so such a commit gets all the room that there is.
            budget.reserve(ticket, max(program.least, min(bound, budget.room())))
            if request.key in store.live:
                return None
            handle = Handle(request.key, program)
            store.enrol(handle, ticket)
            program.commit()
            budget.check(program.held + request.loan(program))
            if budget.cover(ticket, program.held):
                break
            # The bound was too low, and we may not wait for room while holding the handle.
            bound = program.held
            ticket.handle = None
            store.sweep(force=True)
            program = request.program()
        store.settle(handle, ticket, program.held)
        store.adopt(handle)
        log.debug("committed %s on %s: %s", list(program.parts), store.device, show(handle.nbytes))
        return handle

    def _record(self, request: Request, action: Callable[[Ticket, Routine], T]) -> T:
        """A captured graph uses its handle and scratch at every replay, so its ticket stays."""
        store = self.store
        handle = store.live.get(request.key)
        if handle is None:
            raise plan_first()
        name = request.queue.capture, handle, request.lease, request.schedule
        ticket = next((kept for kept in list(store.tickets) if kept.graph == name), None)
        is_new, ticket = ticket is None, ticket or Ticket()
        ticket.thread, ticket.graph, ticket.lease, ticket.handle = None, name, request.lease, handle
        keeps = not is_new
        try:
            store.tickets[ticket] = None
            if not handle.live:
                raise plan_first()
            routine = handle.routine(request.schedule)
            if not request.planning and not self.budget.grant(ticket, routine.loan, handle, in_turn=False):
                raise self.budget.refusal(handle.nbytes + routine.loan)
            if request.lease is not None:
                store.own(handle, request.lease)
            keeps = keeps or not request.planning
            return action(ticket, routine)
        finally:
            if not keeps:
                store.tickets.pop(ticket, None)

    def hold(self, nbytes: int, action: Callable[[], T]) -> T:
        """Run ``action`` with ``nbytes`` of scratch counted."""
        ticket = Ticket()
        try:
            self.store.tickets[ticket] = None
            self.budget.reserve(ticket, nbytes)
            ticket.waiting_since = math.inf
            return action()
        finally:
            self.store.tickets.pop(ticket, None)
            self._call_reaper()

    def retry(self, attempt: Callable[..., T], *args: object) -> T:
        """Try again each time that the vendor or the array library runs out of memory.

        First collect garbage, then destroy every idle handle, and last wait for the running calls too.
        """
        failures = 0
        while True:
            try:
                return attempt(*args)
            except OutOfMemoryError:
                raise
            except MemoryError as error:
                if failures == 3 or not self.budget.enforced:
                    raise self.budget.refusal(math.inf, str(error)) from error
            if failures == 0:
                self.budget.collector.collect()
                self.drain(force=True)
                self.budget.trim()
            else:
                if failures == 2:
                    self._await_running_calls()
                self.budget.empty()
            failures += 1

    def _await_running_calls(self) -> None:
        if self.store.may_wait():
            for ticket in list(self.store.tickets):
                while ticket.thread is not None and ticket in self.store.tickets and ticket.blocks_others():
                    time.sleep(POLL)

    def drain(self, force: bool = False, patient: bool = False) -> None:
        """Cache or destroy what dead plans held. Unless forced, a destroy that would stall is put off."""
        store = self.store
        if store.pending:
            store.release_pending()
        if store.cache.handles:
            for handle in store.cache.excess(self.budget.limit):
                if not store.ticketed(handle):  # else its call drains when it ends
                    store.retire(handle, "the cache is full")
        if store.retired:
            store.sweep(force, patient)
            self.budget.trim_if_due()
        self._call_reaper()

    def _call_reaper(self) -> None:
        if not reaper.awake and self.needs_tending():
            reaper.wake()

    def finish(self) -> None:
        """Drain, whatever it takes."""
        self.drain(force=True)
        self.store.sweep_all()

    def set_limit(self, setting: Amount | None) -> None:
        self.budget.set_limit(setting)
        self.finish()

    def reclaim(self) -> int:
        store, budget = self.store, self.budget
        before = budget.workspace_bytes() + budget.array_bytes() + budget.device.spare()
        budget.collector.collect()
        store.release_graphs()
        budget.empty()
        self._call_reaper()
        return max(0, before - budget.workspace_bytes() - budget.array_bytes() - budget.device.spare())

    def tend(self) -> None:
        store = self.store
        now = time.monotonic()
        if store.cache.handles and (idle := self.budget.device.idle_seconds) is not None:
            for handle in store.cache.unused_since(now - idle):
                if not store.pinned(handle):
                    store.retire(handle, "it was idle")
        self.drain(patient=True)
        if self._last_freed[0] != store.freed:
            self._last_freed = store.freed, now
        elif now - self._last_freed[1] > TRIM_DELAY and self.budget.untrimmed():
            self.budget.trim()

    def needs_tending(self) -> bool:
        store = self.store
        expiring = store.cache.handles and self.budget.device.idle_seconds is not None
        spare = store.backends and self.budget.device.keeps_idle()
        return bool(spare or store.leases or store.retired or expiring or self.budget.untrimmed())


_allocators: dict[str, Allocator] = {}


def allocator_for(device: str) -> Allocator:
    if device not in _allocators:
        _allocators.setdefault(device, Allocator(device))
    return _allocators[device]


def all_allocators() -> list[Allocator]:
    return list(_allocators.values())


def _after_fork() -> None:
    reaper.reset()
    for allocator in all_allocators():
        store, budget = allocator.store, allocator.budget
        usable = not store.backends or budget.device.survives_fork
        store.after_fork(usable)
        if not usable:
            budget.forget_freed()
    if any(allocator.needs_tending() for allocator in all_allocators()):
        reaper.wake()


def _before_exit() -> None:
    reaper.stop()
    for allocator in all_allocators():
        allocator.store.before_exit()


reaper = Reaper(all_allocators)
atexit.register(_before_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
