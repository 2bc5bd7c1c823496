"""All the handles of one device, and the moves between their states.

    retired --adopt--> live (owned by leases, or cached) --retire--> retired --sweep--> destroyed

A handle starts out retired, so a commit that fails or is interrupted is swept up like any other.
"""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Hashable
from typing import Any

from fftgc.contract import Backend
from fftgc.lifetime.cache import HandleCache
from fftgc.lifetime.descriptor import Lease
from fftgc.lifetime.handle import Handle, Ticket
from fftgc.lifetime.registry import QueueRegistry
from fftgc.lifetime.sizes import show

log = logging.getLogger("fftgc")
MAX_PER_DESCRIPTOR = 8
POLL = 0.0003  # seconds. Waiters poll, so that a call that ends has nobody to notify.
_NO_SCOPE = object()


class Store:
    """Plans with the same schedules share one handle. No vendor is ever called under the lock."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.lock: Any = threading.RLock()
        self.live: dict[Hashable, Handle] = {}
        self.retired: dict[Handle, None] = {}
        self.tickets: dict[Ticket, None] = {}
        self.leases: set[Lease] = set()
        self.pending: set[Lease] = set()  # the release queue: leases whose descriptor has died
        self.cache = HandleCache()
        self.registry = QueueRegistry()
        self.backends: set[Backend] = set()
        self.held = 0  # bytes in committed handles
        self.freed = 0  # bytes ever released by destroying
        self.commits = self.destroyed = self.cache_hits = self.evictions = 0

    def enrol(self, handle: Handle, ticket: Ticket) -> None:
        """Know of a handle before it holds anything."""
        ticket.handle = handle
        self.retired[handle] = None
        self.registry.root(handle, handle.program.queue)
        self.backends.add(handle.backend)

    def settle(self, handle: Handle, ticket: Ticket, nbytes: int) -> None:
        """Turn ``nbytes`` of the ticket's reservation into the committed handle's own."""
        with self.lock:
            handle.committed = True
            handle.nbytes = nbytes
            self.held += nbytes
            ticket.nbytes -= nbytes
            self.commits += 1

    def adopt(self, handle: Handle) -> None:
        """Make a committed handle live, unless another thread was quicker with the same key."""
        with self.lock:
            self.cache.add(handle)
            if handle.key in self.live:
                self.cache.discard(handle)
                return
            self.live[handle.key] = handle
            del self.retired[handle]
            handle.live = True

    def own(self, handle: Handle, lease: Lease) -> bool:
        """Add a handle to a lease, unless the one has been retired or the other released."""
        with self.lock:
            if not handle.live or lease not in self.leases:
                return False
            lease.handles[handle] = None
            handle.owners.add(lease)
            self.cache.discard(handle)
            if len(lease.handles) > MAX_PER_DESCRIPTOR:
                self._disown(min(list(lease.handles), key=lambda owned: owned.used), lease)
            return True

    def _disown(self, handle: Handle, lease: Lease) -> None:
        handle.owners.discard(lease)
        if not handle.owners and handle.live:
            handle.used = time.monotonic()
            self.cache.add(handle)
        lease.handles.pop(handle, None)

    def release_pending(self) -> None:
        """Pass the handles of dead descriptors to the cache."""
        for lease in list(self.pending):
            with self.lock:
                for handle in list(lease.handles):
                    self._disown(handle, lease)
                self.leases.discard(lease)
                self.pending.discard(lease)

    def release_graphs(self, lease: Lease | None = None) -> None:
        """Unpin what captured graphs hold through one lease, or through any."""
        for ticket in list(self.tickets):
            if ticket.thread is None and lease in (None, ticket.lease):
                self.tickets.pop(ticket, None)
                ticket.buffers.clear()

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
        if reason:
            log.debug("evicted a handle of %s on %s: %s", show(handle.nbytes), self.device, reason)

    def pinned(self, handle: Handle) -> bool:
        return bool(handle.pins) or self.ticketed(handle)

    def ticketed(self, handle: Handle) -> bool:
        return any(ticket.handle is handle for ticket in list(self.tickets))

    def in_graphs(self) -> set[Handle]:
        return {ticket.handle for ticket in list(self.tickets) if ticket.thread is None}

    def handles(self) -> list[Handle]:
        with self.lock:
            return list(self.live.values()) + list(self.retired)

    def sweep(self, force: bool, patient: bool = False) -> None:
        """Destroy the retired handles that nothing pins; unless forced, only those that stall nobody.

        Finding that out can mean waiting for the device, which only a ``patient`` caller does.
        """
        if sys.is_finalizing():  # the vendor may have shut down already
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
        self._forget(handle)

    def _forget(self, handle: Handle) -> None:
        _let_go_outside_the_lock = self.registry.unroot(handle), handle.program, handle.key
        for routine in list(
            handle.routines.values()
        ):  # bound calls remember these, and must keep nothing alive
            routine.execute = None
        handle.routines.clear()
        with self.lock:
            self.cache.discard(handle)
            for lease in list(handle.owners):
                self._disown(handle, lease)
            del self.retired[handle]
            self.held -= handle.nbytes
            self.freed += handle.nbytes
            self.destroyed += handle.committed
            handle.program = handle.key = None
            handle.scope = _NO_SCOPE

    def sweep_all(self) -> None:
        """Sweep, and also see out the destroys that other threads have begun."""
        retired = list(self.retired)
        self.sweep(force=True)
        if retired and self.may_wait():
            for handle in retired:
                while handle in self.retired and not self.pinned(handle):
                    time.sleep(POLL)
                    self.sweep(force=True)

    def may_wait(self, ticket: Ticket | None = None) -> bool:
        """Whether waiting for other threads is sure to end.

        Not if this thread holds something besides ``ticket``, as it may under a finalizer or a signal
        handler, nor once the interpreter has stopped the daemon threads.
        """
        me = threading.get_ident()
        mine = [other for other in list(self.tickets) if other.thread == me and other is not ticket]
        return not (
            sys.is_finalizing()
            or self.lock._is_owned()
            or any(other.blocks_others() for other in mine)
            or any(me in handle.pins or handle.destroyer == me for handle in self.handles())
        )

    def before_exit(self) -> None:
        self.lock = _ExitLock(self.lock)

    def after_fork(self, usable: bool) -> None:
        """In the child: forget the threads that are gone, and the handles that cannot follow."""
        me = threading.get_ident()
        self.lock = threading.RLock()
        self.tickets = {ticket: None for ticket in list(self.tickets) if ticket.thread == me}
        for handle in self.handles():
            handle.pins[:] = [thread for thread in handle.pins if thread == me]
            half_done = handle.destroyer not in (None, me) or not (handle.committed or self.pinned(handle))
            if half_done or not usable:
                _abandoned.append((handle.program, handle.scope))
                self.retire(handle)
                self._forget(handle)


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


_abandoned: list[Any] = []  # never freed, because their destructors would call a vendor that cannot answer
