"""One-shots on fused kernels, which share a handle between all the numbers of rows in an *octave*.

A fused pass takes milliseconds to plan and load. So the schedule is planned for the next power of two, and
each call gives its kernels the true number of rows. fftgc/planner/ragged.py says which schedules allow that.
"""

import functools
import math
from typing import Any

from fftgc.arrays.adapter import Adapter, Array
from fftgc.contract import Queue
from fftgc.layout import Layout, Shape
from fftgc.planner.schedule import schedule
from fftgc.run.batch_call import BatchCall, is_round
from fftgc.run.job import Caller
from fftgc.run.operation import Operation
from fftgc.run.operator import Operator
from fftgc.run.ways import LIMIT_SHARE

LEAST_ELEMENTS = 1 << 19  # of every array in an octave, for it to be worth a compile
# From this size on, the kernels outlast the checks in Python, which a call planned as it is would be spared.
LEAST_IF_ROUND = 1 << 23


def is_for_octave(shape: Shape) -> bool:
    """Powers of two are planned as they are, and so share their handles with plans."""
    rows = shape[0]
    if not is_round(rows):
        return True
    return rows & (rows - 1) != 0 and type(size := math.prod(shape)) is int and size >= LEAST_IF_ROUND


class Octave(BatchCall):
    effort = "ragged"

    def __init__(self, whole: Operation, adapter: Adapter, stored: Layout, most: int, rows: int) -> None:
        super().__init__(whole, adapter, stored, most, rows)
        self._works: dict[bool, int | None] = {}

    @staticmethod
    @functools.lru_cache(1024)
    def group_of(shape: Shape) -> int | None:
        most = 1 << shape[0].bit_length()
        return most if is_for_octave(shape) and most // 2 * math.prod(shape[1:]) >= LEAST_ELEMENTS else None

    @classmethod
    def like(cls, whole: Operator, adapter: Adapter, stored: Layout, most: int) -> "Octave | None":
        op = whole.op
        if op.backend.rules.fuser is None:
            return None
        call = cls(op, adapter, stored, most, most)
        # Where a plan would take slabs to keep its work area small, a call takes several pieces.
        work, room = call._work(whole.inplace), 2 * op.allocator.budget.device.slab_bytes
        if work is not None and work > room:
            call = cls(op, adapter, stored, most, max(2, most >> (work // room).bit_length()))
        return None if call._work(whole.inplace) is None else call

    def _work(self, in_place: bool) -> int | None:
        """The bytes of the work area. None if there is no schedule that takes any number of rows."""
        if in_place not in self._works:
            op, (src, dst), found = self.op, self.layouts, None
            if not in_place or (src == dst and op.input == op.output):
                found = schedule(self.job(in_place).problem, op.backend.rules)
            self._works[in_place] = found.work_bytes if found and found.piece else None
        return self._works[in_place]

    def takes(self, in_place: bool) -> bool:
        """Under a low limit the array is planned as it is, since it can then be cut into slabs."""
        work = self._work(in_place)
        return work == 0 or (work is not None and work <= 2 * self.op.allocator.budget.limit // LIMIT_SHARE)

    def launch(self, x: Array, out: Any, src: int, rows: int, scale: Any, queue: Queue) -> Array | None:
        adapter, job = self.adapter, self.job(out is x)
        if job.is_refused(queue):
            return None
        if out is None:
            out = self.result(x, rows, queue)
        dst = adapter.address(out)
        if not queue.capture and job.run_if_ready(src, dst, scale, (), None, queue, None, rows):
            return out
        return out if job.run_rows(Caller(adapter, queue, None), src, dst, scale, rows) else None
