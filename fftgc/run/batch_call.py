"""A bound call for one-shots on a GPU, which takes C-ordered arrays with many numbers of rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any

from fftgc.arrays import native
from fftgc.arrays.adapter import Adapter, Array
from fftgc.contract import Queue
from fftgc.layout import Layout, Shape
from fftgc.run.bound import Call
from fftgc.run.job import Job
from fftgc.run.operation import Effort, Operation, operation
from fftgc.run.repeated import NotReady, call_on_rows
from fftgc.run.results import allocate
from fftgc.transform.chain import Transform
from fftgc.transform.step import Signal

LEAST_REPEATS = 8  # of one number of rows, to pay for making a compiled call


def is_round(rows: int) -> bool:
    """Such numbers are few and usual, so each may be worth a handle of its own."""
    return rows & (rows - 1) == 0 or rows % 32 == 0 or rows % 100 == 0


class BatchCall(ABC):
    """Serves the shapes of one *group*, all with the same row, by an operation on a fixed number of rows."""

    effort: Effort

    def __init__(
        self, whole: Operation, adapter: Adapter, stored: Layout, group: Hashable, rows: int
    ) -> None:
        """``whole`` and ``stored`` are those of any array of the group."""
        shape = rows, *stored.shape[1:]
        steps = tuple([step.on_slab({0: rows}) for step in whole.transform.steps])
        transform = Transform(Signal(shape, whole.input.dtype), steps)
        op = self.op = operation(whole.spec._replace(transform=transform, effort=self.effort))
        self.adapter, self.group, self.rows = adapter, group, rows
        self.layouts = src, dst = Layout.dense(shape, stored.dtype), Layout.dense(*op.output)
        self.row, self.out_row = src.shape[1:], dst.shape[1:]
        self.src_step, self.dst_step = (
            math.prod(each.shape[1:]) * each.dtype.itemsize for each in (src, dst)
        )
        self.alignment, self.out_alignment = adapter.alignment(src.dtype), adapter.alignment(dst.dtype)
        self.kind: Any = None  # what ``locate`` says of such arrays, but for their shape
        self.out_kind: Any = None
        self._jobs: dict[bool, Job] = {}
        self._latest, self._repeats = (0, False), 0  # the rows of the latest calls, and whether in place
        self._compiled: Call | None = None  # for those

    @staticmethod
    @abstractmethod
    def group_of(shape: Shape) -> Hashable:
        """None if such an array never goes this way."""

    @abstractmethod
    def takes(self, in_place: bool) -> bool: ...

    @abstractmethod
    def launch(self, x: Array, out: Any, src: int, rows: int, scale: Any, queue: Queue) -> Array | None:
        """None if it has written nothing. The queue's context is current."""

    def job(self, in_place: bool = False) -> Job:
        job = self._jobs.get(in_place)
        if job is None or not job.handles:
            job = self._jobs[in_place] = self.op.job(*self.layouts, (), "same" if in_place else "none")
        return job

    def result(self, x: Array, rows: int, queue: Queue) -> Array:
        op = self.op
        return allocate(op.allocator, self.adapter, (rows, *self.out_row), op.output.dtype, queue, x)

    def learn(self, x: Array, out: Any) -> None:
        self.kind = self._kind_of(x, self.layouts[0]) or self.kind
        self.out_kind = self._kind_of(out, self.layouts[1]) or self.out_kind

    def _kind_of(self, x: Any, layout: Layout) -> Any:
        """None unless some rows of ``x`` could have that layout."""
        adapter = self.adapter
        kind: Any = adapter.locate(x)[0] if native.get(type(x)) is adapter else None
        if kind and adapter.is_c_ordered(x) and adapter.device(x) == self.op.device:
            return kind[1:] if adapter.stored_dtype(x) == layout.dtype else None
        return None

    def __call__(self, x: Any, out: Any, scale: Any, owner: Any, operands: Any) -> Array | None:
        if (compiled := self._compiled) is not None and (out is x) == self._latest[1]:
            try:
                if (result := compiled(x, out, scale, None, ())) is not None:
                    return result
            except NotReady:
                self._compiled, self._repeats = None, 0
        adapter = self.adapter
        if native.get(type(x)) is not adapter:
            return None
        kind: Any
        kind, src = adapter.locate(x)
        if kind is None or kind[1:] != self.kind or src % self.alignment:
            return None
        shape = kind[0]
        if shape[1:] != self.row or self.group_of(shape) != self.group:
            return None
        if not self.takes(out is x) or (out is not None and not self._can_write(x, out, src, shape[0])):
            return None
        if (queue := adapter.ready(x, self.op.device)) is not None:
            self._count(shape[0], out is x)
            return self.launch(x, out, src, shape[0], scale, queue)
        with (queue := adapter.queue(x)).current():
            return self.launch(x, out, src, shape[0], scale, queue)

    def _count(self, rows: int, in_place: bool) -> None:
        if (rows, in_place) != self._latest:
            self._latest, self._repeats, self._compiled = (rows, in_place), 0, None
        self._repeats += 1
        if self._repeats % LEAST_REPEATS == 0:
            self._compiled = call_on_rows(self.job(in_place), self.adapter, self.op.device, rows)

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
            and (out is x or not -rows * self.dst_step < dst - src < rows * self.src_step)
            and (adapter.claim is None or adapter.claim(x, out))
        )
