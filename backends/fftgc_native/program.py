"""Hands a schedule to the compiled executor: its cores as stages, and its passes as a routine."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from fftgc.contract import Core, Execute, Pass, Program, Queue, Schedule, View, aligned
from fftgc.layout import Shape
from fftgc.toolkit.boxes import Box, boxes_of
from fftgc.transform.maps import Table
from fftgc_native.upcoming import upcoming

# No machine addresses this many bytes, and the executor's 64-bit arithmetic is safe below it.
_ADDRESSABLE = 1 << 52
# Bringing a work area runs enough Python to slow a transform that fits the caches by a tenth. So a call
# takes a small one by itself: from the stack, which is not counted, or up to a limit from the heap.
_STACK_BYTES, _OWN_BYTES = 128 << 10, 1 << 20
_MOST_TRIED = 16 << 20  # a program of up to this size may be committed only to see what it holds
_TABLE = -1  # as in executor/routine.h


class _Pass(NamedTuple):
    """As in executor/routine.h, without the moves."""

    counts: Shape
    workers: int
    threads: int
    tile_bytes: int
    worker_bytes: int


class _Run(NamedTuple):
    """How a schedule is shared out among threads, and the bytes that a call then takes."""

    schedule: Schedule
    passes: list[_Pass]
    area: int
    transient: int  # the vendor's own scratch
    data: int  # that the largest pass goes through


def _bytes(view: View) -> int:
    return math.prod(view.shape) * view.dtype.itemsize


def _data_bytes(step: Pass) -> int:
    load, store = step.load or step.store, step.store
    return math.prod(step.counts) * max(_bytes(load.tile or load.view), _bytes(store.tile or store.view))


class ExecutorProgram(Program):
    """Its ``parts`` are cores, each with the number of its stage."""

    def __init__(self, schedules: Iterable[Schedule], queue: Queue, executor: Any, isa: str) -> None:
        super().__init__(schedules, queue)
        self.parts = {core: stage for stage, core in enumerate(self.parts)}
        self._executor = executor
        self._stages: Any = None
        self._last: _Run | None = None
        largest = max([core.size * core.itemsize for core in self.parts], default=0)
        if largest > _ADDRESSABLE:
            self.least = self.held = largest
            return
        self._stages = executor.Program(self.parts, isa)
        self._beside_stages = self.objects + sum([table.nbytes for table in self.tables])
        least, most, self.passing = self._stages.bounds()
        self.least, self.held = least + self._beside_stages, most + self._beside_stages

    def parts_of(self, core: Core) -> list[Core]:
        return [core.undirected()]

    def _shared_out(self, schedule: Schedule) -> _Run:
        """Each thread has its own tile and scratch. The vendor keeps one pass's scratch during the next."""
        if (last := self._last) is not None and last.schedule is schedule:
            return last
        passes, area, transient, data = [], 0, 0, 0
        for step in schedule.passes:
            core, workers, nbytes = step.core, 1, _data_bytes(step)
            if core and core.threads == 1 and step.counts:
                workers = self._executor.threads_worth_waking(
                    min(step.threads, math.prod(step.counts)), nbytes
                )
            scratch, taken = (
                self._stages.stage_needs(self.parts[core.undirected()], core.backward) if core else (0, 0)
            )
            each = self._executor.scratch_of_threads(workers, step.tile_bytes + scratch) // workers
            passes.append(
                _Pass(step.counts, workers, step.threads if workers == 1 else 1, step.tile_bytes, each)
            )
            area, transient, data = max(area, workers * each), transient + workers * taken, max(data, nbytes)
        run = self._last = _Run(schedule, passes, aligned(schedule.work_bytes) + area, transient, data)
        return run

    def needs(self, schedule: Schedule) -> tuple[int, int]:
        if self._stages is None:
            return 0, 0
        _, _, area, transient, _ = self._shared_out(schedule)
        if area > _OWN_BYTES:
            return area, transient
        return 0, area * (area > _STACK_BYTES) + transient

    def lowest_limit(self, schedule: Schedule) -> int:
        """oneMKL has no query for what a descriptor holds, and the bound on that is loose."""
        if not self.least < self.held <= _MOST_TRIED:
            return super().lowest_limit(schedule)
        try:
            self.commit()
            return super().lowest_limit(schedule)
        finally:
            self.destroy()

    def commit(self) -> None:
        if self._stages is None:
            raise MemoryError(f"no array can have {self.least} bytes")
        if self.tables:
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

        _, shares, area, _, data = self._shared_out(schedule)
        self._last = None
        passes = []
        for step, share in zip(schedule.passes, shares, strict=True):
            before, after = boxes_of(step)
            moves = list(map(moved, before))
            if (core := step.core) and step.load:
                views = [step.store.tile or step.store.view, step.load.tile or step.load.view, step.response]
                places = [self._place(view) for view in views if view]
                moves.append((places, self.parts[core.undirected()], core.outer, core.backward, core.scaled))
            touched = [(self._place(view), *runs) for view, *runs in upcoming(step, self._executor.L2_BYTES)]
            passes.append(([*moves, *map(moved, after)], touched, *share))
        own = area * (area <= _OWN_BYTES)
        execute: Execute = self._stages.routine(
            passes, aligned(schedule.work_bytes), own, data, tuple(schedule.piece or ())
        )
        return execute

    def destroy(self) -> None:
        self.tables = dict.fromkeys(self.tables)
        if self._stages is not None:
            self._stages.destroy()
