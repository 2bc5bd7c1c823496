"""One device's limit, and the ways to make room under it: collect, evict, wait, and last refuse."""

import math
import os

from fftgc.contract import Device
from fftgc.errors import OutOfMemoryError
from fftgc.lifetime import dependents, sizes
from fftgc.lifetime.arrays import ArrayCount
from fftgc.lifetime.collector import YOUNG_THRESHOLD, Collector
from fftgc.lifetime.handle import Handle, Reservation
from fftgc.lifetime.store import Store
from fftgc.lifetime.trimmer import Trimmer
from fftgc.registry import find_device

KEPT_FROM_ARRAYS = 0.1  # the newest handles keep this share of the limit, however many arrays may be garbage
MOST_SPARED = 32  # handles of negligible size; more do add up
NEGLIGIBLE = 1 / 1024  # of the limit: not worth a check for garbage, nor evicting for the sake of arrays
UNCHECKED = 1 / 32  # of the room below the first threshold: so much may be allocated before the next check


class Budget:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.arrays = ArrayCount()
        self.collector = Collector(self.array_bytes, self.workspace_bytes, self._evict_for_arrays)
        self.trimmer = Trimmer(
            store, lambda: self.device, lambda: self.workspace_bytes() + self.array_bytes()
        )
        self.setting: sizes.Amount | None = None
        self.enforced = True
        self.peak = 0
        self._device: Device | None = None
        self._default: sizes.Amount | None = None

    @property
    def device(self) -> Device:
        """Loaded at first use, so that a pickled plan opens on a machine that lacks it."""
        if self._device is None:
            self._device = find_device(self.store.device)
        return self._device

    def switch_off(self) -> None:
        """No limit, collections or trims, so that a benchmark can measure what they buy."""
        self.enforced = self.trimmer.enabled = False

    def _read_default(self) -> sizes.Amount:
        text = os.environ.get("FFTGC_MEMORY_LIMIT", "")
        self._default = sizes.parse(text, "FFTGC_MEMORY_LIMIT") if text else sizes.Amount(share=1.0)
        return self._default

    @property
    def limit(self) -> int:
        if not self.enforced:
            return 1 << 62
        nbytes, share = self.setting or self._default or self._read_default()
        return nbytes or int(share * (self._device or self.device).capacity())

    def set_limit(self, setting: sizes.Amount | None) -> None:
        if setting is None:
            self._read_default()
        self.setting, self.arrays.allowance = setting, 0
        self.collector.reset()
        limit = self.limit
        for handle in self.store.handles():
            routines = list(handle.routines.values())
            for routine in routines:
                routine.adapt_to(limit)
            if handle.nbytes + max([routine.scratch for routine in routines], default=0) > limit:
                self.store.retire(handle, "it does not fit the new limit")
        self._evict(0, None)
        self.store.destroy_all_retired()  # the reaper may have begun on one of those
        self.bound_dependents()
        self.trimmer.trim_if_crowded(limit)
        if self.peak > limit:
            self.peak = self.workspace_bytes()
        self.store.wake_first_waiter()

    def bound_dependents(self) -> None:
        """They are a kind of cache, so its limit holds for them too."""
        limit, cache = self.limit, self.store.cache.limit
        self.store.dependents.bound(min(dependents.LIMIT_SHARE * limit, cache.of(limit) if cache else limit))

    def reserved_bytes(self) -> int:
        return sum([each.nbytes for each in list(self.store.reservations)])

    def workspace_bytes(self) -> int:
        with self.store.lock:
            return self.reserved_bytes() + self.store.held

    def array_bytes(self) -> int:
        pooled = self.device.pooled()  # includes the work areas, which are workspace
        return self.arrays.nbytes() + (pooled and max(0, pooled - self.reserved_bytes()))

    def room(self, handle: Handle | None = None) -> int:
        """The most that one call could get, with its handle."""
        return self.limit - self._graph_bytes(but=handle)

    def _graph_bytes(self, but: Handle | None = None) -> int:
        if not (graphs := self.store.graphs()):
            return 0
        handles = {each.handle for each in graphs} - {but}
        return sum([each.nbytes for each in graphs]) + sum([handle.nbytes for handle in handles if handle])

    def collect_for(self, nbytes: int) -> None:
        """Before a commit or a large allocation: collect garbage, if memory is scarce."""
        limit, store = self.limit, self.store
        arrays = self.arrays.nbytes()
        most = nbytes + store.held + self.reserved_bytes() + self.device.pooled() + arrays
        self.arrays.allowance = int(max(NEGLIGIBLE * limit, UNCHECKED * (YOUNG_THRESHOLD * limit - most)))
        if most > YOUNG_THRESHOLD * limit and self.collector.relieve(nbytes, limit):
            store.release_pending()
            self.trimmer.after_collection(arrays - self.arrays.nbytes(), limit)

    def require(self, nbytes: int, handle: Handle | None = None) -> None:
        """Refuse what cannot fit however much is evicted. ``nbytes`` includes those of ``handle``."""
        if nbytes > self.room(handle):
            raise self.over_limit(nbytes)

    def try_reserve(
        self, reservation: Reservation, nbytes: int, handle: Handle | None, in_turn: bool = True
    ) -> bool:
        """Set the reservation to ``nbytes`` and pin ``handle``, if there is room now."""
        limit, store = self.limit, self.store
        with store.lock:
            total, grows = nbytes, nbytes > reservation.nbytes
            for other in list(store.reservations):
                if other is not reservation:
                    total += other.nbytes
                    if in_turn and grows and other.waiting_since < reservation.waiting_since:
                        return False
            total += store.held
            if total > limit and grows:
                return False
            reservation.nbytes = nbytes
            reservation.handle = handle
            if total > self.peak:
                self.peak = total
            return True

    def try_grow(self, reservation: Reservation, nbytes: int) -> bool:
        """Raise the reservation to ``nbytes``, if evicting idle handles is enough for that."""
        if nbytes <= reservation.nbytes:
            return True
        self._evict(nbytes - reservation.nbytes, None)
        return self.try_reserve(reservation, nbytes, reservation.handle, in_turn=False)

    def reserve(self, reservation: Reservation, nbytes: int, handle: Handle | None = None) -> None:
        """Evict idle handles, then wait for running calls, then raise.

        ``handle`` is spared, but not pinned while waiting.
        """
        if self.try_reserve(reservation, nbytes, handle):
            return
        store, needed = self.store, nbytes + (handle.nbytes if handle else 0)
        reservation.handle, reservation.nbytes = None, 0
        store.wake_first_waiter()
        while store.may_wait(reservation):
            reservation.join_line()
            self.require(needed, handle)
            if store.first_waiter() is reservation:
                self._evict(nbytes, handle, even_running=True)
            if self.try_reserve(reservation, nbytes, handle):
                return
            if store.may_wait(reservation):  # the eviction may have retired a handle that this thread is in
                reservation.sleep()
        self.require(needed, handle)
        self._evict(nbytes, handle)
        if not self.try_reserve(reservation, nbytes, handle, in_turn=False):
            raise self.refusal(needed)

    def _evict(self, nbytes: int, keep: Handle | None, even_running: bool = False) -> None:
        """Destroy cached handles, then those of live plans, until ``nbytes`` more would fit."""
        store = self.store
        store.release_pending()
        store.destroy_retired(force=True)
        excess = self.workspace_bytes() + nbytes - self.limit
        skip = {keep, *[each.handle for each in store.graphs()]}
        running = []
        while excess > 0 and (handle := store.oldest(skip)) is not None:
            if store.pinned(handle):
                skip.add(handle)
                running.append(handle)
            else:
                store.retire(handle, "its memory is needed")
                excess -= handle.nbytes
        if even_running and excess > 0:
            # A handle in a tight loop is never seen idle. Retired, it goes when its present call ends.
            excess -= sum([each.nbytes for each in list(store.reservations) if each.thread is not None])
            excess -= sum([handle.nbytes for handle in list(store.retired) if store.pinned(handle)])
            for handle in running:
                if excess > 0:
                    store.retire(handle, "another thread waits for its memory")
                    excess -= handle.nbytes
        store.destroy_retired(force=True)
        self.trimmer.trim_if_much()

    def _evict_for_arrays(self, excess: int) -> bool:
        """Destroy that many bytes of idle handles, which costs less than a collection. Says if it did."""
        store, limit = self.store, self.limit
        spare = store.held - KEPT_FROM_ARRAYS * limit
        if excess > spare:
            return excess <= 0
        skip: set[Handle | None] = set()
        while excess > 0 and (handle := store.oldest(skip)) is not None and handle.nbytes <= spare:
            is_small = handle.nbytes < NEGLIGIBLE * limit and len(skip) < MOST_SPARED
            if is_small or store.pinned(handle):
                skip.add(handle)
            else:
                store.retire(handle, "arrays need its memory")
                excess, spare = excess - handle.nbytes, spare - handle.nbytes
        store.destroy_retired(force=True)
        self.trimmer.trim_if_crowded(limit)
        return excess <= 0

    def empty(self) -> None:
        """Destroy every idle handle, and trim."""
        store = self.store
        store.release_pending()
        for handle in list(store.live.values()):
            if not store.pinned(handle):
                store.retire(handle)
        store.destroy_all_retired()
        self.trimmer.trim()

    def over_limit(self, nbytes: int) -> OutOfMemoryError:
        error = self.refusal(nbytes)
        error._needed = nbytes
        return error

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
