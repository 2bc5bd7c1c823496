"""Gives a call its handle and its scratch, committing within the budget if it must."""

import atexit
import logging
import math
import os
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from fftgc.contract import Program, Queue, Schedule
from fftgc.errors import FFTError, OutOfMemoryError
from fftgc.lifetime import process
from fftgc.lifetime.budget import Budget
from fftgc.lifetime.descriptor import Descriptor, Owner
from fftgc.lifetime.handle import Handle, Key, Reservation, Routine
from fftgc.lifetime.reaper import Reaper
from fftgc.lifetime.sizes import Amount, show
from fftgc.lifetime.store import POLL, Store

log = logging.getLogger("fftgc")
T = TypeVar("T")
Action = Callable[[Reservation, Routine], T]
MAX_RETIRED = 4  # on a device that is never quiet, this many may wait for their destroy


class Request(NamedTuple):
    key: Key
    schedules: tuple[Schedule, ...]  # the one to run, and any that a new handle should hold as well
    queue: Queue
    owner: Owner | None  # None leaves the handle in the cache
    planning: bool = False  # nothing will run, so the scratch only has to be possible

    def program(self) -> Program:
        return self.key.backend.program(self.schedules, self.queue)


def plan_first() -> FFTError:
    return FFTError(
        "a transform cannot be set up during a graph capture. Plan first: make the plan and run the same "
        "call once before the capture begins."
    )


