"""Names the routes that cores take, and finds those that a backend's rules can choose."""

import itertools
import math
from collections.abc import Iterable, Iterator

from fftgc.contract import Core, Rules
from fftgc.devices.host import default_threads
from fftgc.layout import Layout
from fftgc.planner import explain
from fftgc.planner.problem import Problem
from fftgc.planner.schedule import schedule
from fftgc.transform import convolution
from fftgc.transform.chain import Transform
from fftgc.transform.fourier import forward
from fftgc.transform.step import Signal

# A survey that owes nothing to the problem generator, so that it can show what the generator misses.
_LENGTHS = (3, 8, 31, 64, 256, 1000, 1009, 1024, 4096, 6561, 10007, 32000, 65536, 100003, 3**12, 1 << 21)
_BATCHES = (1, 2, 20, 300, 3000, 100000)
_SIDES = (8, 100, 512)
_MOST_ELEMENTS = 1 << 23


def names(cores: Iterable[Core]) -> set[str]:
    """One name for each way in which a transform or a fused filter among these is run."""
    return {_name(core) for core in cores if core.op != "hermitian"}


def _name(core: Core) -> str:
    lines = "rows" if core.inner == 1 else "columns"
    if len(core.lengths) > 1:
        lines = "several axes" if core.inner == 1 else "several leading axes"
    return f"{explain.OPS[core.op]} of {lines}: {core.solver}"


def possible(rules: Rules) -> set[str]:
    """The routes that the rules choose for any problem of the survey."""
    return names(core for problem in _survey() for core in schedule(problem, rules).cores())


def _survey() -> Iterator[Problem]:
    transforms = [(n,) for n in _LENGTHS] + [(n,) * rank for n in _SIDES for rank in (2, 3)]
    for outer, lengths, inner in itertools.product(_BATCHES, transforms, _BATCHES):
        shape, dims = (outer, *lengths, inner), tuple(range(1, len(lengths) + 1))
        if math.prod(shape) > _MOST_ELEMENTS:
            continue
        for is_complex, double in itertools.product((False, True), repeat=2):
            x = Signal.of(shape, is_complex, double)
            there = Transform(x, (forward(x, dims),))
            for transform in there, there.inverse():
                problem = Problem.dense(transform, threads=default_threads())
                in_place = problem._replace(overlap="same" if is_complex else "none")
                yield from dict.fromkeys([problem, in_place, in_place._replace(once=True)])
            response = Layout.dense((1, *there.output.shape[1:-1], 1), there.output.dtype)
            filtering = convolution.filtering(x, dims, response.shape).transform
            yield Problem.dense(
                filtering, operands=(response,), overlap=in_place.overlap, threads=problem.threads
            )
