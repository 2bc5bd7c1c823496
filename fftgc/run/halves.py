"""One-shots on a GPU, which share a handle between many numbers of rows.

cuFFT takes a plan for each batch size, and making one takes as long as dozens of small transforms. So an
array with an unusual number of rows runs as two *halves*: its first h rows and its last h, where h is rounded
up to one of a few values. The rows that lie in both are transformed twice. Whether an array goes this way
depends on its shape alone, so the same call gives the same bits every time. Halves take no fused
passes, which are ten times slower to plan than cuFFT's and may need a compile.
"""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from fftgc.arrays import native
from fftgc.arrays.adapter import Adapter, Array
from fftgc.contract import Queue
from fftgc.layout import Layout, Shape
from fftgc.run.job import Caller, Job
from fftgc.run.operands import NO_FACTORS
from fftgc.run.operation import Operation, operation
from fftgc.run.operator import Operator
from fftgc.run.results import allocate
from fftgc.transform.chain import Transform
from fftgc.transform.step import Signal
from fftgc.untraced import untraced

MOST_ELEMENTS = 1 << 23  # a larger array is planned as it is, since it gains much from fused kernels
_FREE_ELEMENTS = 1 << 17  # repeating this many in each half takes less time than a launch
_MOST_GROWTH = 4  # of the input's bytes, by padding or widening, for that still to hold
Exact = Callable[[Array], Operator]  # gives the operator for that very array


class Split(NamedTuple):
    half: int
    is_odd: bool  # the number of the row at which the second half begins


def _is_unusual(rows: int) -> bool:
    """Round numbers are few and usual, so each is worth a handle of its own."""
    return rows & (rows - 1) != 0 and rows % 32 != 0 and rows % 100 != 0


def may_be_halved(adapter: Adapter, x: Array) -> bool:
    """A first look, at the least cost."""
    return adapter.is_gpu_batch(x) and type(rows := x.shape[0]) is int and _is_unusual(rows)


