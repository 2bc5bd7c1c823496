"""Everything about a transform that depends on neither its data nor its scale. Memoised."""

import functools
from typing import Literal, NamedTuple

import numpy as np

from fftgc.arrays.adapter import Adapter
from fftgc.contract import Backend
from fftgc.devices.host import default_threads
from fftgc.layout import Layout, Overlap, Shape
from fftgc.lazy import lazy
from fftgc.lifetime.allocator import allocator_for
from fftgc.planner.problem import Problem
from fftgc.registry import default_backend, find_backend, kind_of
from fftgc.run.arguments import usable_threads
from fftgc.run.bound import Bound, Call
from fftgc.run.job import Job
from fftgc.transform import headroom
from fftgc.transform.chain import Transform
from fftgc.transform.maps import CallScale, Square

Effort = Literal[
    "once", "estimate", "measure"
]  # "once" is "estimate" for a one-shot, which compiles nothing slow
_RECENT_CALLS = 4
_MOST_JOBS = 16


class Spec(NamedTuple):
    transform: Transform
    device: str
    backend: str | None = None  # None for the device's default, and likewise the threads
    threads: int | None = None
    effort: Effort = "estimate"
    keeps_half: bool = False  # a half-precision tensor gives a result of its own dtype


class Operation:
    """Holds no native resource."""

    def __init__(self, spec: Spec) -> None:
        self.spec, self.transform, self.device = spec, spec.transform, spec.device
        self.input, self.output = spec.transform.input, spec.transform.output
        self.allocator = allocator_for(spec.device)
        self.calls: list[Call] = []  # the bound calls to try first, the latest first
        self.last_job: Job | None = None
        self._jobs: dict[Problem, Job] = {}
        self._bound: dict[tuple[Job, Adapter], Bound] = {}
        self._dense: dict[tuple[Shape | None, bool], Job] = {}

    @lazy
    def backend(self) -> Backend:
        """Loaded at first use, so that a pickled plan opens on a machine that lacks it."""
        name = self.spec.backend
        return find_backend(name) if name else default_backend(kind_of(self.device))

    def of(self, transform: Transform) -> "Operation":
        return operation(self.spec._replace(transform=transform))

    @lazy
    def inverse(self) -> "Operation":
        return self.of(self.transform.inverse())

    @lazy
    def adjoint(self) -> "Operation":
        return self.of(self.transform.adjoint())

    @lazy
    def safe_scales(self) -> tuple[float, float]:
        return headroom.safe_scales(self.transform)

    @lazy
    def squared(self) -> "Operation":
        return operation(self.spec._replace(transform=self.transform.followed_by(Square()), keeps_half=False))

    @lazy
    def for_complex_scale(self) -> "Operation":
        """The cores take only a real scale."""
        return self.of(self.transform.followed_by(CallScale()))

    def job(self, src: Layout, dst: Layout, operands: tuple[Layout, ...], overlap: Overlap) -> Job:
        spec = self.spec
        threads = usable_threads(spec.threads or default_threads()) if spec.device == "cpu" else 1
        problem = Problem(self.transform, src, dst, operands, overlap, threads, spec.effort == "once")
        job = self._jobs.get(problem)
        if job is None:
            if len(self._jobs) >= _MOST_JOBS:
                self._jobs, self._bound, self._dense = {}, {}, {}
            job = self._jobs.setdefault(
                problem, Job(problem, self.backend, self.allocator, spec.effort == "measure")
            )
        self.last_job = job
        return job

    def dense_job(self, order: Shape | None, inplace: bool, operands: tuple[Layout, ...]) -> Job:
        """On arrays of the transform's own dtypes, without gaps, and with their axes in ``order``."""
        job = self._dense.get((order, inplace))
        if job is None or job.problem.operands != operands:
            problem = Problem.dense(self.transform, order)
            job = self._dense[order, inplace] = self.job(
                problem.src, problem.dst, operands, "same" if inplace else "none"
            )
        return job

    def bound(self, job: Job, adapter: Adapter) -> Bound:
        return self._bound.get((job, adapter)) or self._bound.setdefault(
            (job, adapter), Bound(job, adapter, self.device)
        )

    def try_first(self, call: Call) -> None:
        self.calls[:] = [call, *[other for other in self.calls if other is not call][: _RECENT_CALLS - 1]]


@functools.lru_cache(maxsize=2048)
def operation(spec: Spec) -> Operation:
    return Operation(spec)


@functools.lru_cache(maxsize=2048)
def composed(first: Operation, second: Operation) -> Operation:
    """One after the other. Of two different options, the second's holds."""
    if first.device != second.device:
        raise TypeError(f"a plan on {second.device} cannot follow one on {first.device}")
    if first.output.shape != second.input.shape:
        raise ValueError(
            f"the plan on the right gives shape {first.output.shape}, and the one on the left takes "
            f"{second.input.shape}"
        )
    if np.promote_types(first.output.dtype, second.input.dtype) != second.input.dtype:
        raise TypeError(
            f"the plan on the right gives {first.output.dtype}, and the one on the left takes "
            f"{second.input.dtype}; converting would lose data"
        )
    a, b = first.spec, second.spec
    effort: Effort = "measure" if "measure" in (a.effort, b.effort) else "estimate"
    return operation(
        Spec(a.transform.then(b.transform), a.device, b.backend or a.backend, b.threads or a.threads, effort)
    )
