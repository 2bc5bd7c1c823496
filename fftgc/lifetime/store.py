"""All the handles of one device, and the moves between their states.

    retired --publish--> live (owned or cached) --retire--> retired --destroy_retired--> destroyed

A handle starts out retired, so one whose commit fails or is interrupted is destroyed like any other.
"""

import contextlib
import logging
import math
import sys
import threading
import time
from collections.abc import Container, Hashable
from typing import Any

from fftgc.contract import Backend
from fftgc.lifetime.cache import HandleCache
from fftgc.lifetime.dependents import Dependents
from fftgc.lifetime.descriptor import Owner
from fftgc.lifetime.handle import Handle, Reservation
from fftgc.lifetime.order import EvictionOrder
from fftgc.lifetime.registry import QueueRegistry
from fftgc.lifetime.sizes import show

log = logging.getLogger("fftgc")
MAX_PER_OWNER = 8
POLL = 0.002  # seconds, for the rare waits for a destroy or for the device's own memory
_NO_SCOPE = object()


class Store:
    """No vendor is ever called under its lock."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.lock: Any = threading.RLock()
        self.live: dict[Hashable, Handle] = {}
        self.retired: dict[Handle, None] = {}
        self.reservations: dict[Reservation, None] = {}
        self.owners: set[Owner] = set()
        self.pending: set[Owner] = set()  # the release queue: owners whose descriptor has died
        self.cache = HandleCache()
        self.dependents = Dependents()
        self.order = EvictionOrder(self.live)
        self.registry = QueueRegistry()
        self.backends: set[Backend] = set()
        self.held = 0  # bytes in committed handles
        self.freed = 0  # bytes ever released by destroying
        self.commits = self.destroyed = self.cache_hits = self.evictions = 0

    def add(self, handle: Handle, reservation: Reservation) -> None:
        """Know of a handle before it holds anything."""
        reservation.handle = handle
        self.retired[handle] = None
        self.registry.root(handle, handle.program.queue)
        self.backends.add(handle.key.backend)

    def publish(self, handle: Handle, reservation: Reservation, nbytes: int) -> None:
        """Give a committed handle ``nbytes`` of the reservation, and make it live and cached.

        It stays retired if another thread was quicker with the same key.
        """
        with self.lock:
            handle.committed = True
            handle.nbytes = nbytes
            self.held += nbytes
            reservation.nbytes -= nbytes
            self.commits += 1
            self.cache.add(handle)
            if handle.key in self.live:
                self.cache.discard(handle)
                return
            self.live[handle.key] = handle
            del self.retired[handle]
            handle.live = True
            try:
                self.order.place(handle)
            except BaseException:  # it could never be evicted
                self.retire(handle)
                raise

    def own(self, handle: Handle, owner: Owner) -> bool:
        """False if the handle has been retired, or the owner released."""
        with self.lock:
            if not handle.live or owner not in self.owners:
                return False
            owner.handles[handle] = None
            handle.owners.add(owner)
            self.cache.discard(handle)
            if len(owner.handles) > MAX_PER_OWNER:
                self.disown(min(list(owner.handles), key=lambda owned: owned.used), owner)
            return True

    def disown(self, handle: Handle, owner: Owner) -> None:
        """A live handle goes to the cache with its last owner."""
        with self.lock:
            handle.owners.discard(owner)
            if not handle.owners and handle.live:
                handle.used = time.monotonic()
                self.cache.add(handle)
                self.order.place(handle)
                self.order.tidy()
            owner.handles.pop(handle, None)
            if not owner.handles:
                owner.handles.clear()  # which frees the dictionary's table

    def release_pending(self) -> None:
        """Pass the handles of dead descriptors to the cache."""
        for owner in list(self.pending):
            with self.lock:
                for handle in list(owner.handles):
                    self.disown(handle, owner)
                self.owners.discard(owner)
                self.pending.discard(owner)

    def oldest(self, skip: Container[Handle | None]) -> Handle | None:
        """The next live handle to evict."""
        with self.lock:
            return self.order.oldest(skip)

    def retire(self, handle: Handle, reason: str | None = None) -> None:
        """Let no new call start on a handle. With a reason, that counts as an eviction."""
        with self.lock:
            if not handle.live:
                return
            handle.live = False
            del self.live[handle.key]
            self.retired[handle] = None
            self.evictions += reason is not None
            self.cache.discard(handle)
        if reason and log.isEnabledFor(logging.DEBUG):
            log.debug("evicted a handle of %s on %s: %s", show(handle.nbytes), self.device, reason)

    def destroy_retired(self, force: bool, patient: bool = False) -> None:
        """Destroy the retired handles that nothing pins; unless forced, only those that stall nobody.

        Finding that out can mean waiting for the device, which only a ``patient`` caller does.
        """
        if not self.retired or sys.is_finalizing():  # the vendor may have shut down already
            return
        me = threading.get_ident()
        for handle in list(self.retired):
            claimed = False
            try:
                with self.lock:
                    if self.pinned(handle) or handle.destroyer is not None or handle not in self.retired:
                        continue
                    if handle.committed and handle.program.stalls and not (force or patient):
                        continue
                    handle.destroyer = me
                    claimed = True
                self._destroy(handle, force)
            finally:
                if claimed:
                    handle.destroyer = None

    def destroy_all_retired(self) -> None:
        """Also see out the destroys that other threads have begun."""
        retired = list(self.retired)
        self.destroy_retired(force=True)
        if retired and self.may_wait():
            for handle in retired:
                while handle in self.retired and not self.pinned(handle):
                    time.sleep(POLL)
                    self.destroy_retired(force=True)

    def _destroy(self, handle: Handle, force: bool) -> None:
        # What a failed commit holds is not counted, so it cannot be left for later.
        if not force and handle.committed:
            with contextlib.suppress(Exception):  # the destroy will report what is wrong
                if not handle.program.quiet():
                    return
        try:
            handle.program.destroy()
        except Exception:
            log.exception("could not destroy a handle on %s", self.device)
        self.remove(handle)

    def remove(self, handle: Handle) -> None:
        """Take a retired handle out of the accounts, and out of everything that remembers it."""
        _let_go_outside_the_lock = self.registry.unroot(handle), handle.program, handle.key
        for routine in list(handle.routines.values()):
            routine.execute = None  # a running call may have this routine, and must keep nothing alive
        handle.routines.clear()
        self.dependents.drop_all(handle)
        with self.lock:
            self.cache.discard(handle)
            for owner in list(handle.owners):
                self.disown(handle, owner)
            del self.retired[handle]
            self.held -= handle.nbytes
            self.freed += handle.nbytes
            self.destroyed += handle.committed
            handle.program = handle.key = None
            handle.scope = _NO_SCOPE
            self.order.tidy()
        self.wake_first_waiter()

    def handles(self) -> list[Handle]:
        with self.lock:
            return list(self.live.values()) + list(self.retired)

    def pinned(self, handle: Handle) -> bool:
        return bool(handle.pins) or self.reserved(handle)

    def reserved(self, handle: Handle) -> bool:
        return handle in [each.handle for each in list(self.reservations)]

    def graphs(self) -> list[Reservation]:
        return [each for each in list(self.reservations) if each.thread is None]

    def drop_work_areas(self, capture: Hashable) -> None:
        """Of the calls in a capture whose graph keeps that memory by itself. Their bytes stay reserved."""
        for reservation in self.graphs():
            if reservation.graph[0] == capture:
                reservation.buffers.clear()

    def release_graphs(self, owner: Owner | None = None) -> None:
        """Give up what captured graphs have reserved through one owner, or through any."""
        for reservation in self.graphs():
            if owner in (None, reservation.owner):
                self.reservations.pop(reservation, None)
                reservation.buffers.clear()
        self.wake_first_waiter()

    def first_waiter(self) -> Reservation | None:
        waiters = [each for each in list(self.reservations) if each.waiting_since < math.inf]
        return min(waiters, key=lambda each: each.waiting_since) if waiters else None

    def wake_first_waiter(self) -> None:
        """Call after anything that makes room. Waiters are served in order, and each wakes the next."""
        if self.reservations and (first := self.first_waiter()) is not None:
            first.wake()

    def may_wait(self, reservation: Reservation | None = None) -> bool:
        """Whether waiting for other threads is sure to end.

        Not if this thread holds something besides ``reservation``, as it may under a finalizer or a signal
        handler, nor once the interpreter has stopped the daemon threads. A pin keeps nobody waiting until its
        handle is retired, so a waiter asks again each time that it wakes.
        """
        me = threading.get_ident()
        mine = [other for other in list(self.reservations) if other.thread == me and other is not reservation]
        return not (
            sys.is_finalizing()
            or self.lock._is_owned()
            or any(other.blocks_others() for other in mine)
            or any(me in handle.pins or handle.destroyer == me for handle in list(self.retired))
        )
