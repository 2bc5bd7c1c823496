"""The ways to run a problem, from the fastest to the leanest, and the memory that they take."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from fftgc.contract import Backend, Queue, Schedule
from fftgc.errors import BackendError
from fftgc.layout import Shape
from fftgc.lifetime.allocator import Request
from fftgc.planner.access import has_tiles
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.schedule import BY_COST, plain, schedule
from fftgc.planner.slabs import Part, Slabs
from fftgc.run.measure import candidate
from fftgc.run.requests import request_for

LIMIT_SHARE = 8  # a slab of this fraction of the limit leaves room for its scratch, and for other calls


class Way(NamedTuple):
    """A strategy, for the whole problem or for each of its slabs."""

    strategy: Strategy
    problems: dict[Part | None, Problem]  # one for each kind of slab, the largest first; None is the whole
    slab: Shape | None = None

    @property
    def adds(self) -> bool:
        """Whether some slabs add to the result, and so must not be run twice."""
        return any(each.adds for each in self.problems.values())

    def requests(self, backend: Backend, queue: Queue) -> list[Request]:
        return [request_for(each, backend, self.strategy, queue) for each in self.problems.values()]


class Ways:
    """Which ways there are does not depend on the limit. Only their order does."""

    __slots__ = ("_slabs", "backend", "problem")

    def __init__(self, problem: Problem, backend: Backend) -> None:
        self.problem, self.backend = problem, backend
        self._slabs: Slabs | None = None

    @property
    def slabs(self) -> Slabs:
        if self._slabs is None:
            self._slabs = Slabs(self.problem, self.backend.rules.pairs_reals)
        return self._slabs

    def best_cut(self, limit: int, slab_bytes: int) -> Shape | None:
        """A slab, if the data between passes would take much of the limit, or be large to no gain.

        A bare transform keeps its whole batch where it can, so that it shares one handle with its inverse.
        """
        problem = self.problem
        room = min(slab_bytes * max(1, problem.threads // 2), limit // LIMIT_SHARE)
        if problem.transform.nbytes <= room or problem.ragged or not problem.transform.batch_axes:
            return None
        whole = schedule(problem, self.backend.rules)
        is_bare = all(each.core and not (has_tiles(each) or each.maps()) for each in whole.passes)
        scratch = whole.work_bytes + max([each.tile_bytes for each in whole.passes])
        if scratch <= (limit // 2 if is_bare else 2 * room) or not (sizes := self.slabs.fast_sizes()):
            return None
        return next((slab for slab in sizes if self.slabs.bytes_of(slab) <= room), sizes[-1])

    def cuts(self, limit: int, slab_bytes: int) -> Iterator[Shape | None]:
        """Every slab, and None for the whole, in the order in which to try them."""
        best = self.best_cut(limit, slab_bytes)
        yield best
        if best is not None:
            yield None
        if not self.problem.ragged:
            others = [slab for slab in self.slabs.sizes() if slab != best]
            yield from sorted(others, key=lambda slab: self.slabs.bytes_of(slab) > limit // LIMIT_SHARE)

    def bytes_of(self, slab: Shape | None) -> int:
        return self.problem.transform.nbytes if slab is None else self.slabs.bytes_of(slab)

    def at(self, slab: Shape | None, chosen: Callable[[Problem], Strategy]) -> Iterator[Way]:
        """With the chosen strategy, then with the expected best, and last with the vendor's plain calls."""
        problems: dict[Part | None, Problem] = {None: self.problem}
        if slab is not None:
            problems = {part: self.slabs.problem_of(part) for part in self.slabs.parts(slab)}
        first = Way(chosen(next(iter(problems.values()))), problems, slab)
        yield first
        rules = self.backend.rules
        seen: list[list[Schedule]] = []
        for strategy in first.strategy, BY_COST, plain(rules):
            # A handle holds the inverse too, and that may be what was refused.
            schedules = [one for each in problems.values() for one in candidate(each, rules, strategy)]
            if seen and schedules not in seen and (schedules[0].piece or not self.problem.ragged):
                yield first._replace(strategy=strategy)
            seen.append(schedules)


def estimate(ways: Iterable[Way], backend: Backend, queue: Queue) -> int:
    """An upper bound on the workspace for taking all these ways, one after the other. Keeps none."""
    held: dict[object, int] = {}
    passing = 0
    with queue.current():
        for request in [each for way in ways for each in way.requests(backend, queue)]:
            program = request.program()
            total = program.estimate(request.schedules[0])
            held[request.key] = program.held
            passing = max(passing, total - program.held)
    return sum(held.values()) + passing


def lowest_limit(refused: Iterable[tuple[Way, int]], backend: Backend, queue: Queue) -> int:
    """The lowest under which one of the ways is sure to run. Each comes with what it is known to need.

    Only the largest kind of slab counts, since the handles of the others can be evicted meanwhile.
    """
    candidates = []
    for way, needed in refused:
        programs = [(each.program(), each.schedules[0]) for each in way.requests(backend, queue)]
        candidates.append(
            (max(needed, *[each.least + sum(each.needs(runs)) for each, runs in programs]), programs)
        )
    lowest = math.inf
    for at_least, programs in sorted(candidates, key=lambda each: each[0]):
        if at_least >= lowest:
            break
        try:
            lowest = min(lowest, max(at_least, *[each.lowest_limit(runs) for each, runs in programs]))
        except (MemoryError, BackendError):  # so this way cannot run at any limit
            continue
    return int(lowest) if lowest < math.inf else min([at_least for at_least, _ in candidates])
