"""The compiled call for a number of rows that keeps coming to a batch call."""

import copy
from typing import Any, NoReturn

from fftgc.arrays.adapter import Adapter, Array
from fftgc.contract import Queue
from fftgc.layout import Layout
from fftgc.lifetime.handle import Routine
from fftgc.run.bound import Call, gpu_call
from fftgc.run.job import Job
from fftgc.run.results import allocate, maker


class NotReady(Exception):
    """The routine cannot simply be launched any more. Nothing has been written."""


class _Twin:
    """What the compiled call asks of a bound call and of its job."""

    def __init__(self, job: Job, routine: Routine, adapter: Adapter, device: str, dst: Layout) -> None:
        self.routine, self.adapter, self.device, self.dst = routine, adapter, device, dst
        self.allocator, self.drain, self.out_of_memory = job.allocator, job.allocator.drain, job.out_of_memory
        self.make = maker(job.allocator, adapter, dst.shape, dst.dtype, device)

    def ready(self, x: Array) -> Queue | None:
        return self.adapter.ready(x, self.device)

    def new_result(self, x: Array, queue: Queue) -> Array:
        return allocate(self.allocator, self.adapter, self.dst.shape, self.dst.dtype, queue, x)

    def run_on(self, *arguments: Any) -> NoReturn:
        raise NotReady


def call_on_rows(job: Job, adapter: Adapter, device: str, rows: int) -> Call | None:
    """For C-ordered arrays of so many rows. None unless the job's routine is ready and is light."""
    problem, routine = job.problem, job.routine
    if job.backend.compile_gpu_call is None or adapter.gpu_access is None or not routine:
        return None
    if not routine.is_light or (problem.ragged and routine.reserves):  # the copy below ignores a new limit
        return None
    src, dst = (Layout.dense((rows, *each.shape[1:]), each.dtype) for each in (problem.src, problem.dst))
    planned, again = problem.src.shape[0], []
    if problem.ragged:
        routine = copy.copy(routine)
        if rows > planned or not hasattr(routine.execute, "on_rows"):
            return None
        routine.execute = routine.execute.on_rows(rows)
    elif rows > planned:  # it is planned for one half
        again = [((rows - planned) * src.strides[0], (rows - planned) * dst.strides[0])]
    twin = _Twin(job, routine, adapter, device, dst)
    return gpu_call(twin, twin, job, (src, dst, []), problem.overlap == "none", *again)
