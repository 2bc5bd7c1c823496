"""Runs a problem in the best way that the memory allows, and remembers that way for the next call."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from threading import get_ident
from typing import NamedTuple, TypeVar

from fftgc.arrays.adapter import Adapter
from fftgc.contract import Backend, Queue
from fftgc.errors import BackendError, OutOfMemoryError
from fftgc.lifetime.allocator import Allocator
from fftgc.lifetime.descriptor import Owner
from fftgc.lifetime.handle import Handle, Reservation, Routine
from fftgc.planner import choices
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.schedule import BY_COST
from fftgc.planner.slabs import Part
from fftgc.run import measure
from fftgc.run.operands import NO_FACTORS, Factors
from fftgc.run.requests import on_own_handle, request_for, work_area
from fftgc.run.ways import Way, Ways, lowest_limit

log = logging.getLogger("fftgc")
Again = tuple[int, int] | None  # a second source and destination, to transform in the same call
E = TypeVar("E", bound=Exception)
MAX_OVERSIZE = 64  # times the device's memory. A batch can be streamed from a mapped file; more is absurd.
# When the device itself is full, at most this many sizes are tried, each this many times below the last.
FULL_DEVICE_TRIES, FULL_DEVICE_STEP = 3, 16
RETRY_SECONDS = 1.0  # after which a way that the full device refused is tried again


class Caller(NamedTuple):
    adapter: Adapter
    queue: Queue
    owner: Owner | None  # None for a one-shot, which leaves its handles in the cache


class Route:
    """The way that a job takes, and the routines that ran it last."""

    __slots__ = ("fell_back", "room", "routines", "until", "way")

    def __init__(self, way: Way, fell_back: bool, room: int | None, until: float) -> None:
        self.way, self.fell_back = way, fell_back  # a better way was refused
        # A route that was taken to save memory holds only while the room is the same, and only until then.
        self.room, self.until = room, until
        self.routines: dict[Part | None, Routine] = {}


class Refusal(NamedTuple):
    way: Way
    error: OutOfMemoryError | BackendError


def _without_frames(error: E) -> E:
    """A traceback would keep the memory of the failed attempt alive during the next."""
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)


class _Call:
    """The data of one call."""

    __slots__ = ("factors", "places", "rows", "scale", "started")

    def __init__(
        self, src: int, dst: int, scale: complex, factors: Factors, rows: tuple[int, ...], again: Again
    ) -> None:
        self.places = [[src, dst, *factors.addresses]]  # the addresses for each run of the routine
        if again:
            self.places.append([*again, *factors.addresses])
        self.scale, self.factors, self.rows = scale, factors, rows
        self.started = False  # it may have written something, so it cannot change its way


class Job:
    """Holds no native resource. It tells ``on_idle`` when the last of its handles has been destroyed."""

    __slots__ = (
        "allocator",
        "backend",
        "handles",
        "measures",
        "on_idle",
        "problem",
        "refused",
        "route",
        "routine",
        "ways",
    )

    def __init__(
        self,
        problem: Problem,
        backend: Backend,
        allocator: Allocator,
        measures: bool,
        on_idle: Callable[["Job"], None],
    ) -> None:
        self.problem, self.backend, self.allocator, self.measures = problem, backend, allocator, measures
        self.ways, self.on_idle = Ways(problem, backend), on_idle
        self.route: Route | None = None
        self.routine: Routine | None = None  # of the route, if a bound call may run it without asking
        self.handles: dict[Handle, None] = {}
        self.refused: tuple[int, float] | None = None  # ``run_rows`` was: with this room, and until then
        if problem.transform.nbytes > (capacity := allocator.budget.device.capacity()):
            self._check_size(capacity)

    def _check_size(self, capacity: int) -> None:
        """Refuse an absurd size, which a broadcast array can have, before anything is allocated."""
        transform = self.problem.transform
        batch = math.prod([transform.input.shape[axis] for axis in transform.batch_axes])
        line = min(transform.input.nbytes, transform.output.nbytes) // batch
        if line > capacity or transform.nbytes > MAX_OVERSIZE * capacity:
            raise self.allocator.budget.refusal(transform.nbytes, "for the data alone")

    def forget(self, handle: Handle) -> None:
        routine = self.routine
        if routine is not None and routine.handle is handle:
            self.routine = None
        self.handles.pop(handle, None)
        if not self.handles:
            self.on_idle(self)

    def out_of_memory(self, error: MemoryError) -> None:
        """After a routine has failed. Returns if the call can be tried again, as its input is intact."""
        if self.problem.overlap != "none" or (self.route and self.route.way.adds):
            raise self.allocator.budget.refusal(
                math.inf, f"{error}; the array may be partly transformed"
            ) from error

    def best_way(self, limit: int) -> Way:
        """What a call would try first, as far as that is known without measuring."""
        ways = self.ways
        return next(ways.at(ways.best_cut(limit, self.allocator.budget.device.slab_bytes), self._strategy))

    def with_its_need(self, error: OutOfMemoryError, queue: Queue) -> OutOfMemoryError:
        """The refusal of something that prepares for this job, with a figure that is enough for both."""
        if not error._needed:
            return error
        budget, ways = self.allocator.budget, self.ways
        cuts = ways.cuts(budget.limit, budget.device.slab_bytes)
        needs = [(way, 0) for slab in cuts for way in ways.at(slab, self._strategy)]
        with queue.current():
            return budget.over_limit(max(error._needed, lowest_limit(needs, self.backend, queue)))

    def prepare(self, caller: Caller) -> None:
        """Commit what a call will need, and give it to the caller's owner."""
        route = self._valid_route(caller.queue)
        if route is not None and route.fell_back:  # a new plan does not settle for another's fallback
            route = None
        if route is None or not all(self._usable(route, part, caller) for part in route.way.problems):
            with caller.queue.current():
                self._take(route, caller, None)

    def run_if_ready(
        self,
        src: int,
        dst: int,
        scale: complex,
        factors: tuple[int, ...],
        owner: Owner | None,
        queue: Queue,
        again: Again = None,
        rows: int = 0,
    ) -> bool:
        """The quickest way to run: it only pins the handle. False if the call needs more than that."""
        routine = self.routine
        if routine is None or routine.reserves:
            return False
        handle = routine.handle
        pins, me = handle.pins, get_ident()
        try:
            pins.append(me)
            if handle.live and handle.scope == queue.scope and (owner is None or owner in handle.owners):
                handle.used = time.monotonic()
                if rows:
                    routine.execute(src, dst, scale, factors, 0, queue, rows)
                else:
                    routine.execute(src, dst, scale, factors, 0, queue)
                if again:
                    routine.execute(*again, scale, factors, 0, queue)
                if owner is None:
                    self.allocator.store.cache_hits += 1
                return True
        except MemoryError as error:
            self.out_of_memory(error)
        finally:
            pins.remove(me)
            if not handle.live:  # it was retired meanwhile, and another thread may be waiting for its memory
                self.allocator.drain()
        return False

    def run(
        self, caller: Caller, src: int, dst: int, scale: complex, factors: Factors, again: Again = None
    ) -> None:
        """The queue's context must be current."""
        if not again and self._run_again(caller, src, dst, scale, factors.addresses):
            return
        self._take(self._valid_route(caller.queue), caller, _Call(src, dst, scale, factors, (), again))

    def run_rows(self, caller: Caller, src: int, dst: int, scale: complex, rows: int) -> bool:
        """Likewise for a ragged problem, which has no leaner way. False if it is refused before it starts."""
        if not self._run_again(caller, src, dst, scale, (), rows):
            call = _Call(src, dst, scale, NO_FACTORS, (rows,), None)
            if refusals := self._refusals(self._valid_route(caller.queue), caller, call):
                is_full = isinstance(error := refusals[-1].error, OutOfMemoryError) and not error._needed
                until = time.monotonic() + RETRY_SECONDS if is_full else math.inf
                self.refused = self.allocator.budget.room(), until
                return False
        self.refused = None
        return True

    def is_refused(self, queue: Queue) -> bool:
        """Whether ``run_rows`` has failed, and is not yet worth trying again."""
        if (refused := self.refused) is None:
            return False
        room, until = refused
        return bool(queue.capture) or (room == self.allocator.budget.room() and time.monotonic() < until)

    def _run_again(
        self, caller: Caller, src: int, dst: int, scale: complex, factors: tuple[int, ...], *rows: int
    ) -> bool:
        """The short way for a routine that is ready but for its reservation. False if it takes more."""
        routine, (adapter, queue, owner) = self.routine, caller
        if routine is None or queue.capture or routine.handle.scope != queue.scope:
            return False
        if owner is not None and owner not in routine.handle.owners:
            return False

        def execute(reservation: Reservation, routine: Routine) -> None:
            work = work_area(reservation, routine, adapter, queue)
            try:
                routine.execute(src, dst, scale, factors, work, queue, *rows)
            except MemoryError as error:
                self.out_of_memory(error)
                raise

        if not self.allocator.use_again(routine, queue, execute):
            return False
        self.allocator.store.cache_hits += owner is None
        return True

    def _valid_route(self, queue: Queue) -> Route | None:
        route = self.route
        if route is None or route.room is None or queue.capture:  # a capture can commit nothing new
            return route
        return (
            route if route.room == self.allocator.budget.room() and time.monotonic() < route.until else None
        )

    def _take(self, known: Route | None, caller: Caller, call: _Call | None) -> None:
        """Follow the known route, or else the first that is not refused. Without a call, only commit."""
        if refusals := self._refusals(known, caller, call):
            try:
                raise self._error(caller, refusals)
            finally:
                del refusals  # the error's traceback holds this frame

    def _refusals(self, known: Route | None, caller: Caller, call: _Call | None) -> list[Refusal]:
        """Of every route; or none, once one has been followed."""
        refusals: list[Refusal] = []
        failed = known and self._attempt(known, caller, call)
        if known and not failed:
            return []
        for route in self._routes(caller, refusals):
            refusal = failed if failed and failed.way == route.way else self._attempt(route, caller, call)
            if refusal is None:
                return []
            refusals.append(refusal)
        return refusals

    def _attempt(self, route: Route, caller: Caller, call: _Call | None) -> Refusal | None:
        before = self.route
        try:
            self._follow(route, caller, call)
        except (OutOfMemoryError, BackendError) as error:
            if call is not None and call.started:
                raise
            log.debug("a way to run the transform was refused: %s", str(error))
            return Refusal(route.way, _without_frames(error))
        if before is not None and before is not route:
            self._give_up(before, route)
        return None

    def _routes(self, caller: Caller, refusals: list[Refusal]) -> Iterator[Route]:
        """Ever leaner ones. ``refusals`` grows by one for each."""
        budget, ways = self.allocator.budget, self.ways
        room, until = None, math.inf
        tries, most = FULL_DEVICE_TRIES, math.inf
        for slab in ways.cuts(budget.limit, budget.device.slab_bytes):
            if most < math.inf and ways.bytes_of(slab) > most:
                continue
            for way in ways.at(slab, lambda problem: self._strategy(problem, None if refusals else caller)):
                yield Route(way, bool(refusals), budget.room() if slab else room, until)
                if isinstance(error := refusals[-1].error, OutOfMemoryError):
                    room = budget.room()
                    until = until if error._needed else time.monotonic() + RETRY_SECONDS
            if isinstance(error, BackendError):  # even the vendor's plain calls were refused
                return
            if not error._needed:
                tries, most = tries - 1, ways.bytes_of(slab) // FULL_DEVICE_STEP
                if not tries:
                    return

    def _error(self, caller: Caller, refusals: list[Refusal]) -> Exception:
        """If nothing but the limit is in the way, it names the least that would have run."""
        if isinstance(refusals[-1].error, BackendError):
            return refusals[-1].error
        shortages = [(way, error) for way, error in refusals if isinstance(error, OutOfMemoryError)]
        for _, error in reversed(shortages):
            if not error._needed:
                return error
        needs = [(way, error._needed) for way, error in shortages]
        return self.allocator.budget.over_limit(lowest_limit(needs, self.backend, caller.queue))

    def _strategy(self, problem: Problem, caller: Caller | None = None) -> Strategy:
        """Measures only for a caller."""
        if not self.measures:
            return BY_COST
        problem, device = choices.representative(problem), self.allocator.store.device
        known = choices.recall(self.backend, device, problem)
        if known is None and caller is not None and not (caller.queue.capture or caller.adapter.is_traced()):
            fastest = measure.fastest(self.allocator, self.backend, problem, caller.adapter, caller.queue)
            known = fastest and choices.record(self.backend, device, problem, fastest)
        return known or BY_COST

    def _follow(self, route: Route, caller: Caller, call: _Call | None) -> None:
        way = route.way
        if call is not None and way.slab is None:
            return self._launch(route, None, caller, call, call.places)
        for part in way.problems:  # so that a refusal comes before anything is written
            if not self._usable(route, part, caller):
                self._use(route, part, caller, None)
        self.route, self.routine = route, route.routines.get(None) if route.room is None else None
        if call is not None:
            assert way.slab is not None
            for part, offsets in self.ways.slabs.walk(way.slab):
                places = [list(map(int.__add__, addresses, offsets)) for addresses in call.places]
                self._launch(route, part, caller, call, places)

    def _launch(
        self, route: Route, part: Part | None, caller: Caller, call: _Call, places: list[list[int]]
    ) -> None:
        adapter, queue, owner = caller

        def execute(reservation: Reservation, routine: Routine) -> None:
            work = work_area(reservation, routine, adapter, queue)
            if queue.capture:  # the graph may outlive the plan
                reservation.buffers.update((id(placed.array), placed) for placed in call.factors.arrays)
            self.route, self.routine = route, routine if route.room is None else None
            call.started = True
            try:
                for src, dst, *factors in places:
                    routine.execute(src, dst, call.scale, tuple(factors), work, queue, *call.rows)
            except MemoryError as error:
                self.out_of_memory(error)
                raise

        routine = None if queue.capture else self._usable(route, part, caller)
        if routine is not None and self.allocator.use_again(routine, queue, execute):
            self.allocator.store.cache_hits += owner is None
        else:
            self._use(route, part, caller, execute)

    def _usable(self, route: Route, part: Part | None, caller: Caller) -> Routine | None:
        """The routine that ran this part last, if it is live and the caller may use it."""
        routine, owner, store = route.routines.get(part), caller.owner, self.allocator.store
        if routine is None or not routine.handle.live or routine.handle.scope != caller.queue.scope:
            return None
        if owner is not None and owner not in routine.handle.owners:
            if not store.own(routine.handle, owner):
                return None
            store.cache_hits += 1
        return routine

    def _use(
        self,
        route: Route,
        part: Part | None,
        caller: Caller,
        action: Callable[[Reservation, Routine], None] | None,
    ) -> None:
        """Find or commit the handle."""

        def noting(reservation: Reservation, routine: Routine) -> None:
            route.routines[part] = routine
            self.handles[routine.handle] = None
            if self.allocator.store.dependents.add(routine.handle, self):
                self.allocator.budget.bound_dependents()
            if action is not None:
                action(reservation, routine)

        way, owner = route.way, caller.owner
        request = request_for(
            way.problems[part], self.backend, way.strategy, caller.queue, owner, action is None
        )
        # A slab that adds keeps to its own handle, or its need would depend on which others were evicted.
        if owner is not None and owner.handles and not (part and part.adds):
            request = on_own_handle(request, self.allocator.budget)
        self.allocator.use(request, noting)

    def _give_up(self, old: Route, new: Route) -> None:
        """Pass the handles of a leaner route to the cache, once it is no longer taken."""
        if old.room is not None:
            kept = [routine.handle for routine in list(new.routines.values())]
            for routine in list(old.routines.values()):
                for owner in () if routine.handle in kept else list(routine.handle.owners):
                    self.allocator.store.disown(routine.handle, owner)
            self.allocator.drain()
