"""``effort="measure"``: times the candidate schedules on scratch arrays."""

import logging
import math
import time
from collections.abc import Callable

import numpy as np

from fftgc.arrays.adapter import Adapter, Array
from fftgc.contract import Backend, Queue, Rules, Schedule
from fftgc.errors import BackendError
from fftgc.layout import Layout
from fftgc.lifetime.allocator import Allocator
from fftgc.lifetime.handle import Reservation, Routine
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.schedule import BY_COST, plain, schedule, strategies
from fftgc.run.requests import request_for, work_area

log = logging.getLogger("fftgc")
KERNEL_MARGIN = 1.3  # a kernel that was not expected to win must beat the vendor's best schedule by this
NOISE_MARGIN = 1.03  # and anything must beat what was expected to win by this
SAMPLE_SECONDS = 0.002
_PERIOD = 65521  # of the test data; a prime, so that no two lines are alike
_CHUNK = 1 << 20

Candidate = tuple[Schedule, ...]  # of a problem, and of its mirror if it has one


def candidate(problem: Problem, rules: Rules, strategy: Strategy) -> Candidate:
    return tuple([schedule(each, rules, strategy) for each in (problem, problem.mirror()) if each])


def fastest(
    allocator: Allocator, backend: Backend, problem: Problem, adapter: Adapter, queue: Queue
) -> Strategy | None:
    """``problem`` is on dense arrays. None if there is no room to measure."""
    rules = backend.rules
    expected = candidate(problem, rules, BY_COST)
    candidates = {candidate(problem, rules, plain(rules)): plain(rules)}
    for strategy in (BY_COST, *strategies(rules)):
        candidates.setdefault(candidate(problem, rules, strategy), strategy)
    if len(candidates) == 1:
        return BY_COST
    trial = _Trial(allocator, backend, problem, adapter, queue)
    try:
        seconds = allocator.with_scratch(trial.nbytes, lambda: trial.time_all(candidates))
    except (MemoryError, BackendError) as error:
        log.debug("could not measure %s: %s", problem, str(error))
        return None
    best = pick(seconds, expected, rules)
    return BY_COST if best == expected else candidates[best]


def pick(seconds: dict[Candidate, float], expected: Candidate, rules: Rules) -> Candidate:
    kernels = {solver.name for solver in rules.solvers if solver.is_kernel}

    def has_kernel(each: Candidate) -> bool:
        return any(
            core.fusion or core.whole or core.solver in kernels for one in each for core in one.cores()
        )

    vendor = min((took for each, took in seconds.items() if not has_kernel(each)), default=math.inf)
    worthy = [
        c for c in seconds if c == expected or not has_kernel(c) or seconds[c] * KERNEL_MARGIN <= vendor
    ]
    return min(worthy, key=lambda c: seconds[c] * (1 if c == expected else NOISE_MARGIN))


def _bytes(layout: Layout) -> int:
    return math.prod(layout.shape) * layout.dtype.itemsize


