"""The bound call: the one way in which a transform runs. It checks, pins and launches.

It is made once for an operation and a kind of array. A small transform takes less time than a few Python
calls, so this is written out flat, and the host's executor has a compiled twin of it for NumPy arrays.
"""

from collections.abc import Callable
from threading import get_ident
from time import monotonic
from typing import Any

from fftgc.arrays import adapter_of, native
from fftgc.arrays.adapter import Adapter, Array, Match, Pattern
from fftgc.contract import Queue
from fftgc.devices.host import HOST_QUEUE
from fftgc.layout import Layout, Shape
from fftgc.lifetime.descriptor import Lease
from fftgc.run.job import Caller, Job
from fftgc.run.operands import Factors, Held, Operand
from fftgc.run.results import allocate

# (x, out, scale, lease, operands). Returns the result; or None, having written nothing, for other kinds of
# array.
Call = Callable[[Any, Any, Any, Lease | None, tuple[Operand, ...]], Array | None]
_NO_FACTORS = Factors()


def result_order(src: Layout, shape: Shape) -> Shape | None:
    """A new result's axes lie in the order of its input's. None for C order."""
    if len(shape) != len(src.shape):
        return None
    order = src.order()
    return None if Layout.dense(shape, src.dtype, order) == Layout.dense(shape, src.dtype) else order


def _matcher(adapter: Adapter, pattern: Pattern) -> Match:
    device, kind, out_kind, alignment, out_alignment, allocates, in_place, same_start, clashes = pattern
    locate, ready, low, high = adapter.locate, adapter.ready, clashes.start, clashes.stop

    def match(x: Any, out: Any) -> tuple[int, int, Queue] | None:
        if native.get(type(x)) is not adapter:
            return None
        found, src = locate(x)
        if found != kind or src % alignment:
            return None
        dst = src
        if out is None or out is x:
            if not (allocates if out is None else in_place):
                return None
        else:
            if out_kind is None or native.get(type(out)) is not adapter:
                return None
            found, dst = locate(out)
            if (
                found != out_kind
                or dst % out_alignment
                or (dst != src if same_start else low <= dst - src < high)
            ):
                return None
        queue = ready(x, device)
        return None if queue is None else (src, dst, queue)

    return match


class Bound:
    def __init__(self, job: Job, adapter: Adapter, device: str) -> None:
        problem = job.problem
        self.job, self.adapter, self.claim, self.store = job, adapter, adapter.claim, job.allocator.store
        self.shape, self.dtype = problem.transform.output
        self.order = result_order(problem.src, self.shape)
        same_start = problem.overlap != "none"
        self.pattern = Pattern(
            device,
            None,
            None,
            adapter.alignment(problem.src.dtype),
            adapter.alignment(problem.dst.dtype),
            not same_start and problem.dst == Layout.dense(self.shape, self.dtype, self.order),
            problem.overlap == "same",
            same_start,
            problem.src.clashes(problem.dst),
        )
        self.match: Match = lambda x, out: None
        self.counts = problem.transform.output.nbytes >= adapter.large  # a new result must be counted
        self.result, self.is_simple = adapter.result, not (self.counts or self.order)
        self.entry = self.compiled() or self.__call__

    def compiled(self) -> Call | None:
        """The twin, which comes back here for whatever takes more than a routine that is ready."""
        job, make = self.job, self.job.backend.compile_call
        if make is None or self.adapter is not adapter_of("numpy"):
            return None
        sources = zip(job.problem.transform.sources, job.problem.operands, strict=True)
        operands = [(source.operand, source.derivation, layout) for source, layout in sources]
        pattern = self.pattern
        twin: Call = make(self, job, self.store, operands, pattern.same_start, pattern.allocates, self.counts)
        return twin

    def new_result(self, x: Array, queue: Queue = HOST_QUEUE) -> Array:
        """Counts a large one, and makes room if memory is short."""
        return allocate(self.job.allocator, self.adapter, self.shape, self.dtype, queue, x, self.order)

    def with_ticket(
        self, src: int, dst: int, scale: Any, lease: Lease | None, factors: tuple[int, ...]
    ) -> None:
        """For a call that the twin has checked, and that needs a loan or a commit."""
        self.job.run(Caller(self.adapter, HOST_QUEUE, lease), src, dst, scale, Factors((), (), factors))

    def learn(self, x: Array, out: Array | None) -> bool:
        """Recognise arrays like these from now on. False if such arrays always need a closer look."""
        problem = self.job.problem
        layouts = problem.src, problem.dst, *problem.operands
        if (
            problem.overlap == "tangled"
            or not all(layout.aligned for layout in layouts)
            or not problem.dst.dtype.isnative
        ):
            return False
        old, locate = self.pattern, self.adapter.locate
        kind, out_kind = locate(x)[0] or old.kind, (out is not None and locate(out)[0]) or old.out_kind
        if kind is not None and (kind, out_kind) != (old.kind, old.out_kind):
            pattern = self.pattern = old._replace(kind=kind, out_kind=out_kind)
            self.match = self.adapter.matcher(pattern) or _matcher(self.adapter, pattern)
        return True

    def __call__(
        self, x: Any, out: Any, scale: Any, lease: Lease | None, operands: tuple[Operand, ...]
    ) -> Array | None:
        if (found := self.match(x, out)) is None:
            return None
        src, dst, queue = found
        factors = _NO_FACTORS
        if operands:
            if any(
                type(each) is Held and each.original.adapter.locate(each.original.array)[0] is None
                for each in operands
            ):
                return None
            problem, queue = self.job.problem, self.adapter.queue(x)  # with its stream object, for ``keep``
            factors = Factors.find(problem.transform, operands, self.adapter, x, queue)
            if factors.layouts != problem.operands or (out is not None and factors.clash(problem.dst, dst)):
                return None
        if out is None:
            try:
                out = self.result(self.shape, self.dtype, queue, x) if self.is_simple else None
            except MemoryError:
                out = None
            if out is None:
                out = self.new_result(x, queue)
            dst = self.adapter.address(out)
        elif self.claim is not None and not self.claim(x, out):
            return None
        routine = self.job.routine
        if routine is not None and not routine.loan:
            handle = routine.handle
            pins, me = handle.pins, get_ident()
            try:
                pins.append(me)
                if handle.live and handle.scope == queue.scope and (lease is None or lease in handle.owners):
                    handle.used = monotonic()
                    routine.execute(src, dst, scale, factors.addresses, 0, queue)
                    if operands:
                        factors.keep(queue)
                    if lease is None:
                        self.store.cache_hits += 1
                    return out
            except MemoryError as error:
                self.job.out_of_memory(error)
            finally:
                pins.remove(me)
        return self.launch(x, out, src, dst, scale, lease, factors, queue)

    def launch(
        self,
        x: Array,
        out: Any,
        src: int,
        dst: int,
        scale: Any,
        lease: Lease | None,
        factors: Factors,
        queue: Queue,
    ) -> Array:
        """With a ticket, for arrays that are known to be of this kind. The queue's context is current."""
        if out is None:
            out = self.new_result(x, queue)
            dst = self.adapter.address(out)
        self.job.run(Caller(self.adapter, queue, lease), src, dst, scale, factors)
        factors.keep(queue)
        return out
