"""Small one-shots on NumPy arrays, which share one bound call between all numbers of rows.

fftgc/planner/ragged.py says how their schedules are made.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from fftgc.arrays import adapter_of
from fftgc.devices.host import HOST_QUEUE
from fftgc.layout import Layout
from fftgc.planner.ragged import piece_rows, rows_taken
from fftgc.planner.schedule import schedule
from fftgc.run.job import Caller, Job
from fftgc.run.operation import operation
from fftgc.run.operator import Operator
from fftgc.run.results import allocate
from fftgc.transform.step import Signal

Exact = Callable[[np.ndarray], Operator]  # gives the operator for that very array
_operators: dict[Hashable, "RaggedOperator | None"] = {}


class RaggedOperator(Operator):
    """Its operation is that of one piece. Whatever is not a plain case goes to the exact operator."""

    __slots__ = ("exact", "rows")

    def __init__(self, piece: Operator, exact: Exact) -> None:
        op = operation(piece.op.spec._replace(threads=1, effort="ragged"))
        super().__init__(op, piece.scale, (), piece.inplace)
        self.exact = exact
        self.rows = range(0)  # the numbers that it takes

    def output_for(self, x: np.ndarray) -> Signal:
        shape, dtype = self.op.output
        return Signal((len(x), *shape[1:]), dtype)

    def _job(self, dtype: np.dtype, in_place: bool) -> Job | None:
        """None if its schedule cannot take other numbers of rows."""
        op = self.op
        job = op.job(
            Layout.dense(op.input.shape, dtype), Layout.dense(*op.output), (), "same" if in_place else "none"
        )
        return job if job.route or schedule(job.problem, job.backend.rules).piece else None

    def job_for(self, x: np.ndarray, out: Any) -> Job | None:
        if not _is_plain(x) or (out is not None and not self._can_write(x, out)):
            return None
        job = self._job(x.dtype, out is x)
        return job if len(x) in self.rows else None

    def _can_write(self, x: np.ndarray, out: Any) -> bool:
        if not (_is_plain(out) and out.flags.writeable and (out.shape, out.dtype) == self.output_for(x)):
            return False
        return out is x or not np.may_share_memory(x, out)

    def carefully(self, x: Any, out: Any) -> Any:
        op, adapter = self.op, adapter_of("numpy")
        target = x if self.inplace and out is None else out
        job = self.job_for(x, target) if target is x or not self.inplace else None
        if job is not None:
            result = (
                allocate(op.allocator, adapter, *self.output_for(x), HOST_QUEUE) if target is None else target
            )
            op.try_first(op.bound(job, adapter)[1])
            caller = Caller(adapter, HOST_QUEUE, None)
            if job.run_rows(caller, adapter.address(x), adapter.address(result), self.scale, len(x)):
                return result
        return self.exact(np.asarray(x))(x, out)


def _is_plain(x: Any) -> bool:
    return type(x) is np.ndarray and x.flags.c_contiguous and x.flags.aligned


def ragged_operator(key: Hashable, x: np.ndarray, dims: Iterable[int], exact: Exact) -> RaggedOperator | None:
    """None unless the shape suits. ``key`` stands for all the arguments but ``x``."""
    shape = x.shape
    rows = piece_rows(shape[0], math.prod(shape[1:]))
    if not rows:
        return None
    key = key, rows, shape[1:], x.dtype
    try:
        found = _operators[key]
    except KeyError:
        found = None if any(axis in (0, -x.ndim) for axis in dims) else _made(key, rows, x, exact)
    except TypeError:  # an argument that is refused
        return None
    return found if found and shape[0] in found.rows else None


def _made(key: Hashable, rows: int, x: np.ndarray, exact: Exact) -> RaggedOperator | None:
    try:
        piece = exact(np.broadcast_to(np.zeros((), x.dtype), (rows, *x.shape[1:])))
    except (TypeError, ValueError, IndexError):  # which should be reported of the array itself
        return None
    op = piece.op
    if (
        op.spec.effort != "once"
        or op.backend.compile_call is None
        or not op.output.nbytes
        or (piece.inplace and x.dtype != op.input.dtype)
    ):
        return op.remember(_operators, key, None)
    found = RaggedOperator(piece, exact)
    if (job := found._job(x.dtype, found.inplace)) is None:
        return op.remember(_operators, key, None)
    found.rows = rows_taken(job.problem)
    return found.op.remember(_operators, key, found)