@functools.lru_cache(1024)
def split_of(shape: Shape) -> Split | None:
    """None if such an array is planned as it is."""
    rows, row = shape[0], math.prod(shape[1:])
    if not (_is_unusual(rows) and 0 < rows * row <= MOST_ELEMENTS):
        return None
    most = 1 << rows.bit_length() >> 1
    step = max(most // 16, 1 << (_FREE_ELEMENTS // row).bit_length() >> 1, 1)
    half = min(most, -(-rows // (2 * step)) * step)
    return Split(half, (rows - half) % 2 == 1)


class _Call:
    """A bound call for C-ordered arrays with any number of rows that splits alike."""

    def __init__(self, op: Operation, adapter: Adapter, stored: Layout, split: Split) -> None:
        """``op`` and ``stored`` are those of one half."""
        self.op, self.adapter, self.split = op, adapter, split
        self.layouts = src, dst = stored, Layout.dense(*op.output)
        self.half, self.row, self.out_row = src.shape[0], src.shape[1:], dst.shape[1:]
        self.src_step, self.dst_step = (
            math.prod(each.shape[1:]) * each.dtype.itemsize for each in (src, dst)
        )
        self.alignment, self.out_alignment = adapter.alignment(src.dtype), adapter.alignment(dst.dtype)
        self.kind: Any = None  # what ``locate`` says of such arrays, but for their shape
        self.out_kind: Any = None
        self._job: Job | None = None

    def is_aligned(self) -> bool:
        """Whether the second half begins where a transform can work on it."""
        return not self.split.is_odd or not (
            self.src_step % self.alignment or self.dst_step % self.out_alignment
        )

    def job(self) -> Job:
        if self._job is None or not self._job.handles:
            self._job = self.op.job(*self.layouts, (), "none")
        return self._job

    def learn(self, x: Array, out: Any) -> None:
        self.kind = self._kind_of(x, self.layouts[0]) or self.kind
        self.out_kind = self._kind_of(out, self.layouts[1]) or self.out_kind

    def _kind_of(self, x: Any, layout: Layout) -> Any:
        """None unless a half of ``x`` could have that layout."""
        adapter = self.adapter
        kind: Any = adapter.locate(x)[0] if native.get(type(x)) is adapter else None
        if kind and adapter.is_c_ordered(x) and adapter.device(x) == self.op.device:
            return kind[1:] if adapter.stored_dtype(x) == layout.dtype else None
        return None

    def __call__(self, x: Any, out: Any, scale: Any, owner: Any, operands: Any) -> Array | None:
        adapter = self.adapter
        if native.get(type(x)) is not adapter:
            return None
        kind: Any
        kind, src = adapter.locate(x)
        if kind is None or kind[1:] != self.kind or src % self.alignment:
            return None
        shape = kind[0]
        if shape[1:] != self.row or split_of(shape) != self.split:
            return None
        if out is not None and not self._can_write(x, out, src, shape[0]):
            return None
        if (queue := adapter.ready(x, self.op.device)) is not None:
            return self._launch(x, out, src, shape[0], scale, queue)
        with (queue := adapter.queue(x)).current():
            return self._launch(x, out, src, shape[0], scale, queue)

    def _can_write(self, x: Array, out: Any, src: int, rows: int) -> bool:
        adapter = self.adapter
        if native.get(type(out)) is not adapter:
            return False
        kind: Any
        kind, dst = adapter.locate(out)
        return (
            kind is not None
            and kind[1:] == self.out_kind
            and kind[0] == (rows, *self.out_row)
            and not dst % self.out_alignment
            and not -rows * self.dst_step < dst - src < rows * self.src_step
            and (adapter.claim is None or adapter.claim(x, out))
        )

    def _launch(self, x: Array, out: Any, src: int, rows: int, scale: Any, queue: Queue) -> Array:
        adapter, op, job = self.adapter, self.op, self.job()
        if out is None:
            out = allocate(op.allocator, adapter, (rows, *self.out_row), op.output.dtype, queue, x)
        dst, start = adapter.address(out), rows - self.half
        again = (src + start * self.src_step, dst + start * self.dst_step) if start else None
        if queue.capture or not job.run_if_ready(src, dst, scale, (), None, queue, again):
            job.run(Caller(adapter, queue, None), src, dst, scale, NO_FACTORS, again=again)
        return out


class HalvedOperator(Operator):
    """Its operation is that of one half. Whatever is not a plain case goes to the exact operator."""

    __slots__ = ("call", "exact")

    def __init__(self, call: _Call, scale: complex, exact: Exact) -> None:
        super().__init__(call.op, scale)
        self.call, self.calls, self.exact = call, [call], exact

    def output_for(self, x: Array) -> Signal:
        return Signal((x.shape[0], *self.call.out_row), self.op.output.dtype)

    def job_for(self, x: Array, out: None) -> Job | None:
        return self.call.job() if self.call.adapter.is_c_ordered(x) else None

    def carefully(self, x: Any, out: Any) -> Any:
        self.call.learn(x, out)
        result = self.quickly(x, out)
        return self.exact(self.call.adapter.coerce(x))(x, out) if result is None else result


_operators: dict[Hashable, HalvedOperator | None] = {}


@untraced
def halved_operator(key: Hashable, adapter: Adapter, x: Array, exact: Exact) -> HalvedOperator | None:
    """None unless the shape suits. ``key`` stands for all the arguments but ``x``."""
    signature: Any = adapter.signature(x)
    if (split := split_of(signature[0])) is None:
        return None
    key = key, adapter, split, signature[0][1:], signature[1:]
    try:
        return _operators[key]
    except KeyError:
        pass
    except TypeError:  # an argument that is refused
        return None
    whole = exact(x)
    spec, stored = whole.op.spec, Layout.dense(tuple(x.shape), adapter.stored_dtype(x))
    if (
        spec.effort != "once"
        or spec.keeps_half
        or whole.inplace
        or 0 not in spec.transform.batch_axes
        or not whole.op.output.nbytes
        or spec.transform.nbytes > _MOST_GROWTH * math.prod(stored.shape) * stored.dtype.itemsize
    ):
        return whole.op.remember(_operators, key, None)
    call = _call_for(whole.op, adapter, stored, split.half, split)
    if not call.is_aligned():
        call = _call_for(whole.op, adapter, stored, split.half + 1, split)
    return call.op.remember(_operators, key, HalvedOperator(call, whole.scale, exact))


def _call_for(whole: Operation, adapter: Adapter, stored: Layout, rows: int, split: Split) -> _Call:
    shape = rows, *stored.shape[1:]
    steps = tuple([step.on_slab({0: rows}) for step in whole.transform.steps])
    op = operation(
        whole.spec._replace(transform=Transform(Signal(shape, whole.input.dtype), steps), effort="half")
    )
    return _Call(op, adapter, Layout.dense(shape, stored.dtype), split)
