"""Everything about a transform that depends on neither its data nor its scale.

Operations are memoised, and the handles decide for how long. An operation is remembered while one of its jobs
has a handle, whose bytes include that memory, or while it is among the newest few. Then it forgets all that
it has worked out, so that a plan whose handle was evicted keeps next to nothing.
"""

import collections
from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from fftgc.arrays.adapter import Adapter
from fftgc.contract import Backend
from fftgc.devices.threads import default_threads
from fftgc.layout import Layout, Overlap, Shape
from fftgc.lifetime.allocator import allocator_for
from fftgc.planner.problem import Problem
from fftgc.registry import default_backend, find_backend, kind_of
from fftgc.run.arguments import usable_threads
from fftgc.run.bound import Bound, Call
from fftgc.run.job import Job
from fftgc.run.threads import LEAST_SHARED, while_default
from fftgc.transform import headroom
from fftgc.transform.chain import Transform
from fftgc.transform.frames import Frames
from fftgc.transform.maps import CallScale, Square
from fftgc.untraced import untraced

# "once" is "estimate" for a one-shot. "ragged" is "once" for any number of rows, and "half" for halves.py.
Effort = Literal["half", "ragged", "once", "estimate", "measure"]
T = TypeVar("T")
NEWEST = 256
_RECENT_CALLS = 4
_MOST_JOBS = 16


class Spec(NamedTuple):
    transform: Transform
    device: str
    backend: str | None = None  # None for the device's default, and likewise the threads
    threads: int | None = None
    effort: Effort = "estimate"
    keeps_half: bool = False  # a half-precision tensor gives a result of its own dtype


def backend_for(device: str, name: str | None) -> Backend:
    return find_backend(name) if name else default_backend(kind_of(device))


