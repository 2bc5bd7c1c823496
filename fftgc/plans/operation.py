"""Everything about a transform that depends on neither its data nor its scale. Memoised."""

import functools
import math
from collections.abc import Hashable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fftgc.arrays.adapter import Adapter, Shape
from fftgc.arrays.host import default_threads
from fftgc.backend import (
    Backend,
    Effort,
    Problem,
    Program,
    Queue,
    Schedule,
    default_backend,
    find_backend,
    kind_of,
)
from fftgc.lifetime.allocator import Request, allocator_for
from fftgc.lifetime.descriptor import Lease
from fftgc.planner import schedule
from fftgc.planner.problem import simplify
from fftgc.plans import measure, shortcuts
from fftgc.plans.arguments import usable_threads

MAX_OVERSIZE = 64  # times the device's memory. A batch can be streamed from a mapped file; more is absurd.


class Spec(NamedTuple):
    shape: Shape  # of the signal, also for a backward transform
    dims: Shape  # in the user's order; a real transform halves the last
    real: bool
    double: bool
    backward: bool
    device: str
    backend: str | None = None  # None for the device's default, and likewise the threads
    threads: int | None = None
    effort: Effort = "estimate"
    response: Shape | None = None  # a filter's response's shape, with every dimension

    @property
    def spectrum(self) -> Shape:
        halved = self.dims[-1] if self.real else None
        return tuple(n // 2 + 1 if axis == halved else n for axis, n in enumerate(self.shape))


class _NoHandle:
    scope = object()
    execute = None
    loans = (0, 0)
    owners = ()
    pins: ClassVar[list[int]] = []


class Operation:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.device = spec.device
        self.backward = spec.backward
        self.complex_dtype = np.dtype(np.complex128 if spec.double else np.complex64)
        real_dtype = np.dtype(np.float64 if spec.double else np.float32)
        signal = spec.shape, real_dtype if spec.real else self.complex_dtype
        spectrum = signal if spec.response is not None else (spec.spectrum, self.complex_dtype)
        sides = (spectrum, signal) if spec.backward else (signal, spectrum)
        (self.shape, self.dtype), (self.output_shape, self.output_dtype) = sides
        self.same_sides = self.dtype == self.output_dtype
        self.input_bytes = math.prod(self.shape) * self.dtype.itemsize
        self.output_bytes = math.prod(self.output_shape) * self.output_dtype.itemsize
        self.length = math.prod(spec.shape[axis] for axis in spec.dims)
        self.c_order = tuple(range(len(spec.shape)))
        self.allocator = allocator_for(spec.device)
        self.store = self.allocator.store
        # The handles last used in C order, out of place and in place. Hints that own nothing.
        self.recent: list[Any] = [_NoHandle, _NoHandle]
        self.shortcut: shortcuts.Shortcut = shortcuts.none
        self._reversed_spec = spec._replace(backward=not spec.backward)
        self._problems: dict[Hashable, Problem] = {}

    @functools.cached_property
    def backend(self) -> Backend:
        """Loaded at first use, so that a pickled plan opens on a machine that lacks it."""
        name = self.spec.backend
        return find_backend(name) if name else default_backend(kind_of(self.device))

    def reversed(self) -> "Operation":
        return operation(self._reversed_spec)

    def problem(self, order: Shape, inplace: bool) -> Problem:
        """The problem that the backend sees when the arrays are dense in ``order``."""
        problem = self._problems.get((order, inplace))
        if problem is not None:
            return problem
        spec = self.spec
        problem = Problem(
            shape=spec.shape,
            dims=spec.dims,
            halved=spec.dims[-1] if spec.real else None,
            double=spec.double,
            inplace=inplace,
            varies=None if spec.response is None else tuple(n > 1 for n in spec.response),
            threads=usable_threads(spec.threads or default_threads()) if self.device == "cpu" else 1,
            effort=spec.effort,
        )
        problem = simplify(problem, order)
        if spec.effort == "once":
            # One-shots and plans share a handle wherever the rules treat them alike.
            reused, rules = problem._replace(effort="estimate"), self.backend.rules
            if schedule.by_rule(reused, rules)[1:] == schedule.by_rule(problem, rules)[1:]:
                problem = reused
        if len(self._problems) > 16:
            self._problems.clear()
        self._problems[order, inplace] = problem
        return problem

    def divisible(self, order: Shape) -> Shape:
        """The axes along which a call can be cut into independent slabs."""
        spec = self.spec
        batch = (axis for axis in order if axis not in spec.dims and spec.shape[axis] > 1)
        return tuple(axis for axis in batch if spec.response is None or spec.response[axis] == 1)

    def needs_slabs(self, order: Shape) -> bool:
        """Whether a batch would hold more than half the limit as a spectrum between its passes."""
        most = self.spec.real and self.allocator.budget.limit // 2
        if not most or 2 * max(self.input_bytes, self.output_bytes) <= most or not self.divisible(order):
            return False
        return (
            schedule.by_rule(self.problem(order, False), self.backend.rules).work_bytes(self.backward) > most
        )

    def check_size(self) -> None:
        """Refuse an absurd size, which a broadcast array can have, before anything is allocated."""
        budget = self.allocator.budget
        capacity, total = budget.device.capacity(), max(self.input_bytes, self.output_bytes)
        one = self.length * min(self.dtype.itemsize, self.output_dtype.itemsize)
        if one > capacity or total > MAX_OVERSIZE * capacity:
            raise budget.refusal(total, "for the data alone")

    def half_done(self, error: MemoryError) -> MemoryError:
        """For a call that ran out of memory while overwriting its input, and so cannot be tried again."""
        return self.allocator.budget.refusal(math.inf, f"{error}; the array may be partly transformed")

    def programs(self, problem: Problem, queue: Queue, measured: Schedule | None = None) -> list[Program]:
        """The best program, and after it the plain one to fall back on."""
        backend = self.backend
        best = measured or schedule.by_rule(problem, backend.rules)
        plain = schedule.plain(problem, backend.rules)
        return [backend.program(each, queue) for each in dict.fromkeys([best, plain])]

    def request(
        self,
        adapter: Adapter,
        queue: Queue,
        lease: Lease | None,
        order: Shape,
        inplace: bool,
        extra: int = 0,
        planning: bool = False,
    ) -> Request:
        backend, problem = self.backend, self.problem(order, inplace)
        key = backend, queue.scope, problem
        measured = None
        if key not in self.store.live:
            self.check_size()
            if problem.effort == "measure" and not (queue.capture or adapter.is_traced()):
                measured = measure.fastest(self.allocator, backend, problem, adapter, queue)
        programs = functools.partial(self.programs, problem, queue, measured)
        return Request(key, backend, programs, queue, lease, self.backward, extra, planning)


@functools.lru_cache(maxsize=2048)
def operation(spec: Spec) -> Operation:
    return Operation(spec)
