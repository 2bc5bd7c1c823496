"""The operator of parallel MRI: an image times each coil's map, a centred transform, and a sampling mask."""

import functools
import math
import operator
from typing import Any

import numpy as np

import fftgc
from benchmarks.speed.jobs.libraries import Library, Recipes, Run
from benchmarks.speed.jobs.whole import WholeJob, draft
from fftgc.cli.bench.cases import Case
from fftgc.cli.devices import Device
from fftgc.cli.shapes import Dice

_AXES = (1, 2)  # of the coils' images


def _phases(n: int) -> tuple[np.ndarray, np.ndarray]:
    """What to multiply by before and after a transform, in place of the two shifts.

    With c = n // 2 and w the root of unity, the centred transform sums x[j] w^((j - c)(k - c)), and that
    power is w^(-c j) w^(j k) w^(-c (k - c)).
    """
    index, centre = np.arange(n), n // 2
    before, after = (np.exp(2j * np.pi * (centre * each % n) / n) for each in (index, index - centre))
    return before, after


class Mri(WholeJob):
    """``A``, from an image to the samples of every coil."""

    def __init__(self, device: Device, case: Case) -> None:
        super().__init__(device, case)
        self.coils = device.noise((self.options["coils"], *case.shape), case.dtype, seed=1)
        self.mask = device.noise(case.shape, "float32", seed=2) > 0.4

    @classmethod
    def draw(cls, dice: Dice, elements: int, turn: int) -> Case:
        side = min(512, math.isqrt(elements // 16))
        sides = dice.sides(dice.between(side / 2, side), 2)
        return draft(sides, 2, "complex64", coils=max(4, dice.batch(elements // 2, math.prod(sides))))

    def operand_bytes(self) -> int:
        return int(self.coils.nbytes + self.mask.nbytes)

    def reference(self, x: Any) -> Any:
        fft = self.device.exact.fft
        images = fft.ifftshift(self.device.double(self.coils) * x, _AXES)
        return fft.fftshift(fft.fftn(images, None, _AXES, "ortho"), _AXES) * self.device.get(self.mask)

    def plan(self, **options: Any) -> fftgc.Plan:
        transform = fftgc.plan_fft(self.coils, _AXES, centered=True, norm="ortho", **options)
        sample = fftgc.plan_multiply(self.coils, self.mask, **options)
        return sample @ transform @ fftgc.plan_multiply(self.src, self.coils, **options)

    def recipes(self, library: Library) -> Recipes:
        return {
            "fftshift": functools.partial(self._shifting, library),
            "shifts as phases": functools.partial(self._phased, library),
        }

    def _shifting(self, library: Library) -> Run:
        x, coils = library.take(self.src), library.take(self.coils)
        mask, shift = library.take(self._weights(self.case.size**-0.5)), library.shift
        forward = library.forward(_AXES, False, overwrite=True)
        return lambda: operator.imul(shift(forward(shift(coils * x, _AXES, inverse=True)), _AXES), mask)

    def _phased(self, library: Library) -> Run:
        after = np.outer(*(_phases(n)[1] for n in self.case.shape))
        x, coils = library.take(self.src), library.take(self._phased_coils())
        mask = library.take(self._weights(after * self.case.size**-0.5))
        forward = library.forward(_AXES, False, overwrite=True)
        return lambda: operator.imul(forward(coils * x), mask)

    def _phased_coils(self) -> Any:
        return self.coils * self.single(np.outer(*(_phases(n)[0] for n in self.case.shape)))

    def _weights(self, factor: Any) -> Any:
        """The mask times a number or a NumPy array."""
        return self.mask * self.single(np.broadcast_to(factor, self.case.shape).copy())


class MriNormal(Mri):
    """``A.H @ A``, from an image to an image, as an iterative reconstruction applies it."""

    def reference(self, x: Any) -> Any:
        fft = self.device.exact.fft
        images = fft.fftshift(
            fft.ifftn(fft.ifftshift(super().reference(x), _AXES), None, _AXES, "ortho"), _AXES
        )
        return (images * self.device.double(self.coils).conj()).sum(0)

    def plan(self, **options: Any) -> fftgc.Plan:
        p = super().plan(**options)
        return p.H @ p

    def recipes(self, library: Library) -> Recipes:
        return {"shifts as phases": functools.partial(self._phased, library)}

    def _phased(self, library: Library) -> Run:
        # The phases after the transform cancel those before its inverse.
        phased = self._phased_coils()
        x, coils, conjugates = map(library.take, (self.src, phased, phased.conj()))
        mask = library.take(self._weights(1 / self.case.size))
        forward, backward = library.forward(_AXES, False, overwrite=True), library.backward(_AXES, False)
        return lambda: operator.imul(backward(operator.imul(forward(coils * x), mask)), conjugates).sum(0)
