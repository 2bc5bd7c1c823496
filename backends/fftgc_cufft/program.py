"""The cuFFT plans, kernels and tables of some schedules, committed in one context."""

import functools
import math
import threading
from collections.abc import Iterable
from typing import Any

from cuda.bindings import driver

from fftgc.contract import INPUT, OUTPUT, WORK, Core, Execute, Pass, Schedule, aligned
from fftgc.devices.cuda import CudaQueue
from fftgc.toolkit.boxes import Box
from fftgc.toolkit.stack import with_stack
from fftgc.toolkit.stepwise import Launch, StepwiseProgram, moves_of
from fftgc.transform.maps import Table
from fftgc_cufft import launcher, ragged, sentinel
from fftgc_cufft.boxes import box_call, box_launch, is_one_call
from fftgc_cufft.calls import Call, Place
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.modules import FusedKernels
from fftgc_cufft.stages import Recipe
from fftgc_cufft.tables import DeviceTable
from fftgc_cufft.vendor import VendorPlan

_measuring = threading.RLock()  # free memory is the whole device's, so commits take turns


def _free_bytes() -> int:
    return int(driver.cuMemGetInfo()[1] or 0)


class CufftProgram(StepwiseProgram):
    """The scratch of a core is that of its stage, and then cuFFT's work area."""

    queue: CudaQueue

    def __init__(self, schedules: Iterable[Schedule], queue: Any, chip: Chip) -> None:
        self._recipe = functools.cache(functools.partial(Recipe, chip=chip))
        super().__init__(schedules, queue)
        self._resources: dict[Any, Any] = {
            part: DeviceTable(part, queue.stream)
            if isinstance(part, Table)
            else VendorPlan(part, launcher.compiled())
            for part in [*self.parts, *self.tables]
        }
        self._kernels = FusedKernels(self.schedules, chip)
        if self._kernels.launches:
            self._resources[FusedKernels] = self._kernels
        self._bound: dict[Schedule, Execute] = {}
        self.stalls = bool(self._resources)
        self._bound_sizes()

    def _bound_sizes(self) -> None:
        bounds = [resource.bounds() for resource in self._resources.values()]
        self.least = self.objects + sum(least for least, _ in bounds)
        self.held = self.objects + sum(most for _, most in bounds)

    def parts_of(self, core: Core) -> list[Any]:
        return [] if core.fusion else self._recipe(core).parts

    def serves(self, schedule: Schedule) -> bool:
        fused = [run for run in schedule.launches() if run[0].fusion]
        return all(run in self._kernels.launches for run in fused) and super().serves(schedule)

    def core_needs(self, core: Core) -> tuple[int, int]:
        if core.fusion:
            return 0, 0
        recipe = self._recipe(core)
        return recipe.scratch + max((self._resources[part].work for part in recipe.parts), default=0), 0

    def estimate(self, schedule: Schedule) -> int:
        return with_stack(self._estimate, schedule)

    def _estimate(self, schedule: Schedule) -> int:
        try:
            with self.queue.current():
                for resource in self._resources.values():
                    resource.commit(sizing_only=True)
            return super().estimate(schedule)
        finally:
            self.destroy()

    def commit(self) -> None:
        with_stack(self._commit)

    def _commit(self) -> None:
        self.queue.watch()
        with self.queue.current():
            if self._kernels.launches:  # before the lock, so that other threads need not wait for a compile
                self._kernels.compile()
                self._bound_sizes()
            with _measuring:
                sentinel.prepare(self.queue.scope)
                before = _free_bytes()
                for resource in self._resources.values():
                    resource.commit()
                # The driver takes memory in 2 MiB pages, and other threads allocate too.
                self.held = min(max(before - _free_bytes(), self.least), self.held)
            # This compiles the general kernels now, while a refusal can still lead to a fallback.
            self._bound = {schedule: self._bind(schedule) for schedule in self.schedules}

    def table_address(self, table: Table) -> int:
        return int(self._resources[table].address)

    def _core_calls(self, core: Core, src: Place, dst: Place, scratch: Place) -> list[Call]:
        recipe = self._recipe(core)
        return recipe.calls(src, dst, scratch, *[self._resources[part] for part in recipe.parts])

    def core_launch(self, core: Core) -> Launch:
        execute = launcher.prepare(self._core_calls(core, (INPUT, 0), (OUTPUT, 0), (WORK, 0)))
        return lambda at, scale, scratch, queue: execute(at[1], at[0], scale, (), scratch, queue)

    def box_launch(self, box: Box) -> Launch:
        return box_launch(box)

    def bind(self, schedule: Schedule) -> Execute:
        return self._bound.get(schedule) or with_stack(self._bind_anew, schedule)

    def _bind_anew(self, schedule: Schedule) -> Execute:
        with self.queue.current():
            return self._bind(schedule)

    def _calls_of(self, step: Pass, schedule: Schedule) -> list[Call] | None:
        """All that a pass launches. None leaves it to the Python loop, as suits one of many large slabs."""
        if math.prod(step.counts) > 1:
            return None
        calls: list[Call] = []
        scratch = WORK, aligned(schedule.work_bytes) + step.tile_bytes
        for each, views in moves_of(step):
            places = [self.place(view, schedule) for view in views]
            if isinstance(each, Box):
                found: list[Call] | None = [box_call(each, places)] if is_one_call(each) else None
            else:
                found = self._core_calls(each, places[1], places[0], scratch)
            if found is None:
                return None
            calls += found
        return calls

    def _bind(self, schedule: Schedule) -> Execute:
        """One list of launches, unless some pass needs the Python loop."""
        fused = functools.partial(self._kernels.calls, place=functools.partial(self.place, schedule=schedule))
        if schedule.piece:
            launches = [each for run in schedule.launches() for each in fused(run)]
            return ragged.in_pieces(schedule.piece, launches, launcher.prepare)
        parts: list[Execute] = []
        waiting: list[Call] = []
        for run in schedule.launches():
            calls = [call for call, _ in fused(run)] if run[0].fusion else self._calls_of(run[0], schedule)
            if calls is not None:
                waiting += calls
                continue
            if waiting:
                parts.append(launcher.prepare(waiting))
                waiting = []
            parts.append(super().bind(schedule._replace(passes=run)))
        if waiting:
            parts.append(launcher.prepare(waiting))

        def execute(*arguments: Any) -> None:
            for part in parts:
                part(*arguments)

        return parts[0] if len(parts) == 1 else execute

    def quiet(self) -> bool:
        if not self._resources or not self.queue.alive():
            return True
        if not self.queue.idle():
            return False
        with self.queue.current():
            sentinel.wait_for_device(self.queue.scope)  # for the streams that are not watched
        return True

    def destroy(self) -> None:
        if not self._resources or not self.queue.alive():
            return
        with self.queue.current():
            self._destroy(list(self._resources.values()))

    def _destroy(self, resources: list[VendorPlan | DeviceTable | FusedKernels]) -> None:
        """One failure does not spare the rest."""
        if resources:
            try:
                resources[0].destroy()
            finally:
                self._destroy(resources[1:])
