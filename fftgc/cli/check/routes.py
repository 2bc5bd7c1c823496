"""Names the routes that passes take, and finds those that a backend's rules can choose."""

import itertools
import math
from collections.abc import Iterable, Iterator

from fftgc.arrays.host import default_threads
from fftgc.backend import Backend, Effort, Pass, Problem
from fftgc.planner import explain, schedule
from fftgc.planner.problem import simplify

# A survey that owes nothing to the problem generator, so that it can show what the generator misses.
_LENGTHS = (3, 8, 31, 64, 256, 1000, 1009, 1024, 4096, 6561, 10007, 32000, 65536, 100003, 3**12, 1 << 21)
_BATCHES = (1, 2, 20, 300, 3000, 100000)
_SIDES = (8, 100, 512)
_MOST_ELEMENTS = 1 << 23


def names(backend: Backend, problem: Problem, steps: Iterable[Pass]) -> set[str]:
    """One name for each way in which a transform or a fused filter among ``steps`` is run."""
    return {_name(backend, problem, step) for step in steps if step.op not in schedule.SWEEPS}


def _name(backend: Backend, problem: Problem, step: Pass) -> str:
    lines = "rows" if step.inner == 1 else "columns"
    if len(step.lengths) > 1:
        lines = "several axes" if step.inner == 1 else "several leading axes"
    algorithm = backend.algorithm(step, problem) if step.route == "kernel" else ""
    return f"{explain.OPS[step.op]} of {lines}: {explain.ROUTES[step.route]}" + (
        algorithm and f", {algorithm}"
    )


def possible(backend: Backend) -> set[str]:
    """The routes that the rules choose for any problem of the survey."""
    found: set[str] = set()
    for problem in _survey():
        chosen = schedule.by_rule.__wrapped__(problem, backend.rules)  # keeping these would flush the cache
        found |= names(backend, problem, chosen.forward + chosen.backward)
    return found


def _survey() -> Iterator[Problem]:
    transforms = [(n,) for n in _LENGTHS] + [(n,) * rank for n in _SIDES for rank in (2, 3)]
    efforts: tuple[Effort, ...] = ("estimate", "once")
    for outer, lengths, inner in itertools.product(_BATCHES, transforms, _BATCHES):
        shape, dims = (outer, *lengths, inner), tuple(range(1, len(lengths) + 1))
        if math.prod(shape) > _MOST_ELEMENTS:
            continue
        for real, double in itertools.product((False, True), repeat=2):
            base = Problem(
                shape, dims, dims[-1] if real else None, double, inplace=not real, threads=default_threads()
            )
            varies = tuple(axis in dims for axis in range(len(shape)))
            variants = [base._replace(effort=effort) for effort in efforts]
            variants += [base._replace(inplace=False), base._replace(varies=varies)]
            for problem in dict.fromkeys(variants):
                yield simplify(problem, tuple(range(len(shape))))
