"""Cosine transforms of types 2 and 3."""

import functools
import importlib
import math
from typing import Any

import numpy as np

import fftgc
from benchmarks.speed.jobs.libraries import Library, Recipes, Run
from benchmarks.speed.jobs.whole import WholeJob, draft
from fftgc.cli.bench.cases import Case
from fftgc.cli.bench.forms import Job
from fftgc.cli.shapes import Dice

RANKS = {"rows": 1, "2-D": 2, "3-D": 3}


def draw(dice: Dice, elements: int, rank: int, type: int) -> Case:
    """A batch of rows, or one large array of that rank."""
    if rank == 1:
        n = dice.length(dice.between(64, 8192))
        return draft((dice.batch(elements, n), n), 1, type=type)
    while not elements / 2 <= math.prod(sides := dice.sides(elements ** (1 / rank), rank)) <= 1.5 * elements:
        pass
    return draft(sides, rank, type=type)


def _matrix(n: int, type: int) -> np.ndarray:
    index = np.arange(n)
    second = 2 * np.cos(np.pi * np.outer(index, 2 * index + 1) / (2 * n))
    return second if type == 2 else second.T * np.where(index, 1, 0.5)


class Cosine(WholeJob):
    @classmethod
    def draw(cls, dice: Dice, elements: int, turn: int) -> Case:
        return draw(dice, elements, 3, type=2 + turn % 2)

    def reference(self, x: Any) -> Any:
        fft = importlib.import_module("scipy.fft" if self.device.exact is np else "cupyx.scipy.fft")
        return fft.dctn(x, self.options["type"], axes=self.case.dims)

    def plan(self, **options: Any) -> fftgc.Plan:
        return fftgc.plan_dct(self.src, self.case.dims, type=self.options["type"], **options)

    def recipes(self, library: Library) -> Recipes:
        ways = {"dctn": self._ready_made} if library.has_dct else {}
        if library.multiplies_matrices:
            ways["matrix products"] = self._products
        return {name: functools.partial(way, library) for name, way in ways.items()}

    def _ready_made(self, library: Library) -> Run:
        return functools.partial(library.module.dctn, self.src, self.options["type"], axes=self.case.dims)

    def _products(self, library: Library) -> Run:
        """For the sides of a cube, a GPU multiplies by the transform's matrix faster than it permutes."""
        x, shape, type = library.take(self.src), self.case.shape, self.options["type"]
        *outer, last = self.case.dims
        left = {axis: library.take(self.single(_matrix(shape[axis], type))) for axis in outer}
        right = library.take(self.single(_matrix(shape[last], type).T))

        def run() -> Any:
            y = x.reshape(-1, shape[last]) @ right
            for axis, matrix in left.items():
                batch = (math.prod(shape[:axis]),) if axis else ()
                y = matrix @ y.reshape(*batch, shape[axis], -1)
            return y.reshape(shape)

        return run

    def vkfft(self) -> Job:
        from pyvkfft.cuda import VkFFTApp

        case, type = self.case, self.options["type"]
        app = VkFFTApp(case.shape, np.float32, axes=case.dims, inplace=False, norm=1, dct=type)
        return Job(functools.partial(app.fft, self.src, self.dst))

    def ducc0(self) -> Job:
        from ducc0.fft import dct

        case = self.case
        return Job(
            functools.partial(dct, self.src, self.options["type"], case.dims, 0, self.dst, case.workers)
        )
