"""The cuFFT plans, kernels and tables of some schedules, committed in one context."""

import functools
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from cuda.bindings import driver

from fftgc.contract import INPUT, OUTPUT, Core, Execute, Schedule
from fftgc.toolkit.boxes import Box
from fftgc.toolkit.stack import with_stack
from fftgc.toolkit.stepwise import Launch, StepwiseProgram
from fftgc.transform.maps import Table
from fftgc_cufft import sentinel
from fftgc_cufft.boxes import box_launch
from fftgc_cufft.stages import Recipe
from fftgc_cufft.tables import DeviceTable
from fftgc_cufft.vendor import VendorPlan

KERNEL_BYTES = 1 << 16  # the code of a transform kernel, which has no tables
_measuring = threading.RLock()  # free memory is the whole device's, so commits take turns


def _free_bytes() -> int:
    return int(driver.cuMemGetInfo()[1] or 0)


class CufftProgram(StepwiseProgram):
    """The scratch of a core is that of its stage, and then cuFFT's work area."""

    def __init__(self, schedules: Iterable[Schedule], queue: Any, shared_bytes: int) -> None:
        self._recipe = functools.cache(functools.partial(Recipe, shared_bytes=shared_bytes))
        super().__init__(schedules, queue)
        self._resources: dict[Any, Any] = {
            part: DeviceTable(part, queue.stream) if isinstance(part, Table) else VendorPlan(part)
            for part in [*self.parts, *self.tables]
        }
        self._bound: dict[Schedule, Execute] = {}
        self.stalls = bool(self._resources)
        kernels = max(
            sum(bool(self._recipe(core).geometries) for core in each.cores()) for each in self.schedules
        )
        bounds = [resource.bounds() for resource in self._resources.values()]
        self.least = self.objects + KERNEL_BYTES * kernels + sum(least for least, _ in bounds)
        self.held = self.objects + KERNEL_BYTES * kernels + sum(most for _, most in bounds)

    def parts_of(self, core: Core) -> list[Any]:
        return self._recipe(core).parts

    def core_needs(self, core: Core) -> tuple[int, int]:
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
        with self.queue.current():
            with _measuring:
                sentinel.prepare(self.queue.scope)
                before = _free_bytes()
                for resource in self._resources.values():
                    resource.commit()
                # The driver takes memory in 2 MiB pages, and other threads allocate too.
                self.held = min(max(before - _free_bytes(), self.least), self.held)
            # This compiles the kernels now, while a refusal can still lead to a fallback.
            self._bound = {schedule: self._bind(schedule) for schedule in self.schedules}

    def table_address(self, table: Table) -> int:
        return int(self._resources[table].address)

    def core_launch(self, core: Core) -> Launch:
        recipe = self._recipe(core)
        stage = recipe.build(*(self._resources[part] for part in recipe.parts))

        def launch(at: Sequence[int], scale: float, scratch: int, queue: Any) -> None:
            stage(at[1], at[0], scale, at[-1], scratch, queue.stream)

        return launch

    def box_launch(self, box: Box) -> Launch:
        return box_launch(box)

    def bind(self, schedule: Schedule) -> Execute:
        return self._bound.get(schedule) or with_stack(self._bind_anew, schedule)

    def _bind_anew(self, schedule: Schedule) -> Execute:
        with self.queue.current():
            return self._bind(schedule)

    def _bind(self, schedule: Schedule) -> Execute:
        dense = all(
            each.core and each.load and not (each.load.tile or each.store.tile or each.counts)
            for each in schedule.passes
        )
        return self._bind_dense(schedule) if dense else super().bind(schedule)

    def _bind_dense(self, schedule: Schedule) -> Execute:
        """For passes that are nothing but cores.

        A small transform takes no longer than the Python around it.
        """
        stages: list[tuple[Any, ...]] = []
        for load, core, store, response, *_ in schedule.passes:
            assert load and core
            recipe = self._recipe(core)
            stage = recipe.build(*(self._resources[part] for part in recipe.parts))
            places = [
                number for view in (load.view, store.view, response or store.view) for number in view[:2]
            ]
            stages.append((stage, *places, core.scaled))
        scratch_at, direction = schedule.work_bytes, recipe.direction
        alone = len(stages) == 1 and stages[0][1:] == (INPUT, 0, OUTPUT, 0, OUTPUT, 0, True) and stages[0][0]
        only = self._resources[recipe.parts[0]].execute if alone and recipe.one_call else None

        def execute(src: int, dst: int, scale: Any, operands: tuple[int, ...], work: int, queue: Any) -> Any:
            if only and scale == 1.0:
                return only(src, dst, direction, work, queue.stream)
            if alone:
                return alone(src, dst, scale, 0, work + scratch_at, queue.stream)
            bases: Any = src, dst, work, 0, *operands
            for stage, a, a_at, b, b_at, c, c_at, scaled in stages:
                stage(
                    bases[a] + a_at,
                    bases[b] + b_at,
                    scale if scaled else 1.0,
                    bases[c] + c_at,
                    work + scratch_at,
                    queue.stream,
                )

        return execute

    def quiet(self) -> bool:
        if not self._resources or not self.queue.alive():
            return True
        if not self.queue.idle():
            return False
        with self.queue.current():
            sentinel.wait_for_device(self.queue.scope)  # for the streams that fftgc has never seen
        return True

    def destroy(self) -> None:
        if not self._resources or not self.queue.alive():
            return
        with self.queue.current():
            self._destroy(list(self._resources.values()))

    def _destroy(self, resources: list[VendorPlan | DeviceTable]) -> None:
        """One failure does not spare the rest."""
        if resources:
            try:
                resources[0].destroy()
            finally:
                self._destroy(resources[1:])
