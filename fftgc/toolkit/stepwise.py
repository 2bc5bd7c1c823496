"""A program that a Python loop runs, one core or box at a time."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fftgc.contract import TILE, WORK, Core, Execute, Pass, Program, Schedule, View, aligned
from fftgc.layout import offset_of
from fftgc.toolkit.boxes import Box, boxes_of
from fftgc.transform.maps import Table

# (the addresses of the destination, the source and the factors or the response; scale, scratch, queue)
Launch = Callable[[Sequence[int], Any, int, Any], None]


def moves_of(step: Pass) -> Iterator[tuple[Box | Core, list[View]]]:
    """What a pass runs on each slab, with the views of the addresses that a ``Launch`` takes."""
    before, after = boxes_of(step)
    for each in [*before, *[step.core] * bool(step.core), *after]:
        if isinstance(each, Box):
            yield each, [array.view for array in each.arrays]
        elif each and step.load:
            views = [side.tile or side.view for side in (step.store, step.load)]
            yield each, [*views, step.response] if step.response else views


class StepwiseProgram(Program):
    """Its work area holds what lies between passes, then the tiles, then a core's or box's scratch."""

    @abstractmethod
    def core_launch(self, core: Core) -> Launch: ...

    @abstractmethod
    def box_launch(self, box: Box) -> Launch: ...

    @abstractmethod
    def core_needs(self, core: Core) -> tuple[int, int]:
        """The bytes of scratch to lend it, and those that the vendor takes by itself."""

    def box_scratch(self, box: Box) -> int:
        return 0

    @abstractmethod
    def table_address(self, table: Table) -> int: ...

    def needs(self, schedule: Schedule) -> tuple[int, int]:
        most = transient = 0
        for step in schedule.passes:
            scratch, taken = self.core_needs(step.core) if step.core else (0, 0)
            scratch = max([scratch, *map(self.box_scratch, itertools.chain(*boxes_of(step)))])
            most, transient = max(most, step.tile_bytes + scratch), max(transient, taken)
        return aligned(schedule.work_bytes) + most, transient

    def place(self, view: View, schedule: Schedule) -> tuple[int, int]:
        """The view's buffer and offset. Among a call's addresses, that of TILE is 0 and serves the tables."""
        if isinstance(view.buffer, Table):
            return TILE, self.table_address(view.buffer) + view.offset
        if view.buffer == TILE:
            return WORK, aligned(schedule.work_bytes) + view.offset
        return view.buffer, view.offset

    def _moves(self, step: Pass) -> Iterator[tuple[Launch, list[View], bool]]:
        for each, views in moves_of(step):
            yield (
                self.box_launch(each) if isinstance(each, Box) else self.core_launch(each),
                views,
                each.scaled,
            )

    def bind(self, schedule: Schedule) -> Execute:
        tiles_at = aligned(schedule.work_bytes)

        def place(view: View) -> tuple[int, int, tuple[int, ...]]:
            return *self.place(view, schedule), () if view.buffer == TILE else view.hops

        passes = [
            (
                [range(count) for count in step.counts],
                [(launch, list(map(place, views)), scaled) for launch, views, scaled in self._moves(step)],
                tiles_at + step.tile_bytes,
            )
            for step in schedule.passes
        ]

        def execute(
            src: int, dst: int, scale: complex, operands: tuple[int, ...], work: int, queue: Any
        ) -> None:
            bases = src, dst, work, 0, *operands
            for counts, moves, scratch_at in passes:
                if not counts:  # the usual case, in which every microsecond shows
                    for launch, places, scaled in moves:
                        launch(
                            [bases[k] + at for k, at, _ in places],
                            scale if scaled else 1.0,
                            work + scratch_at,
                            queue,
                        )
                    continue
                for slab in itertools.product(*counts):
                    for launch, places, scaled in moves:
                        addresses = [bases[k] + at + offset_of(slab, hops) for k, at, hops in places]
                        launch(addresses, scale if scaled else 1.0, work + scratch_at, queue)

        return execute