class _Trial:
    def __init__(
        self, allocator: Allocator, backend: Backend, problem: Problem, adapter: Adapter, queue: Queue
    ) -> None:
        self.allocator, self.backend, self.adapter, self.queue = allocator, backend, adapter, queue
        self.problem, self.mirror = problem, problem.mirror()
        sides = 2 * _bytes(problem.dst) + (3 if self.mirror else 1) * _bytes(problem.src)
        self.nbytes = sides + sum(map(_bytes, problem.operands))
        # Repeated in place, the transform must neither overflow nor sink into slow subnormal numbers.
        self.scale = 1 / math.prod([step.divisor(x) for step, x in problem.transform])
        self.back_scale = 1 / (self.scale * problem.transform.gain)

    def _empty(self, layout: Layout) -> Array:
        return self.adapter.empty((math.prod(layout.shape),), layout.dtype, self.queue)

    def _random(self, layout: Layout) -> Array:
        """Numbers of magnitude 1."""
        count, dtype = math.prod(layout.shape), layout.dtype
        phases = np.exp(2j * np.pi * np.random.default_rng(count).random(min(count, _PERIOD)))
        block = (phases if dtype.kind == "c" else np.sign(phases.real)).astype(dtype)
        array, done = self._empty(layout), block.size
        self.adapter.copy(array[:done], self.adapter.from_host(block, self.queue))
        while done < count:
            more = min(done, count - done)
            self.adapter.copy(array[done : done + more], array[:more])
            done += more
        return array

    def _agree(self, got: Array, wanted: Array) -> bool:
        error = norm = 0.0
        for start in range(0, got.shape[0], _CHUNK):
            a, b = got[start : start + _CHUNK], wanted[start : start + _CHUNK]
            error += float((abs(a - b) ** 2).sum())
            norm += float((abs(b) ** 2).sum())
        double = all(signal.double for signal in self.problem.transform.signals)
        return error <= norm * (1e-13 if double else 1e-5) ** 2

    def time_all(self, candidates: dict[Candidate, Strategy]) -> dict[Candidate, float]:
        """The seconds of each candidate that agrees with the first, which is the plain one."""
        problem = self.problem
        self.x, self.factors = self._random(problem.src), list(map(self._random, problem.operands))
        layouts = [problem.dst, problem.src] if self.mirror else [problem.dst]
        self.results, self.references = list(map(self._empty, layouts)), list(map(self._empty, layouts))
        seconds: dict[Candidate, float] = {}
        try:
            for each, strategy in candidates.items():
                try:
                    seconds[each] = self._time(each, strategy, is_reference=not seconds)
                except (MemoryError, BackendError) as error:
                    if not seconds:
                        raise
                    log.debug("a candidate was refused: %s", str(error))
            return seconds
        finally:
            del self.x, self.factors, self.results, self.references

    def _time(self, schedules: Candidate, strategy: Strategy, is_reference: bool) -> float:
        request = request_for(self.problem, self.backend, strategy, self.queue)
        store, budget = self.allocator.store, self.allocator.budget
        existed = request.key in store.live

        def action(reservation: Reservation, _: Routine) -> float:
            routines = [reservation.handle.routine(each, budget.limit) for each in schedules]
            if not budget.try_grow(reservation, scratch := sum(routine.scratch for routine in routines)):
                raise budget.refusal(scratch)
            calls = self._calls(reservation, routines)
            if self._is_right(calls, is_reference):
                return self._seconds(calls)
            log.warning("%s disagrees with the plain schedule and is not used", schedules[0].cores())
            return math.inf

        try:
            return self.allocator.use(request, action)
        finally:
            if not existed and (handle := store.live.get(request.key)) is not None:
                store.retire(handle)
            self.allocator.drain(force=True)

    def _calls(self, reservation: Reservation, routines: list[Routine]) -> list[Callable[[], None]]:
        """There, and back if there is a mirror."""
        address, queue = self.adapter.address, self.queue
        places = (
            [address(self.results[0])] * 3
            if self.problem.overlap == "same"
            else list(map(address, [self.x, *self.results]))
        )
        factors = tuple(map(address, self.factors))

        def call(routine: Routine, src: int, dst: int, scale: float) -> Callable[[], None]:
            work = work_area(reservation, routine, self.adapter, queue)
            return lambda: routine.execute(src, dst, scale, factors, work, queue)

        return list(map(call, routines, places, places[1:], (self.scale, self.back_scale)))

    def _is_right(self, calls: list[Callable[[], None]], is_reference: bool) -> bool:
        results = self.results
        for result in results:
            result[...] = 0  # or the last candidate's answer could pass for this one's
        if self.problem.overlap == "same":
            results = results[:1] * len(results)
            self.adapter.copy(results[0], self.x)
        for call, result, reference in zip(calls, results, self.references, strict=True):
            call()
            if is_reference:
                self.adapter.copy(reference, result)
            elif not self._agree(result, reference):
                return False
        return True

    def _seconds(self, calls: list[Callable[[], None]]) -> float:
        def sample(repeats: int) -> float:
            self.queue.synchronize()
            start = time.perf_counter()
            for _ in range(repeats):
                for call in calls:
                    call()
            self.queue.synchronize()
            return (time.perf_counter() - start) / repeats

        first = sample(1)
        repeats = min(200, math.ceil(SAMPLE_SECONDS / first))
        return min(first, *(sample(repeats) for _ in range(4 if first < 0.05 else 1)))