class Operation:
    """Holds no native resource. Another thread may make it forget at any time, which only costs speed."""

    __slots__ = (
        "_entries",
        "_is_new",
        "_jobs",
        "_memo",
        "allocator",
        "calls",
        "description",
        "device",
        "input",
        "interceptor",
        "last_job",
        "loaded",
        "output",
        "spec",
        "thread_setting",
        "transform",
    )

    def __init__(self, spec: Spec) -> None:
        transform = self.transform = spec.transform
        self.spec, self.device, self.input, self.output = spec, spec.device, transform.input, transform.output
        self.allocator = allocator_for(spec.device)
        self.loaded: Backend | None = None
        self.calls: list[Call] = []  # the bound calls to try first, the latest first
        self.thread_setting: Callable[[], int] | None = None  # of the array library that it last served
        self.last_job: Job | None = None
        self._jobs: dict[Hashable, Job] = {}
        self._memo: dict[Hashable, Any] = {}  # bound calls by job and adapter, and properties by name
        # An adapter's short way for the calls that it intercepts. It takes turns with the bound calls.
        self.interceptor: Call | None = None
        self.description = ""  # for torch.compile, once that has met it
        self._entries: list[tuple[dict[Any, Any], Hashable]] = []
        self._is_new = False

    def remember(self, table: dict[Any, Any], key: Hashable, value: T) -> T:
        """Set ``table[key]``, for as long as this operation is remembered. See ``recalled``."""
        try:
            hash(key)
        except TypeError:
            return value
        self._entries.append((table, key))
        table[key] = value
        if not self._is_new:
            self._renew()
        return value

    def _renew(self) -> None:
        _newest.append(self)
        self._is_new = True
        while len(_newest) > NEWEST:
            oldest = _newest.popleft()
            oldest._is_new = False
            oldest._forget_if_idle()

    def _forget_if_idle(self) -> None:
        if self._is_new or any(job.handles for job in list(self._jobs.values())):
            return
        entries, self._entries = self._entries, []
        for table, key in entries:
            table.pop(key, None)
        self._jobs, self._memo, self.last_job, self.interceptor = {}, {}, None, None
        self.calls.clear()
        self.transform.shrink()

    def _drop(self, job: Job) -> None:
        """Forget a job that has no handle left."""
        jobs, memo = self._jobs, self._memo
        for key, each in list(jobs.items()):
            if each is job:
                jobs.pop(key, None)
        for key, each in list(memo.items()):
            if type(key) is tuple and key[0] is job:
                memo.pop(key, None)
                self.calls[:] = [call for call in self.calls if call is not each[1]]
        if self.last_job is job:
            self.last_job = None
        self._forget_if_idle()

    @property
    def backend(self) -> Backend:
        """Loaded at first use, so that a pickled plan opens on a machine that lacks it."""
        if self.loaded is None:
            self.loaded = backend_for(self.device, self.spec.backend)
        return self.loaded

    @property
    def dims(self) -> Shape:
        """As the user gave them. Frames are transformed along an axis of their own, one further on."""
        frames = {step.axis + 1: step.axis for step in self.transform.steps if isinstance(step, Frames)}
        return tuple(dict.fromkeys(frames.get(axis, axis) for axis in self.transform.dims))

    def of(self, transform: Transform) -> "Operation":
        return operation(self.spec._replace(transform=transform))

    def memoised(self, name: Hashable, make: Callable[[], T]) -> T:
        """Something that follows from this operation, and refers to no other."""
        try:
            found: T = self._memo[name]
        except KeyError:
            return self.remember(self._memo, name, make())
        return found

    @untraced
    def related(self, name: Hashable, make: Callable[[], "Operation"]) -> "Operation":
        """The other operation removes itself when it is forgotten, so the two never form a lasting cycle."""
        found: Operation | None = self._memo.get(name)
        if found is None:
            found = make()
            found.remember(self._memo, name, found)
        return found

    @property
    def inverse(self) -> "Operation":
        return self.related("inverse", lambda: self.of(self.transform.inverse()))

    @property
    def adjoint(self) -> "Operation":
        return self.related("adjoint", lambda: self.of(self.transform.adjoint()))

    @property
    def squared(self) -> "Operation":
        def make() -> Operation:
            return operation(
                self.spec._replace(transform=self.transform.followed_by(Square()), keeps_half=False)
            )

        return self.related("squared", make)

    @property
    def for_complex_scale(self) -> "Operation":
        """The cores take only a real scale."""
        return self.related("scaled", lambda: self.of(self.transform.followed_by(CallScale())))

    @property
    def safe_scales(self) -> tuple[float, float]:
        found = self._memo.get("scales")
        return found or self._memo.setdefault("scales", headroom.safe_scales(self.transform))

    def _follows_default(self) -> bool:
        return self.device == "cpu" and not self.spec.threads and self.transform.nbytes >= LEAST_SHARED

    def _threads(self, adapter: Adapter | None) -> int:
        """For a call now on that library's arrays, or else on the last library's."""
        if not self._follows_default():
            return usable_threads(self.spec.threads or 1) if self.device == "cpu" else 1
        setting = self.thread_setting = adapter.thread_setting if adapter else self.thread_setting
        return default_threads(setting)

    def job(
        self,
        src: Layout,
        dst: Layout,
        operands: tuple[Layout, ...],
        overlap: Overlap,
        apart: Shape = (),
        adapter: Adapter | None = None,
    ) -> Job:
        threads = self._threads(adapter)
        key = src, dst, operands, overlap, apart, threads
        job = self._jobs.get(key)
        if job is None:
            effort = self.spec.effort
            problem = Problem(
                self.transform,
                src,
                dst,
                operands,
                overlap,
                threads,
                once=effort in ("once", "ragged", "half"),
                apart=apart,
                ragged=effort == "ragged",
                half=effort == "half",
            )
            job = Job(problem, self.backend, self.allocator, effort == "measure", self._drop)
            if len(self._jobs) >= _MOST_JOBS:
                for oldest in list(self._jobs.values())[:1]:
                    self._drop(oldest)
            job = self._jobs.setdefault(key, job)
            if not self._is_new:
                self._renew()
        return job

    def dense_job(
        self, order: Shape | None, inplace: bool, operands: tuple[Layout, ...], adapter: Adapter | None
    ) -> Job:
        """On arrays of the transform's own dtypes, without gaps, and with their axes in ``order``."""
        job = self._jobs.get((order, inplace))
        if job is None or job.problem.operands != operands or job.problem.threads != self._threads(adapter):
            _, src, dst, *_ = Problem.dense(self.transform, order)
            overlap: Overlap = "same" if inplace else "none"
            job = self._jobs[order, inplace] = self.job(src, dst, operands, overlap, (), adapter)
        return job

    def bound(self, job: Job, adapter: Adapter) -> tuple[Bound, Call]:
        """With the quickest way to call it."""
        found: tuple[Bound, Call] | None = self._memo.get((job, adapter))
        if found is None:
            bound = Bound(job, adapter, self.device)
            call = bound.entry()
            if self._follows_default():
                call = while_default(call, job.problem.threads, adapter.thread_setting)
            found = self._memo[job, adapter] = bound, call
        return found

    def try_first(self, call: Call) -> None:
        self.calls[:] = [call, *[other for other in self.calls if other is not call][: _RECENT_CALLS - 1]]


_newest: collections.deque[Operation] = collections.deque()
_operations: dict[Spec, Operation] = {}
_compositions: dict[tuple[Spec, Spec], Operation] = {}


def recalled(table: dict[Hashable, T], key: Hashable) -> T | None:
    """What an operation remembers there. A key with a bad argument or a tracer's size may have no hash."""
    try:
        return table.get(key)
    except TypeError:
        return None


def operation(spec: Spec) -> Operation:
    found = _operations.get(spec)
    if found is None:
        found = Operation(spec)
        found.remember(_operations, spec, found)
    return found


@untraced
def composed(first: Operation, second: Operation) -> Operation:
    """One after the other. Of two different options, the second's holds."""
    a, b = first.spec, second.spec
    if (found := _compositions.get((a, b))) is not None:
        return found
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
    effort: Effort = "measure" if "measure" in (a.effort, b.effort) else "estimate"
    found = operation(
        Spec(a.transform.then(b.transform), a.device, b.backend or a.backend, b.threads or a.threads, effort)
    )
    return found.remember(_compositions, (a, b), found)
