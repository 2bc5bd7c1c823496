"""One device's limit, and the ways to make room under it."""

import math
import os
import time

from fftgc.contract import Device, Queue
from fftgc.errors import OutOfMemoryError
from fftgc.lifetime import sizes
from fftgc.lifetime.arrays import ArrayCount
from fftgc.lifetime.collector import YOUNG_THRESHOLD, Collector
from fftgc.lifetime.handle import Handle, Ticket
from fftgc.lifetime.store import POLL, Store
from fftgc.registry import find_device

MOST_UNTRIMMED = 1 << 27  # bytes that destroyed handles may leave in the C allocator, whatever the limit
LEAST_TRIMMED = 1 << 20  # fewer are not worth a trim
MAX_STREAMS = 64
SLACK = 16  # near the limit, freed memory may be this fraction of it


class Budget:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.arrays = ArrayCount()
        self.collector = Collector(self.array_bytes, self.workspace_bytes)
        self.setting: sizes.Amount | None = None
        self.enforced = True  # False switches the accounting off, to measure what it buys
        self.peak = 0
        self._trimmed_at = 0  # the store's ``freed`` at the last trim
        self._largest_loan = 0  # since then
        self._largest_collected = 0  # the most array bytes that one collection has freed since then
        self._streams = {0}  # that have had a loan
        self._device: Device | None = None
        self._default: sizes.Amount | None = None

    @property
    def device(self) -> Device:
        """Loaded at first use, so that a pickled plan opens on a machine that lacks it."""
        if self._device is None:
            self._device = find_device(self.store.device)
        return self._device

    def _read_default(self) -> sizes.Amount:
        text = os.environ.get("FFTGC_MEMORY_LIMIT", "")
        self._default = sizes.parse(text, "FFTGC_MEMORY_LIMIT") if text else sizes.Amount(share=1.0)
        return self._default

    @property
    def limit(self) -> int:
        if not self.enforced:
            return 1 << 62
        amount = self.setting or self._default or self._read_default()
        return amount.nbytes or amount.of(self.device.capacity())

    def set_limit(self, setting: sizes.Amount | None) -> None:
        if setting is None:
            self._read_default()
        self.setting = setting
        self.collector.reset()
        limit = self.limit
        for handle in self.store.handles():
            if handle.nbytes + handle.largest_loan() > limit:
                self.store.retire(handle, "it does not fit the new limit")
        self._evict(0, None)
        self._trim_if_crowded()
        if self.peak > limit:
            self.peak = self.workspace_bytes()

    def loaned(self) -> int:
        return sum([ticket.nbytes for ticket in list(self.store.tickets)])

    def workspace_bytes(self) -> int:
        with self.store.lock:
            return self.loaned() + self.store.held

    def array_bytes(self) -> int:
        pooled = self.device.pooled()  # includes the loans, which are workspace
        return self.arrays.nbytes() + (pooled and max(0, pooled - self.loaned()))

    def expect(self, nbytes: int) -> None:
        """Before a commit or a large allocation: collect garbage, if memory is scarce."""
        limit, store = self.limit, self.store
        arrays = self.arrays.nbytes()
        most = nbytes + store.held + self.loaned() + self.device.pooled() + arrays
        if most > YOUNG_THRESHOLD * limit and self.collector.relieve(nbytes, limit):
            store.release_pending()
            self._largest_collected = max(self._largest_collected, arrays - self.arrays.nbytes())
            self._trim_if_crowded()

    def check(self, nbytes: int, handle: Handle | None = None) -> None:
        """Refuse what cannot fit however much is evicted. ``nbytes`` includes those of ``handle``."""
        if nbytes > self.room(handle):
            raise self.refusal(nbytes)

    def grant(self, ticket: Ticket, nbytes: int, handle: Handle | None, in_turn: bool = True) -> bool:
        """Set the ticket's loan to ``nbytes`` and pin ``handle``, if there is room now."""
        limit, store = self.limit, self.store
        with store.lock:
            total = nbytes
            for other in list(store.tickets):
                if other is not ticket:
                    total += other.nbytes
                    if in_turn and other.waiting_since < ticket.waiting_since and nbytes > ticket.nbytes:
                        return False
            total += store.held
            if total > limit and nbytes > ticket.nbytes:
                return False
            ticket.nbytes = nbytes
            ticket.handle = handle
            if total > self.peak:
                self.peak = total
            return True

    def lend(self, ticket: Ticket, nbytes: int, handle: Handle, queue: Queue) -> bool:
        """``grant``, for a loan that is like earlier ones and so calls for no trim."""
        usual = nbytes <= self._largest_loan and queue.stream in self._streams
        return usual and self.grant(ticket, nbytes, handle)

    def note_stream(self, queue: Queue) -> None:
        """A loan on a new stream cannot reuse the blocks that the pool holds for the others."""
        if queue.stream not in self._streams:
            if len(self._streams) >= MAX_STREAMS:
                self._streams.clear()
            self._streams.add(queue.stream)
            self._trim_if_crowded()

    def room(self, handle: Handle | None = None) -> int:
        """The most that one call could get, with its handle."""
        return self.limit - self._graph_bytes(but=handle)

    def cover(self, ticket: Ticket, nbytes: int) -> bool:
        """Raise the ticket's loan to ``nbytes`` if that takes no waiting."""
        if nbytes <= ticket.nbytes:
            return True
        self._evict(nbytes - ticket.nbytes, None)
        return self.grant(ticket, nbytes, ticket.handle, in_turn=False)

    def reserve(self, ticket: Ticket, nbytes: int, handle: Handle | None = None) -> None:
        """Get the loan: evict idle handles, then wait for running calls, then raise.

        ``handle`` is spared, but not pinned while waiting.
        """
        if not self.grant(ticket, nbytes, handle):
            self._wait_for_room(ticket, nbytes, handle)
        if handle is None:
            self._trim_if_crowded()
        elif nbytes > self._largest_loan:  # a pool keeps each block that has become too small
            self._trim_if_crowded()
            self._largest_loan = nbytes

    def _wait_for_room(self, ticket: Ticket, nbytes: int, handle: Handle | None) -> None:
        store = self.store
        ticket.handle, ticket.nbytes = None, 0
        nested = not store.may_wait(ticket)
        if not nested:
            ticket.waiting_since = min(ticket.waiting_since, time.monotonic())
        while True:
            needed = nbytes + (handle.nbytes if handle else 0)
            self.check(needed, handle)
            first = ticket.waiting_since == min(other.waiting_since for other in list(store.tickets))
            if first or nested:
                self._evict(nbytes, handle, even_running=not nested)
            if self.grant(ticket, nbytes, handle, in_turn=not nested):
                return
            if nested:
                raise self.refusal(needed)
            time.sleep(POLL)

    def _graph_bytes(self, but: Handle | None = None) -> int:
        loans = sum(ticket.nbytes for ticket in list(self.store.tickets) if ticket.thread is None)
        return loans + sum(handle.nbytes for handle in self.store.in_graphs() if handle is not but)

    def _evict(self, nbytes: int, keep: Handle | None, even_running: bool = False) -> None:
        """Drop cached handles, then those of live plans, until ``nbytes`` more would fit."""
        store = self.store
        store.release_pending()
        store.sweep(force=True)
        excess = self.workspace_bytes() + nbytes - self.limit
        spared = {keep, *store.in_graphs()}
        running = []
        for handle in sorted(store.live.copy().values(), key=lambda each: (bool(each.owners), each.used)):
            if excess <= 0:
                break
            if handle in spared:
                continue
            if store.pinned(handle):
                running.append(handle)
                continue
            store.retire(handle, "its memory is needed")
            excess -= handle.nbytes
        if even_running:
            # A handle in a tight loop is never seen idle. Retired, it goes when its present call ends.
            excess -= self.loaned() - sum(t.nbytes for t in list(store.tickets) if t.thread is None)
            excess -= sum(handle.nbytes for handle in list(store.retired) if store.pinned(handle))
            for handle in running:
                if excess > 0:
                    store.retire(handle, "another thread waits for its memory")
                    excess -= handle.nbytes
        store.sweep(force=True)
        self.trim_if_due()

    def empty(self) -> None:
        """Destroy every idle handle, and trim."""
        store = self.store
        store.release_pending()
        for handle in list(store.live.values()):
            if not store.pinned(handle):
                store.retire(handle)
        store.sweep_all()
        self.trim()

    def forget_freed(self) -> None:
        self._trimmed_at = self.store.freed
        self._largest_loan = self._largest_collected = 0

    def trim(self) -> None:
        self.forget_freed()
        for backend in list(self.store.backends):
            backend.trim()
        self.device.trim()

    def untrimmed(self) -> int:
        """Bytes that destroyed handles may have left in the C allocator."""
        nbytes = self.store.freed - self._trimmed_at
        return nbytes if nbytes >= LEAST_TRIMMED and self.enforced and self.device.keeps_freed else 0

    def trim_if_due(self) -> None:
        if self.untrimmed() > MOST_UNTRIMMED:
            self.trim()

    def _trim_if_crowded(self) -> None:
        """Keep what is freed, but not yet back with the system, from adding much to the limit."""
        limit, device = self.limit, self.device
        unused = device.spare()
        if device.keeps_freed:  # oneMKL keeps the scratch of a call, and malloc the arrays of a collection
            unused += self.untrimmed() + self._largest_loan + self._largest_collected
        if unused > limit // SLACK and unused + self.workspace_bytes() + self.array_bytes() > limit:
            self.trim()

    def refusal(self, nbytes: float, cause: str = "") -> OutOfMemoryError:
        show, store = sizes.show, self.store
        with store.lock:
            graphs, cached, total = self._graph_bytes(), store.cache.nbytes, self.workspace_bytes()
        need = f"needs {nbytes} bytes ({show(int(nbytes))})" if math.isfinite(nbytes) else "got no memory"
        return OutOfMemoryError(
            f"this transform {need} on {store.device}{cause and f' ({cause})'}. "
            f"The limit is {self.limit} bytes ({show(self.limit)}), of which plans and running calls hold "
            f"{show(max(0, total - graphs - cached))}, the cache {show(cached)} and captured graphs "
            f"{show(graphs)}; arrays take {show(self.array_bytes())}. Transform less at a time, use a length "
            "from fftgc.next_fast_len, or raise the limit with fftgc.memory.set_limit."
        )
