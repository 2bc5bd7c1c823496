"""The bound call: the one way in which a transform runs. It checks, pins and launches.

It is made once for an operation and a kind of array. A small transform takes less time than a few Python
calls, so this is written out flat. It has two compiled twins: in the host's executor for NumPy arrays, and in
the cufft backend's launcher for CuPy arrays. Both take torch's tensors too.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fftgc.arrays import adapter_of, native
from fftgc.arrays.adapter import Adapter, Array, Find, Match, Pattern
from fftgc.contract import Queue
from fftgc.devices.host import HOST_QUEUE
from fftgc.layout import Layout, Shape, c_strides
from fftgc.lifetime.descriptor import Owner
from fftgc.planner.ragged import rows_taken
from fftgc.run.job import Caller, Job
from fftgc.run.operands import NO_FACTORS, Factors, Held, KnownFactors, Operand
from fftgc.run.results import allocate, maker
from fftgc.untraced import is_compiling

# (x, out, scale, owner, operands). Returns the result; or None, having written nothing, for other kinds of
# array.
Call = Callable[[Any, Any, Any, Owner | None, tuple[Operand, ...]], Array | None]
# Of the input, of the result, and of the operands, each after its index and its derivation.
Layouts = tuple[Layout, Layout, list[tuple[int, Any, Layout]]]


class Expected(NamedTuple):
    """An array that a compiled call takes."""

    layout: Layout
    alignment: int
    clashes: range  # the distances from it to the result at which the two may overlap
    finders: "Finders | None"  # None if the compiled code can read the library's arrays by itself


def result_order(src: Layout, shape: Shape) -> Shape | None:
    """A new result's axes lie in the order of its input's. None for C order."""
    if len(shape) != len(src.shape) or src.strides == c_strides(src.shape, src.dtype.itemsize):
        return None
    order = src.order()
    return None if Layout.dense(shape, src.dtype, order) == Layout.dense(shape, src.dtype) else order


def _finder(adapter: Adapter, kind: Any, alignment: int) -> Find:
    locate = adapter.locate

    def find(x: Any) -> int | None:
        if kind is None or native.get(type(x)) is not adapter:
            return None
        found, address = locate(x)
        return None if found != kind or address % alignment else address

    return find


class Finders(dict[Shape, Find]):
    """For the compiled calls: the adapter's finders for one layout, by the shape that the array must have.

    An operand may lack some of its layout's axes of length 1, or have others.
    """

    def __init__(self, make: Callable[[Layout, str], Find], layout: Layout, device: str) -> None:
        self._like = make, layout, device

    def __missing__(self, shape: Shape) -> Find:
        make, layout, device = self._like
        if [n for n in shape if n != 1] != [n for n in layout.shape if n != 1]:
            return lambda array: None
        return self.setdefault(shape, make(layout.reshaped(tuple(shape)), device))


def _matcher(adapter: Adapter, pattern: Pattern, src: Layout, dst: Layout) -> Match:
    device, kind, out_kind, alignment, out_alignment, allocates, in_place, same_start, clashes = pattern
    if adapter.finder is None:
        find, find_out = _finder(adapter, kind, alignment), _finder(adapter, out_kind, out_alignment)
    else:
        find, find_out = adapter.finder(src, device), adapter.finder(dst, device)
    ready, low, high = adapter.ready, clashes.start, clashes.stop

    def match(x: Any, out: Any) -> tuple[int, int, Queue] | None:
        if is_compiling() or (src := find(x)) is None:  # the compiler cannot read a compiled finder
            return None
        if out is None or out is x:
            dst = src if (allocates if out is None else in_place) else None
        elif (dst := find_out(out)) is not None and (dst != src if same_start else low <= dst - src < high):
            return None
        if dst is None or (queue := ready(x, device)) is None:
            return None
        return src, dst, queue

    return match


def _no_match(x: Any, out: Any) -> None:
    return None


def _expected(adapter: Adapter, device: str, arrays: Layouts) -> tuple[Any, ...]:
    """With an ``Expected`` in place of each layout."""
    src, dst, operands = arrays

    def one(layout: Layout) -> Expected:
        finders = adapter.finder and Finders(adapter.finder, layout, device)
        return Expected(layout, adapter.alignment(layout.dtype), layout.clashes(dst), finders)

    return one(src), one(dst), [(*name, one(layout)) for *name, layout in operands]


def gpu_call(
    twin: Any, holder: Any, job: Job, arrays: Layouts, allocates: bool, *again: tuple[int, int]
) -> Call:
    """The compiled call on a GPU.

    It runs ``holder.routine``, and then once more at the offsets ``again`` from the input and the result.
    """
    adapter, device, overlap = twin.adapter, twin.device, job.problem.overlap
    work_maker = functools.cache(lambda nbytes: adapter.maker((nbytes,), np.dtype(np.uint8), device))
    make: Any = job.backend.compile_gpu_call
    library = *adapter.gpu_access, int(device.partition(":")[2])
    work = work_maker, job.allocator.budget.trimmer.streams
    taken = _expected(adapter, device, arrays)
    ways = overlap != "none", overlap == "same", allocates
    call: Call = make(twin, holder, job.allocator.store, *library, *work, *taken, *ways, *again)
    return call


class Bound:
    __slots__ = (
        "adapter",
        "allocates",
        "clashes",
        "device",
        "dtype",
        "job",
        "kinds",
        "known_factors",
        "make",
        "match",
        "order",
        "shape",
        "twin_only",
    )

    def __init__(self, job: Job, adapter: Adapter, device: str) -> None:
        problem = job.problem
        self.job, self.adapter, self.device = job, adapter, device
        shape, dtype = self.shape, self.dtype = problem.transform.output
        order = self.order = result_order(problem.src, shape)
        self.allocates = problem.overlap == "none" and problem.dst == Layout.dense(shape, dtype, order)
        is_simple = self.allocates and order is None and not problem.ragged
        self.make = maker(job.allocator, adapter, shape, dtype, device) if is_simple else None
        self.kinds: tuple[Any, Any] = None, None  # of the input and of ``out``, as ``learn`` has seen them
        self.match: Match = _no_match
        self.clashes = [layout.clashes(problem.dst) for layout in problem.operands]
        self.known_factors: KnownFactors | None = None
        self.twin_only = False  # the compiled twin never passes a call to ``__call__``

    def entry(self) -> Call:
        """The compiled twin if there is one, which comes back here for more than a routine that is ready."""
        job, adapter = self.job, self.adapter
        problem, make = job.problem, job.backend.compile_call
        sources = zip(problem.transform.sources, problem.operands, strict=True) if problem.operands else ()
        operands = [(source.operand, source.derivation, layout) for source, layout in sources]
        layouts = problem.src, problem.dst, operands
        if job.backend.compile_gpu_call is not None and adapter.gpu_access is not None:
            return gpu_call(self, job, job, layouts, self.allocates)
        if make is None or not (adapter.finder or adapter is adapter_of("numpy")):
            return self.__call__
        rows = rows_taken(problem) if problem.ragged else range(1)
        self.twin_only = not operands
        arrays = *_expected(adapter, self.device, layouts), problem.overlap != "none", self.allocates
        twin: Call = make(self, job, job.allocator.store, *arrays, adapter.large, rows.start, rows.stop - 1)
        return twin

    def ready(self, x: Array) -> Queue | None:
        return self.adapter.ready(x, self.device)

    def result(self, x: Array, queue: Queue) -> Array:
        if self.make is not None:
            try:
                if (made := self.make()) is not None:
                    return made
            except (MemoryError, RuntimeError):
                pass
        return self.new_result(x, queue)

    def new_result(self, x: Array, queue: Queue = HOST_QUEUE) -> Array:
        """Counts a large one, and makes room if memory is short."""
        shape = (len(x), *self.shape[1:]) if self.job.problem.ragged else self.shape
        return allocate(self.job.allocator, self.adapter, shape, self.dtype, queue, x, self.order)

    def run_on(
        self, queue: Queue, src: int, dst: int, scale: Any, owner: Owner | None, factors: tuple[int, ...]
    ) -> None:
        """For a call that the twin has checked, and that needs a reservation, a commit or Python's loop."""
        if not self.job.run_if_ready(src, dst, scale, factors, owner, queue):
            self.job.run(Caller(self.adapter, queue, owner), src, dst, scale, Factors((), (), factors))

    def drain(self) -> None:
        """After a call during which its handle was retired. Another thread may be waiting for the memory."""
        self.job.allocator.drain()

    def learn(self, x: Array, out: Array | None) -> bool:
        """Recognise arrays like these from now on. False if such arrays always need a closer look."""
        problem, adapter = self.job.problem, self.adapter
        src, dst, overlap = problem.src, problem.dst, problem.overlap
        aligned = src.aligned and dst.aligned and all(layout.aligned for layout in problem.operands)
        if overlap == "tangled" or not aligned or not dst.dtype.isnative:
            return False
        if self.twin_only:
            return True
        kinds = (
            adapter.locate(x)[0] or self.kinds[0],
            (out is not None and adapter.locate(out)[0]) or self.kinds[1],
        )
        if kinds[0] is not None and kinds != self.kinds:
            pattern = Pattern(
                self.device,
                *kinds,
                adapter.alignment(src.dtype),
                adapter.alignment(dst.dtype),
                self.allocates,
                overlap == "same",
                overlap != "none",
                src.clashes(dst),
            )
            self.match, self.kinds = adapter.matcher(pattern) or _matcher(adapter, pattern, src, dst), kinds
        return True

    def __call__(
        self, x: Any, out: Any, scale: Any, owner: Owner | None, operands: tuple[Operand, ...]
    ) -> Array | None:
        if (found := self.match(x, out)) is None:
            return None
        src, dst, queue = found
        job, adapter, factors = self.job, self.adapter, NO_FACTORS
        if operands:
            if (with_queue := self._factors(x, operands, queue)) is None:
                return None
            factors, queue = with_queue
            for address, clashes in zip(factors.addresses, self.clashes, strict=True):
                if out is not None and dst - address in clashes:
                    return None
        if out is None:
            out = self.result(x, queue)
            dst = adapter.address_of_new(out)
        elif adapter.claim is not None and not adapter.claim(x, out):
            return None
        if job.run_if_ready(src, dst, scale, factors.addresses, owner, queue):
            if operands:
                factors.keep(queue)
            return out
        return self.launch(x, out, src, dst, scale, owner, factors, queue)

    def _factors(self, x: Array, operands: tuple[Operand, ...], queue: Queue) -> tuple[Factors, Queue] | None:
        """None unless they are laid out as the job expects. The queue has its stream object, for ``keep``."""
        adapter, problem, known = self.adapter, self.job.problem, self.known_factors
        if known is not None and (factors := known.find(operands, x, queue)) is not None:
            return factors, adapter.queue(x) if factors.may_need_keeping(queue) else queue
        if any(
            type(each) is Held and each.original.adapter.locate(each.original.array)[0] is None
            for each in operands
        ):
            return None
        queue = adapter.queue(x)
        factors = Factors.find(problem.transform, operands, adapter, x, queue)
        if factors.layouts != problem.operands:
            return None
        self.known_factors = KnownFactors.like(factors, problem.transform, operands, adapter)
        return factors, queue

    def launch(
        self,
        x: Array,
        out: Any,
        src: int,
        dst: int,
        scale: Any,
        owner: Owner | None,
        factors: Factors,
        queue: Queue,
    ) -> Array:
        """Through the job, for arrays that are known to be of this kind. The queue's context is current."""
        if out is None:
            out = self.new_result(x, queue)
            dst = self.adapter.address(out)
        self.job.run(Caller(self.adapter, queue, owner), src, dst, scale, factors)
        factors.keep(queue)
        return out
