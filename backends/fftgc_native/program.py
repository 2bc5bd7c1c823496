"""Hands a schedule to the compiled executor: its cores as stages, and its passes as a routine."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from fftgc.contract import Core, Execute, Pass, Program, Queue, Schedule, View, aligned
from fftgc.layout import Shape
from fftgc.toolkit.boxes import Box, boxes_of
from fftgc.transform.maps import Table

# No machine addresses this many bytes, and the executor's 64-bit arithmetic is safe below it.
_ADDRESSABLE = 1 << 52
# Borrowing a work area runs enough Python to slow a transform that fits the caches by a tenth. So a call
# takes a small one by itself: from the stack, or up to a limit from the heap, which is then counted as held.
_STACK_BYTES, _OWN_BYTES = 128 << 10, 1 << 20
_SMALL_TRANSIENT = 64 << 10  # less scratch of the vendor's is likewise counted as held
_THREAD_SHARE = 384 << 10  # as in executor/stage.h
_TABLE = -1  # as in executor/routine.h


class _Pass(NamedTuple):
    """As in executor/routine.h."""

    counts: Shape
    workers: int
    threads: int
    tile_bytes: int
    worker_bytes: int
    transient: int
    moves: list[tuple[Any, ...]]


def _bytes(view: View) -> int:
    return math.prod(view.shape) * view.dtype.itemsize


def _data_bytes(step: Pass) -> int:
    return math.prod(step.counts) * max(
        _bytes(side.tile or side.view) for side in (step.load, step.store) if side
    )


class ExecutorProgram(Program):
    parts: dict[Any, Any]  # each with the number of its stage

    def __init__(self, schedules: Iterable[Schedule], queue: Queue, executor: Any, isa: str) -> None:
        super().__init__(schedules, queue)
        self.parts = {core: stage for stage, core in enumerate(self.parts)}
        self._stages: Any = None
        largest = max([_data_bytes(step) for schedule in self.schedules for step in schedule.passes])
        if largest > _ADDRESSABLE:
            self.least = self.held = largest
            return
        self._stages = executor.Program(self.parts, isa)
        areas, transients = zip(*map(self._totals, self.schedules), strict=True)
        self._own = max([0, *(area for area in areas if _STACK_BYTES < area <= _OWN_BYTES)])
        kept_by_vendor = max([0, *(each for each in transients if each < _SMALL_TRANSIENT)])
        self._beside_stages = self._own + kept_by_vendor + sum(table.nbytes for table in self.tables)
        self.least, self.held = (bound + self._beside_stages for bound in self._stages.bounds())

    def parts_of(self, core: Core) -> list[Core]:
        return [core._replace(op="r2c" if core.op == "c2r" else core.op, backward=False, scaled=False)]

    def _stage(self, core: Core) -> Any:
        return self.parts[self.parts_of(core)[0]]

    def _shared_out(self, step: Pass) -> _Pass:
        """Among threads, each with its own tile and scratch."""
        core, workers = step.core, 1
        if core and core.threads == 1 and step.counts:
            workers = max(1, min(step.threads, math.prod(step.counts), _data_bytes(step) // _THREAD_SHARE))
        scratch, transient = self._stages.stage_needs(self._stage(core), core.backward) if core else (0, 0)
        threads = step.threads if workers == 1 else 1
        return _Pass(
            step.counts, workers, threads, step.tile_bytes, step.tile_bytes + scratch, workers * transient, []
        )

    def _totals(self, schedule: Schedule) -> tuple[int, int]:
        """The vendor keeps one pass's scratch during the next."""
        passes = [self._shared_out(step) for step in schedule.passes]
        area = aligned(schedule.work_bytes) + max([step.workers * step.worker_bytes for step in passes])
        return area, sum([step.transient for step in passes])

    def needs(self, schedule: Schedule) -> tuple[int, int]:
        if self._stages is None:
            return 0, 0
        area, transient = self._totals(schedule)
        return area * (area > max(_STACK_BYTES, self._own)), transient * (transient >= _SMALL_TRANSIENT)

    def commit(self) -> None:
        if self._stages is None:
            raise MemoryError(f"no array can have {self.least} bytes")
        self.tables = {table: table.values() for table in self.tables}
        self.held = self._stages.commit() + self._beside_stages

    def _place(self, view: View) -> tuple[int, int, Shape]:
        if isinstance(view.buffer, Table):
            values: Any = self.tables[view.buffer]
            return _TABLE, values.ctypes.data + view.offset, view.hops
        return view.buffer, view.offset, view.hops

    def bind(self, schedule: Schedule) -> Execute:
        def moved(box: Box) -> tuple[Any, ...]:
            return [self._place(array.view) for array in box.arrays], box

        passes = [self._shared_out(step) for step in schedule.passes]
        for step, shared in zip(schedule.passes, passes, strict=True):
            before, after = boxes_of(step)
            shared.moves.extend(map(moved, before))
            if (core := step.core) and step.load:
                views = [step.store.tile or step.store.view, step.load.tile or step.load.view, step.response]
                places = [self._place(view) for view in views if view]
                shared.moves.append((places, self._stage(core), core.backward, core.scaled))
            shared.moves.extend(map(moved, after))
        area = self._totals(schedule)[0]
        own = area * (area <= max(_STACK_BYTES, self._own))
        data = max(map(_data_bytes, schedule.passes))
        execute: Execute = self._stages.routine(passes, aligned(schedule.work_bytes), own, data)
        return execute

    def destroy(self) -> None:
        self.tables = dict.fromkeys(self.tables)
        if self._stages is not None:
            self._stages.destroy()
