"""The power spectrogram of a batch of real signals."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import fftgc
from benchmarks.speed.jobs.libraries import Library, Recipes, Run, Torch
from benchmarks.speed.jobs.whole import WholeJob, draft
from fftgc.api.documentation import Effort
from fftgc.cli.bench.cases import Case
from fftgc.cli.bench.forms import Job
from fftgc.cli.devices import Device
from fftgc.cli.shapes import Dice

_FRAMINGS = [(256, 64), (400, 160), (512, 128), (512, 256), (1024, 256), (2048, 512)]  # window, hop


def _squared_modulus(z: Any) -> Any:
    modulus = abs(z)
    return operator.imul(modulus, modulus)


def _squared_parts(z: Any) -> Any:
    return operator.iadd(z.real * z.real, z.imag * z.imag)


def _squared_parts_in_torch(z: Any) -> Any:
    return z.real.square().addcmul_(z.imag, z.imag)


class Spectrogram(WholeJob):
    def __init__(self, device: Device, case: Case) -> None:
        super().__init__(device, case)
        self.size, self.hop = self.options["window"], self.options["hop"]
        self.window = self.single(np.hanning(self.size))

    @classmethod
    def draw(cls, dice: Dice, elements: int, turn: int) -> Case:
        (window, hop), n = dice.choice(_FRAMINGS), 16000 * dice.between(1, min(30, elements / 32000))
        return draft((dice.batch(elements, n), n), 1, window=window, hop=hop)

    def reference(self, x: Any) -> Any:
        exact = self.device.exact
        starts = exact.arange(0, x.shape[-1] - self.size + 1, self.hop)
        frames = x[:, starts[:, None] + exact.arange(self.size)]
        return abs(exact.fft.rfft(frames * self.device.double(self.window))) ** 2

    def plan(self, **options: Any) -> fftgc.Plan:
        return fftgc.plan_stft(self.src, self.window, self.hop, **options)

    def ours(self, effort: Effort) -> Job:
        p, src, dst = self.plan(effort=effort, threads=self.case.threads), self.src, self.dst
        return Job(lambda: p.power(src, out=dst), plans=(p,))

    def recipes(self, library: Library) -> Recipes:
        ways, powers = {"frames": self._framed}, {"abs": _squared_modulus, "parts": _squared_parts}
        if isinstance(library, Torch):
            ways["torch.stft"], powers["parts"] = self._stft, _squared_parts_in_torch
        return {
            f"{first}, {second}": functools.partial(way, library, power)
            for first, way in ways.items()
            for second, power in powers.items()
        }

    def _framed(self, library: Library, power: Callable[[Any], Any]) -> Run:
        frames, window = (
            library.frames(library.take(self.src), self.size, self.hop),
            library.take(self.window),
        )
        forward = library.forward((2,), True, overwrite=True)
        return lambda: power(forward(frames * window))

    def _stft(self, library: Library, power: Callable[[Any], Any]) -> Run:
        x, window, stft = library.take(self.src), library.take(self.window), library.xp.stft
        return lambda: power(
            stft(x, self.size, self.hop, window=window, center=False, return_complex=True).mT
        )