class Allocator:
    def __init__(self, device: str) -> None:
        self.store = Store(device)
        self.budget = Budget(self.store)
        self._on_death = self.store.pending.add

    def descriptor(self) -> Descriptor:
        descriptor = Descriptor(self.store.owners, self._on_death)
        reaper.wake()
        return descriptor

    def use(self, request: Request, action: Action[T]) -> T:
        """Run ``action`` with the handle pinned and the scratch counted.

        It is run again after a ``MemoryError``; one that cannot be repeated raises ``OutOfMemoryError``.
        """
        if request.queue.capture:
            return self._record(request, action)
        if self.store.pending:
            self.drain()
        return self.retry(self._with_reservation, self._use, request, action)

    def use_again(self, routine: Routine, queue: Queue, action: Action[object]) -> bool:
        """The short way through ``use`` for a known handle. False if that takes more than asking once."""
        trimmer = self.budget.trimmer
        if routine.reserves and (
            routine.scratch > trimmer.largest_scratch or queue.stream not in trimmer.streams
        ):
            return False
        try:
            return self._with_reservation(self._use_again, routine, action)
        except OutOfMemoryError:
            raise
        except MemoryError:
            return False

    def with_scratch(self, nbytes: int, action: Callable[[], T]) -> T:
        """Run ``action`` with ``nbytes`` counted."""

        def counted(reservation: Reservation) -> T:
            self.budget.reserve(reservation, nbytes)
            self._leave_line(reservation)
            self.budget.trimmer.trim_if_crowded(self.budget.limit)
            return action()

        return self._with_reservation(counted)

    def _with_reservation(self, action: Callable[..., T], *args: object) -> T:
        store, reservation = self.store, Reservation()
        try:
            store.reservations[reservation] = None
            return action(reservation, *args)
        finally:
            store.reservations.pop(reservation, None)
            reservation.buffers.clear()
            if store.reservations:
                store.wake_first_waiter()
            if (
                store.retired
                or store.cache.has_grown
                or reservation.handle is None
                or reservation.handle.cached
            ):
                self.drain()

    def _leave_line(self, reservation: Reservation) -> None:
        if reservation.waiting_since < math.inf:
            reservation.waiting_since = math.inf
            self.store.wake_first_waiter()

    def _use_again(self, reservation: Reservation, routine: Routine, action: Action[object]) -> bool:
        handle = routine.handle
        if not self.budget.try_reserve(reservation, routine.scratch, handle) or not handle.live:
            return False
        handle.used = time.monotonic()
        action(reservation, routine)
        return True

    def _use(self, reservation: Reservation, request: Request, action: Action[T]) -> T:
        store, budget = self.store, self.budget
        limit = budget.limit
        while True:
            found = store.live.get(request.key)
            handle = reservation.handle = found or self._commit(request, reservation)
            if handle is not None and handle.live:  # else it was evicted before we had it pinned
                routine = handle.routine(request.schedules[0], limit)
                if request.planning and found:
                    budget.require(handle.nbytes + routine.scratch, handle)
                budget.reserve(reservation, 0 if request.planning else routine.scratch, handle)
                if handle.live:  # it is not pinned during a wait for room
                    break
            reservation.handle, reservation.nbytes = None, 0
        self._leave_line(reservation)
        if routine.reserves and not request.planning:
            budget.trimmer.before_scratch(routine.scratch, request.queue.stream, limit)
        handle.used = time.monotonic()
        if request.owner not in handle.owners:
            store.cache_hits += found is not None
            if request.owner is not None:
                store.own(handle, request.owner)
        return action(reservation, routine)

    def _commit(self, request: Request, reservation: Reservation) -> Handle | None:
        """Reserve the upper bound, commit, and keep the measured size. None means: look again."""
        store, budget, schedule = self.store, self.budget, request.schedules[0]
        program = request.program()
        scratch, room = sum(program.needs(schedule)), budget.room()
        if program.least + scratch > room:
            budget.require(program.least + scratch)
        bound = program.held + program.passing
        budget.collect_for(bound + scratch)
        if store.retired or store.pending:
            self.drain(force=len(store.retired) > MAX_RETIRED)
        bound += 0 if request.planning else scratch
        while True:
            # A bound over the limit proves nothing, so such a commit gets all the room that there is.
            budget.reserve(reservation, max(program.least, min(bound, room)))
            if request.key in store.live:
                return None
            budget.trimmer.trim_if_crowded(room)
            handle = Handle(request.key, program)
            store.add(handle, reservation)
            program.commit()
            budget.require(program.held + sum(program.needs(schedule)))
            if budget.try_grow(reservation, program.held):
                break
            # The bound was too low, and we may not wait for room while holding the handle.
            bound, room = program.held, budget.room()
            reservation.handle = None
            store.destroy_retired(force=True)
            program = request.program()
        store.publish(handle, reservation, program.held)
        if log.isEnabledFor(logging.DEBUG):
            log.debug("committed %s on %s: %s", list(program.parts), store.device, show(handle.nbytes))
        return handle

    def _record(self, request: Request, action: Action[T]) -> T:
        """A captured graph uses its handle and scratch at every replay, so its reservation stays."""
        store, budget, schedule = self.store, self.budget, request.schedules[0]
        handle = store.live.get(request.key)
        if handle is None:
            raise plan_first()
        name = request.queue.capture, handle, request.owner, schedule
        kept = next((each for each in store.graphs() if each.graph == name), None)
        reservation, keeps = kept or Reservation(), kept is not None
        reservation.thread, reservation.graph = None, name
        reservation.owner, reservation.handle = request.owner, handle
        try:
            store.reservations[reservation] = None
            if not handle.live:
                raise plan_first()
            routine = handle.routine(schedule, budget.limit)
            if not (
                request.planning or budget.try_reserve(reservation, routine.scratch, handle, in_turn=False)
            ):
                raise budget.refusal(handle.nbytes + routine.scratch)
            if request.owner is not None:
                store.own(handle, request.owner)
            keeps = keeps or not request.planning
            return action(reservation, routine)
        finally:
            if not keeps:
                store.reservations.pop(reservation, None)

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
                self.budget.trimmer.trim()
            else:
                if failures == 2:
                    self._await_running_calls()
                self.budget.empty()
            failures += 1

    def _await_running_calls(self) -> None:
        store = self.store
        for each in list(store.reservations):
            while each.thread and each in store.reservations and each.blocks_others() and store.may_wait():
                time.sleep(POLL)

    def drain(self, force: bool = False, patient: bool = False) -> None:
        """Cache or destroy what dead plans held. Unless forced, a destroy that would stall is put off."""
        store = self.store
        if store.pending:
            store.release_pending()
        store.cache.has_grown = False
        if store.cache.count:
            limit = self.budget.limit
            while store.cache.is_too_full(limit) and (handle := self._oldest_cached()) is not None:
                store.retire(handle, "the cache is full")
        if store.retired:
            store.destroy_retired(force, patient)
            self.budget.trimmer.trim_if_much()
        if not reaper.awake and self.needs_tending():
            reaper.wake()

    def _oldest_cached(self) -> Handle | None:
        """None also if a running call has reserved it, since that call drains when it ends."""
        store = self.store
        handle = store.oldest({each.handle for each in store.graphs()} if store.reservations else ())
        return handle if handle is not None and handle.cached and not store.reserved(handle) else None

    def drain_fully(self) -> None:
        """Drain, whatever it takes."""
        self.drain(force=True)
        self.store.destroy_all_retired()

    def set_limit(self, setting: Amount | None) -> None:
        self.budget.set_limit(setting)
        self.drain_fully()

    def reclaim(self) -> int:
        store, budget = self.store, self.budget
        before = budget.workspace_bytes() + budget.array_bytes() + budget.device.spare()
        budget.collector.collect()
        store.release_graphs()
        budget.empty()
        self.drain()
        return max(0, before - budget.workspace_bytes() - budget.array_bytes() - budget.device.spare())

    def tend(self) -> None:
        """The reaper's round."""
        store = self.store
        if store.cache.count and (idle := self.budget.device.idle_seconds) is not None:
            expiry = time.monotonic() - idle
            while (handle := self._oldest_cached()) and handle.used < expiry and not handle.pins:
                store.retire(handle, "it was idle")
        self.drain(patient=True)
        self.budget.trimmer.trim_if_calm()

    def needs_tending(self) -> bool:
        store = self.store
        expiring = store.cache.count and self.budget.device.idle_seconds is not None
        spare = store.backends and self.budget.device.keeps_idle()
        return bool(spare or store.owners or store.retired or expiring or self.budget.trimmer.untrimmed())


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
        process.after_fork(store, usable)
        if not usable:
            budget.trimmer.reset()
    if any(allocator.needs_tending() for allocator in all_allocators()):
        reaper.wake()


def _before_exit() -> None:
    reaper.stop()
    for allocator in all_allocators():
        process.before_exit(allocator.store)


reaper = Reaper(all_allocators)
atexit.register(_before_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
