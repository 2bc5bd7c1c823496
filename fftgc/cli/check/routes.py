"""Names the routes that cores take, and finds those that a backend's rules can choose."""

import itertools
import math
from collections.abc import Iterable, Iterator

from fftgc.contract import Core, Factor, Fusion, Rules
from fftgc.devices.threads import default_threads
from fftgc.layout import Layout, Shape
from fftgc.planner import explain
from fftgc.planner.fused.chirp import ChirpResponse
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
# A search for fused passes takes a hundred times as long, so only these (outer, *lengths, inner) get one.
_FUSED_SHAPES = (
    (4096, 256, 1),
    (64, 256, 64),
    (1024, 1009, 1),
    (1, 1009, 1024),
    (1, 1 << 21, 1),
    (1, 1000003, 1),
    (1024, 32, 32, 1),
    (16, 16, 16, 256),
)


def names(cores: Iterable[Core]) -> set[str]:
    """One name for each way in which a transform or a fused filter among these is run."""
    return {_name(core) for core in cores if core.op != "hermitian"}


def _name(core: Core) -> str:
    lines = "rows" if core.inner == 1 else "columns"
    if len(core.lengths) > 1:
        lines = "several axes" if core.inner == 1 else "several leading axes"
    return f"{explain.OPS[core.op]} of {lines}: {core.solver}{_manner(core.fusion) if core.fusion else ''}"


def _manner(fusion: Fusion) -> str:
    if not all(leg.is_whole for leg in fusion.legs):
        return ", a factor of the length"
    factors = [step.view.buffer for step in fusion.middle or () if isinstance(step, Factor)]
    return ", chirp" if any(isinstance(each, ChirpResponse) for each in factors) else ""


def possible(rules: Rules) -> set[str]:
    """The routes that the rules choose for any problem of the survey."""
    problems = itertools.chain.from_iterable(map(_problems, _shapes(rules)))
    return names(core for problem in problems for core in schedule(problem, rules).cores())


def _shapes(rules: Rules) -> Iterator[Shape]:
    fuser, transforms = (
        rules.fuser,
        [(n,) for n in _LENGTHS] + [(n,) * rank for n in _SIDES for rank in (2, 3)],
    )
    for outer, lengths, inner in itertools.product(_BATCHES, transforms, _BATCHES):
        size = outer * math.prod(lengths) * inner
        if size <= _MOST_ELEMENTS and not (fuser and fuser.is_worthwhile(size, is_bare=False, once=False)):
            yield outer, *lengths, inner
    yield from _FUSED_SHAPES if fuser else ()


def _problems(shape: Shape) -> Iterator[Problem]:
    dims = tuple(range(1, len(shape) - 1))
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
