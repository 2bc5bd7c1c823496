"""Transforms whose spectrum is larger or smaller than the signal."""

import functools
import math
from typing import Any

import fftgc
from benchmarks.speed.jobs.libraries import Library, Recipes, Run
from benchmarks.speed.jobs.whole import WholeJob, draft
from fftgc.cli.bench.cases import Case
from fftgc.cli.shapes import Dice


class Padded(WholeJob):
    """Complex cubes, zero-padded to twice their sides."""

    @classmethod
    def draw(cls, dice: Dice, elements: int, turn: int) -> Case:
        elements //= 4  # the result has eight times as many
        side = min(128, (elements / 2) ** (1 / 3))
        sides = dice.sides(dice.between(side / 2, side), 3)
        shape = (dice.batch(elements, math.prod(sides)), *sides)
        return draft(shape, 3, "complex64", n=tuple(2 * n for n in sides))

    def reference(self, x: Any) -> Any:
        return self.device.exact.fft.fftn(x, self.options["n"], self.case.dims)

    def plan(self, **options: Any) -> fftgc.Plan:
        return fftgc.plan_fft(self.src, self.case.dims, n=self.options["n"], **options)

    def recipes(self, library: Library) -> Recipes:
        return {
            "padded whole": functools.partial(self._whole, library),
            "axis by axis, last first": functools.partial(self._by_axis, library, -1),
            "axis by axis, last last": functools.partial(self._by_axis, library, 1),
        }

    def _whole(self, library: Library) -> Run:
        pad = library.padder(library.take(self.src), (self.case.shape[0], *self.options["n"]))
        forward = library.forward(self.case.dims, False)
        return lambda: forward(pad())

    def _by_axis(self, library: Library, order: int) -> Run:
        """Each axis is padded only when its turn comes, so no line of zeros is transformed."""
        x, sizes = library.take(self.src), list(zip(self.case.dims, self.options["n"], strict=True))
        # What a library overwrites is its own padded copy.
        steps = [library.forward((axis,), False, (n,), overwrite=True) for axis, n in sizes[::order]]
        return lambda: functools.reduce(lambda y, step: step(y), steps, x)


class LowModes(WholeJob):
    """The low frequencies of real fields, alternately in two and three dimensions."""

    @classmethod
    def draw(cls, dice: Dice, elements: int, turn: int) -> Case:
        rank = 2 + turn % 2
        side = min(1024, (elements / 2) ** (1 / rank))
        sides, kept = (
            dice.sides(dice.between(side / 4, side), rank),
            dice.choice([2 / 3, 1 / 2, 1 / 4, 1 / 8]),
        )
        modes = tuple(max(2, round(n * kept)) for n in sides)
        return draft((dice.batch(elements, math.prod(sides)), *sides), rank, modes=modes)

    def reference(self, x: Any) -> Any:
        return self._cut_all(self.device.exact, self.device.exact.fft.rfftn(x, None, self.case.dims))

    def plan(self, **options: Any) -> fftgc.Plan:
        return fftgc.plan_rfft(self.src, self.case.dims, modes=self.options["modes"], **options)

    def recipes(self, library: Library) -> Recipes:
        return {
            "cut afterwards": functools.partial(self._whole, library),
            "axis by axis": functools.partial(self._by_axis, library),
        }

    def _cut(self, xp: Any, y: Any, axis: int) -> Any:
        modes, before = self.options["modes"][axis - 1], (slice(None),) * axis
        if axis == self.case.dims[-1]:
            return y[..., : modes // 2 + 1]
        low, high = slice((modes + 1) // 2), slice(y.shape[axis] - modes // 2, None)
        return xp.concatenate([y[*before, low], y[*before, high]], axis)

    def _cut_all(self, xp: Any, y: Any) -> Any:
        for axis in reversed(self.case.dims):
            y = self._cut(xp, y, axis)
        return y

    def _whole(self, library: Library) -> Run:
        x, forward = library.take(self.src), library.forward(self.case.dims, True)
        return lambda: self._cut_all(library.xp, forward(x))

    def _by_axis(self, library: Library) -> Run:
        """Each axis is cut at once, so the later ones have fewer lines to transform."""
        x, dims = library.take(self.src), self.case.dims[::-1]
        steps = {axis: library.forward((axis,), axis == dims[0], overwrite=axis != dims[0]) for axis in dims}

        def run() -> Any:
            y = x
            for axis, forward in steps.items():
                y = self._cut(library.xp, forward(y), axis)
            return y

        return run
