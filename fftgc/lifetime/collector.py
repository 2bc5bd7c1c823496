"""Decides when memory pressure is worth a garbage collection."""

import gc
import logging
import sys
import time
from collections.abc import Callable

log = logging.getLogger("fftgc")
YOUNG_THRESHOLD, FULL_THRESHOLD = 0.4, 0.8
PAUSE = 45  # a generation rests this many times what it took, so the two take under 5% of the time
BIG_HEAP = 3_000_000  # objects; even the first collection of such a heap has to earn its time
SECONDS_PER_OBJECT = 50e-9
LONGEST_IDLE_REST = 1.0  # seconds; however cheap, collections that find nothing slow down to this
RETRIES, RETRY_SECONDS = 50, 0.002
GROWTH = 0.1  # arrays that are about to have grown by this share of the limit cut a rest short


class _Generation:
    def __init__(self, number: int, threshold: float, size: Callable[[], int]) -> None:
        self.number = number
        self.threshold = threshold
        self.size = size
        self.rests_until = 0.0
        self.earned = False  # it has already waited as long as collecting a big heap would make it rest
        self.floor = 0  # the fewest array bytes seen since its last collection
        self.growth = GROWTH
        self.least_rest = 0.0

    def rest(self, took: float, found: int) -> None:
        self.least_rest = 0.0 if found else min(2 * self.least_rest + 0.001, LONGEST_IDLE_REST)
        self.rests_until = time.monotonic() + max(PAUSE * took, self.least_rest)
        self.earned = took > BIG_HEAP * SECONDS_PER_OBJECT

    def rested(self) -> bool:
        now = time.monotonic()
        if now < self.rests_until:
            return False
        if not self.earned and (size := self.size()) > BIG_HEAP:
            self.rests_until = now + PAUSE * SECONDS_PER_OBJECT * size
            self.earned = True
            return False
        return True


class Collector:
    """Collects the young generations past 40% of the limit, and everything past 80%.

    A handle can be evicted without a collection, so workspace alone never ends a rest. Arrays in dead cycles
    can be freed in no other way, so their growth does; each time that frees nothing, it takes twice as much.
    A full collection is so slow that it rests on while ``evict`` can keep the total within the limit.
    """

    def __init__(
        self, arrays: Callable[[], int], workspace: Callable[[], int], evict: Callable[[int], bool]
    ) -> None:
        self._evict = evict
        self._arrays = arrays
        self._workspace = workspace
        self.collections = 0
        self.reset()

    def reset(self) -> None:
        self._generations = (
            _Generation(1, YOUNG_THRESHOLD, lambda: gc.get_count()[0]),
            _Generation(2, FULL_THRESHOLD, sys.getallocatedblocks),
        )

    def relieve(self, request: int, limit: int) -> bool:
        """Collect as the pressure of ``request`` more bytes warrants; say whether anything was run."""
        before = self.collections
        arrays = self._arrays()
        for generation in self._generations:
            if arrays < generation.floor // 2:
                generation.growth = GROWTH
            generation.floor = min(generation.floor, arrays)
            wanted = arrays + self._workspace() + request
            if wanted <= generation.threshold * limit:
                continue
            grown = arrays - generation.floor
            grown += min(grown, request)  # a large request alone is no sign of garbage
            urgent = wanted > FULL_THRESHOLD * limit and grown > generation.growth * limit
            if not generation.rested() and (
                not urgent or (generation.number == 2 and self._evict(wanted - limit))
            ):
                continue
            if (outcome := self._collect(generation.number)) is None:
                continue
            left = self._arrays()
            if freed_arrays := arrays - left > GROWTH * limit / 2:
                generation.growth = GROWTH
            elif urgent:
                generation.growth *= 2
            # A young collection that frees arrays spends its time on that, which has to be done anyway.
            if not freed_arrays or generation.number == 2:
                generation.rest(*outcome)
            generation.floor = arrays = left
        return self.collections > before

    def collect(self) -> None:
        """Collect fully. A collection in progress may be this thread's own, so wait for it only briefly."""
        for _ in range(RETRIES):
            if self._collect(2) is not None:
                return
            time.sleep(RETRY_SECONDS)

    def _collect(self, generation: int) -> tuple[float, int] | None:
        """The seconds taken and the objects found, or None if Python is collecting already."""
        before = _completed()
        start = time.perf_counter()
        found = gc.collect(generation)
        took = time.perf_counter() - start
        if not found and _completed() == before:
            return None
        self.collections += 1
        log.debug("collected generation %d: %d objects in %.1f ms", generation, found, took * 1e3)
        return took, found


def _completed() -> int:
    return sum(generation["collections"] for generation in gc.get_stats())
