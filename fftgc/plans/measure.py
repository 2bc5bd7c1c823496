"""``effort="measure"``: times the candidate schedules on scratch arrays and remembers the fastest."""

import logging
import math
import time
from collections.abc import Hashable

import numpy as np

from fftgc.arrays.adapter import Adapter, Array
from fftgc.backend import Backend, Problem, Queue, Schedule
from fftgc.errors import BackendError
from fftgc.lifetime.allocator import Allocator, Request
from fftgc.lifetime.handle import Ticket
from fftgc.planner import schedule as planner
from fftgc.plans import launch
from fftgc.plans.response import Placed, place

log = logging.getLogger("fftgc")
KERNEL_MARGIN = 1.3  # a kernel that the rules did not pick must beat the vendor's best route by this
NOISE_MARGIN = 1.03  # and anything must beat the rules' pick by this
SAMPLE_SECONDS = 0.002
_PERIOD = 65521  # of the test data; a prime, so that no two lines are alike
_CHUNK = 1 << 20
_remembered: dict[Hashable, Schedule] = {}


def fastest(
    allocator: Allocator, backend: Backend, problem: Problem, adapter: Adapter, queue: Queue
) -> Schedule | None:
    """None if there is no choice, or no room to make one."""
    key = backend, queue.device, problem
    if (known := _remembered.get(key)) is not None:
        return known
    candidates = planner.candidates(problem, backend.rules)
    if len(candidates) == 1:
        return None
    trial = _Trial(allocator, backend, problem, adapter, queue)
    try:
        seconds = allocator.hold(trial.nbytes, lambda: trial.time_all(candidates))
    except (MemoryError, BackendError) as error:
        log.debug("could not measure %s: %s", problem, str(error))
        return None
    if len(_remembered) >= 4096:
        _remembered.clear()
    return _remembered.setdefault(key, pick(seconds, planner.by_rule(problem, backend.rules)))


def pick(seconds: dict[Schedule, float], expected: Schedule) -> Schedule:
    def has_kernel(schedule: Schedule) -> bool:
        return any(step.route == "kernel" for step in schedule.forward + schedule.backward)

    vendor = min(took for schedule, took in seconds.items() if not has_kernel(schedule))
    worthy = [
        s for s in seconds if s == expected or not has_kernel(s) or seconds[s] * KERNEL_MARGIN <= vendor
    ]
    return min(worthy, key=lambda s: seconds[s] * (1 if s == expected else NOISE_MARGIN))


class _Trial:
    def __init__(
        self, allocator: Allocator, backend: Backend, problem: Problem, adapter: Adapter, queue: Queue
    ) -> None:
        self.allocator, self.backend, self.adapter, self.queue = allocator, backend, adapter, queue
        self.problem = problem
        self.complex = np.dtype(f"c{problem.itemsize}")
        real = np.dtype(f"f{problem.itemsize // 2}")
        self.signal = math.prod(problem.shape), self.complex if problem.halved is None else real
        self.result = self.signal if problem.varies else (math.prod(problem.spectrum), self.complex)
        varying = zip(problem.spectrum, problem.varies or (), strict=False)
        self.factors = math.prod(n for n, varies in varying if varies)
        self.scale = 1 / math.prod(problem.shape[axis] for axis in problem.dims)
        sides = sum(count * dtype.itemsize for count, dtype in (self.signal, self.result))
        self.nbytes = 2 * sides + self.factors * problem.itemsize
        self.response: Placed | None = None

    def _empty(self, count: int, dtype: np.dtype) -> Array:
        return self.adapter.empty((count,), dtype, self.queue)

    def _random(self, count: int, dtype: np.dtype) -> Array:
        phases = np.exp(2j * np.pi * np.random.default_rng(count).random(min(count, _PERIOD)))
        block = (phases if dtype.kind == "c" else phases.real).astype(dtype)
        array, done = self._empty(count, dtype), block.size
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
        return error <= norm * (1e-13 if self.problem.double else 1e-5) ** 2

    def time_all(self, candidates: tuple[Schedule, ...]) -> dict[Schedule, float]:
        """The seconds of each candidate that agrees with the first, which is the plain route."""
        self.x, self.back = self._random(*self.signal), self._empty(*self.signal)
        self.y, self.reference = self._empty(*self.result), self._empty(*self.result)
        if self.problem.varies:
            self.response = place(self.adapter, self._random(self.factors, self.complex), self.queue)
        try:
            seconds = {candidates[0]: self._time(candidates[0], is_reference=True)}
            for candidate in candidates[1:]:
                try:
                    seconds[candidate] = self._time(candidate, is_reference=False)
                except (MemoryError, BackendError) as error:
                    log.debug("a candidate was refused: %s", str(error))
            return seconds
        finally:
            del self.x, self.back, self.y, self.reference

    def _time(self, candidate: Schedule, is_reference: bool) -> float:
        backend, queue = self.backend, self.queue
        key = backend, queue.scope, candidate
        request = Request(key, backend, lambda: [backend.program(candidate, queue)], queue, None, False)

        def action(ticket: Ticket) -> float:
            loans = ticket.handle.loans
            if not self.allocator.budget.cover(ticket, sum(loans)):
                raise self.allocator.budget.refusal(sum(loans))
            return self._check_and_time(ticket, is_reference)

        try:
            return self.allocator.use(request, action)
        finally:
            if (handle := self.allocator.store.live.get(key)) is not None:
                self.allocator.store.retire(handle)
            self.allocator.drain(force=True)

    def _check_and_time(self, ticket: Ticket, is_reference: bool) -> float:
        adapter, inplace, filters = self.adapter, self.problem.inplace, bool(self.problem.varies)
        source, target = (self.y, self.y) if inplace else (self.x, self.back)

        def run(src: Array, dst: Array, backward: bool) -> None:
            scale = self.scale if backward or filters else 1.0
            launch.run(ticket, adapter, self.queue, src, dst, backward, scale, self.response)

        self.y[...] = self.back[...] = 0  # or the last candidate's answer could pass for this one's
        if inplace:
            adapter.copy(self.y, self.x)
        run(source, self.y, False)
        if is_reference:
            adapter.copy(self.reference, self.y)
        right = is_reference or self._agree(self.y, self.reference)
        if not filters:
            run(self.y, target, True)
            right = right and (is_reference or self._agree(target, self.x))
        if not right:
            log.warning("%s disagrees with the plain route and is not used", ticket.handle.program.schedule)
            return math.inf

        def sample(repeats: int) -> float:
            self.queue.synchronize()
            start = time.perf_counter()
            for _ in range(repeats):
                run(source, self.y, False)
                if not filters:
                    run(self.y, target, True)
            self.queue.synchronize()
            return (time.perf_counter() - start) / repeats

        first = sample(1)
        repeats = min(200, math.ceil(SAMPLE_SECONDS / first))
        return min(first, *(sample(repeats) for _ in range(4 if first < 0.05 else 1)))
