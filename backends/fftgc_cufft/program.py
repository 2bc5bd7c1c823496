"""A schedule's cuFFT plans and kernels, committed in one context."""

import threading
from typing import Any

from cuda.bindings import driver

from fftgc.backend import Program, Schedule
from fftgc.stack import with_stack
from fftgc_cufft import sentinel
from fftgc_cufft.chirp import Chirp, ChirpTable
from fftgc_cufft.rules import CufftRules
from fftgc_cufft.stages import Recipe, Stage, aligned
from fftgc_cufft.vendor import VendorPlan

KERNEL_BYTES = 1 << 16  # the code of a transform kernel, which has no tables
_BUFFERS = {"src": 0, "dst": 1, "work": 2}
_measuring = threading.RLock()  # free memory is the whole device's, so commits take turns


def _free_bytes() -> int:
    return int(driver.cuMemGetInfo()[1] or 0)


class CufftProgram(Program):
    """The work area holds the spectrum between passes, then a pass's own scratch, then cuFFT's."""

    def __init__(self, schedule: Schedule, queue: Any, rules: CufftRules) -> None:
        super().__init__(schedule, queue)
        self._recipes = [[Recipe(step, schedule.problem, rules) for step in steps] for steps in schedule[1:]]
        everything = self._recipes[0] + self._recipes[1]
        self._plans: dict[Any, Any] = {
            shape: ChirpTable(shape, queue.stream) if isinstance(shape, Chirp) else VendorPlan(shape)
            for recipe in everything
            for shape in recipe.shapes
        }
        self.stalls = bool(self._plans)
        self._scratch_at = aligned(schedule.work_bytes(False)), aligned(schedule.work_bytes(True))
        self._stages: list[list[tuple[Stage, int, int, bool]]] = []
        # The plan, in a direction that is one cuFFT call and nothing else.
        self._only = [
            self._plans[r[0].shapes[0]] if len(r) == 1 and r[0].one_call else None for r in self._recipes
        ]
        code = 1024 + KERNEL_BYTES * sum(step.route == "kernel" for step in schedule.forward)
        bounds = [shape.table_bounds() for shape in self._plans]
        self.least = code + sum(least for least, _ in bounds)
        self.held = code + sum(most for _, most in bounds)
        self._size_work()

    def _size_work(self) -> None:
        def need(recipe: Recipe) -> int:
            return recipe.scratch + max((self._plans[shape].work for shape in recipe.shapes), default=0)

        forward, backward = (max(map(need, recipes), default=0) for recipes in self._recipes)
        self.work = self._scratch_at[0] + forward, self._scratch_at[1] + backward

    def estimate(self) -> int:
        return with_stack(self._estimate)

    def _estimate(self) -> int:
        try:
            with self.queue.current():
                for plan in self._plans.values():
                    plan.commit(sizing_only=True)
            self._size_work()
            return super().estimate()
        finally:
            self.destroy()

    def commit(self) -> None:
        with_stack(self._commit)

    def _commit(self) -> None:
        with self.queue.current():
            with _measuring:
                sentinel.prepare(self.queue.scope)
                before = _free_bytes()
                for plan in self._plans.values():
                    plan.commit()
                # The driver takes memory in 2 MiB pages, and other threads allocate too.
                self.held = min(max(before - _free_bytes(), self.least), self.held)
            self._size_work()
            self._stages = [[self._stage(recipe) for recipe in recipes] for recipes in self._recipes]

    def _stage(self, recipe: Recipe) -> tuple[Stage, int, int, bool]:
        stage, step = recipe.build(*(self._plans[shape] for shape in recipe.shapes)), recipe.step
        return stage, _BUFFERS[step.src], _BUFFERS[step.dst], step.scaled

    def execute(
        self, src: Any, dst: Any, backward: bool, scale: float, response: Any, work: Any, queue: Any
    ) -> None:
        if scale == 1 and (only := self._only[backward]):
            return only.execute(src, dst, 1 if backward else -1, work, queue.stream)
        buffers = src, dst, work
        scratch = work + self._scratch_at[backward] if work else 0
        for stage, source, target, scaled in self._stages[backward]:
            stage(
                buffers[source],
                buffers[target],
                scale if scaled else 1.0,
                response or 0,
                scratch,
                queue.stream,
            )

    def quiet(self) -> bool:
        if not self._plans or not self.queue.alive():
            return True
        if not self.queue.idle():
            return False
        with self.queue.current():
            sentinel.wait_for_device(self.queue.scope)  # for the streams that fftgc has never seen
        return True

    def destroy(self) -> None:
        if not self._plans or not self.queue.alive():
            return
        with self.queue.current():
            self._destroy(list(self._plans.values()))

    def _destroy(self, plans: list[VendorPlan | ChirpTable]) -> None:
        """One failure does not spare the rest."""
        if plans:
            try:
                plans[0].destroy()
            finally:
                self._destroy(plans[1:])
