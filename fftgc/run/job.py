"""A problem's way to a handle: the schedules to try, slabs if it is too large, and a call on loan."""

import logging
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fftgc.arrays.adapter import Adapter
from fftgc.contract import Backend, Queue, Schedule
from fftgc.errors import BackendError, OutOfMemoryError
from fftgc.layout import Layout, Shape, offset_of, slab_shape, slabs
from fftgc.lifetime.allocator import Allocator, Request
from fftgc.lifetime.descriptor import Lease
from fftgc.lifetime.handle import Routine, Ticket
from fftgc.planner import choices
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.schedule import BY_COST, plain, schedule
from fftgc.run import measure
from fftgc.run.operands import Factors
from fftgc.run.requests import request_for, work_area

log = logging.getLogger("fftgc")
MAX_OVERSIZE = 64  # times the device's memory. A batch can be streamed from a mapped file; more is absurd.


class Caller(NamedTuple):
    adapter: Adapter
    queue: Queue
    lease: Lease | None  # None for a one-shot, which borrows from the cache


class Job:
    """Holds no native resource. ``routine`` is the last that ran it, as a hint for the next call."""

    __slots__ = ("_parts", "allocator", "backend", "fell_back", "last_part", "measures", "problem", "routine")

    def __init__(self, problem: Problem, backend: Backend, allocator: Allocator, measures: bool) -> None:
        self.problem, self.backend, self.allocator, self.measures = problem, backend, allocator, measures
        self.routine: Routine | None = None
        self.fell_back = False  # that routine is not the one that was wanted
        self.last_part: Job | None = None  # the job of one slab, if the last call took slabs
        self._parts: dict[Shape, Job] = {}
        self._check_size()

    def _check_size(self) -> None:
        """Refuse an absurd size, which a broadcast array can have, before anything is allocated."""
        transform, budget = self.problem.transform, self.allocator.budget
        sizes = [signal.nbytes for signal in transform.signals]
        batch = math.prod([transform.input.shape[axis] for axis in transform.batch_axes])
        if (
            min(sizes[0], sizes[-1]) // batch > (capacity := budget.device.capacity())
            or max(sizes) > MAX_OVERSIZE * capacity
        ):
            raise budget.refusal(max(sizes), "for the data alone")

    def out_of_memory(self, error: MemoryError) -> None:
        """After a routine has failed. Returns if the call can be tried again, as its input is intact."""
        if self.problem.overlap != "none":
            raise self.allocator.budget.refusal(
                math.inf, f"{error}; the array may be partly transformed"
            ) from error

    def expected(self) -> Schedule:
        """What a call would run, as far as that is known without measuring."""
        return schedule(self.problem, self.backend.rules, self._strategy(None))

    def prepare(self, caller: Caller) -> None:
        """Commit what a call will need, and give it to the caller's lease."""
        if self._own(caller):
            return

        def in_slabs(slab: Shape) -> None:
            self._part(slab, caller.adapter).prepare(caller)

        with caller.queue.current():
            self._whole_or_in_slabs(caller, lambda ticket, routine: None, in_slabs, planning=True)

    def run(self, caller: Caller, src: int, dst: int, scale: complex, factors: Factors) -> None:
        """The queue's context must be current."""
        adapter, queue, lease = caller
        problem = self.problem

        def action(ticket: Ticket, routine: Routine) -> None:
            work = work_area(ticket, routine, adapter, queue)
            if queue.capture:  # the graph may outlive the plan
                ticket.buffers.update((id(placed.array), placed) for placed in factors.arrays)
            try:
                routine.execute(src, dst, scale, factors.addresses, work, queue)
            except MemoryError as error:
                self.out_of_memory(error)
                raise

        def in_slabs(slab: Shape) -> None:
            for corner, shape in slabs(problem.src.shape, slab):
                source, target, *moved = (
                    address + offset_of(corner, layout.strides)
                    for address, layout in zip(
                        (src, dst, *factors.addresses),
                        (problem.src, problem.dst, *problem.operands),
                        strict=True,
                    )
                )
                self._part(shape, adapter).run(
                    caller, source, target, scale, factors._replace(addresses=tuple(moved))
                )

        routine = None if queue.capture else self._own(caller)
        if routine is not None and self.allocator.use_again(routine, queue, action):
            self.allocator.store.cache_hits += lease is None
        else:
            self._whole_or_in_slabs(caller, action, in_slabs)

    def _own(self, caller: Caller) -> Routine | None:
        """The last routine, if the caller may use it. A new plan does not settle for another's fallback."""
        routine, lease, store = self.routine, caller.lease, self.allocator.store
        if routine is None or routine.handle.scope != caller.queue.scope:
            return None
        if lease is None or lease in routine.handle.owners:
            return routine
        if self.fell_back or not store.own(routine.handle, lease):
            return None
        store.cache_hits += 1
        return routine

    def _whole_or_in_slabs(
        self,
        caller: Caller,
        action: Callable[[Ticket, Routine], None],
        in_slabs: Callable[[Shape], None],
        planning: bool = False,
    ) -> None:
        """The best schedule, or if that is refused the vendor's plain one, or if that does not fit, slabs."""
        started = False

        def noting(ticket: Ticket, routine: Routine) -> None:
            nonlocal started
            started = True
            self.routine, self.fell_back, self.last_part = routine, refusal is not None, None
            action(ticket, routine)

        slab = self._slab(self._room(caller.adapter))
        refusal: Exception | None = None
        if slab is None or not self._prefers_slabs(caller.adapter):
            try:
                for request in self._requests(caller, planning):
                    try:
                        return self.allocator.use(request, noting)
                    except (OutOfMemoryError, BackendError) as error:
                        if started:
                            raise
                        log.debug("a schedule was refused: %s", str(error))
                        refusal = error
                # The portable backends need up to ten times a slab.
                slab = slab or self._slab(self.allocator.budget.limit // 32)
                if refusal is not None and (slab is None or isinstance(refusal, BackendError)):
                    raise refusal
            finally:
                refusal = None  # whose traceback holds this frame
        assert slab is not None
        self.routine, self.last_part = None, self._part(slab, caller.adapter)
        in_slabs(slab)

    def _requests(self, caller: Caller, planning: bool) -> Iterator[Request]:
        best = request_for(
            self.problem, self.backend, self._strategy(caller), caller.queue, caller.lease, planning
        )
        yield best
        fallback = request_for(
            self.problem, self.backend, plain(self.backend.rules), caller.queue, caller.lease, planning
        )
        if fallback.key != best.key:
            yield fallback

    def _strategy(self, caller: Caller | None) -> Strategy:
        if not self.measures:
            return BY_COST
        problem, device = choices.representative(self.problem), self.allocator.store.device
        known = choices.recall(self.backend, device, problem)
        if known is None and caller is not None and not (caller.queue.capture or caller.adapter.is_traced()):
            fastest = measure.fastest(self.allocator, self.backend, problem, caller.adapter, caller.queue)
            known = fastest and choices.record(self.backend, device, problem, fastest)
        return known or BY_COST

    def _room(self, adapter: Adapter) -> int:
        return min(adapter.slab * max(1, self.problem.threads // 2), self.allocator.budget.limit // 8)

    def _slab(self, room: int) -> Shape | None:
        """The shape of a slab of the input, such that no signal in the chain takes more than ``room`` bytes.

        None if the problem cannot be cut, or is no larger than a slab.
        """
        problem, transform = self.problem, self.problem.transform
        largest = max([signal.nbytes for signal in transform.signals])
        if largest <= room or problem.overlap == "tangled" or 0 in problem.src.shape:
            return None
        axes = [axis for axis in problem.order() if axis in transform.batch_axes]
        slab = slab_shape(problem.src.shape, axes, math.prod(problem.src.shape) * room // largest)
        return slab if slab != problem.src.shape else None

    def _prefers_slabs(self, adapter: Adapter) -> bool:
        """Whether the data between passes would take much of the limit, or be large and gain nothing by it.

        A bare transform keeps its whole batch where it can, so that it shares one handle with its inverse.
        """
        expected = self.expected()
        is_bare = all(
            each.load and each.core and not (each.load.tile or each.store.tile) for each in expected.passes
        )
        scratch = expected.work_bytes + max([each.tile_bytes for each in expected.passes])
        return scratch > (self.allocator.budget.limit // 2 if is_bare else 2 * self._room(adapter))

    def _part(self, shape: Shape, adapter: Adapter) -> "Job":
        if shape not in self._parts:
            whole = self.problem
            cuts = {axis: n for axis, n in enumerate(shape) if n != whole.src.shape[axis]}

            def placed(part: Layout, layout: Layout) -> Layout:
                steps = np.array([layout.strides[axis] for axis in cuts])
                return part._replace(
                    aligned=part.aligned and not (steps % adapter.alignment(part.dtype)).any()
                )

            part = whole.on_slab(cuts)
            part = part._replace(src=placed(part.src, whole.src), dst=placed(part.dst, whole.dst))
            if len(self._parts) > 8:
                self._parts.clear()
            self._parts[shape] = Job(part, self.backend, self.allocator, self.measures)
        return self._parts[shape]
