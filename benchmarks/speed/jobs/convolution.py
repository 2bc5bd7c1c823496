"""Convolutions and filters."""

import functools
import importlib
import math
import operator
from typing import Any, Literal

import fftgc
from benchmarks.speed.jobs.libraries import Library, Recipes, Run
from benchmarks.speed.jobs.whole import WholeJob, draft
from fftgc.cli.bench.cases import Case
from fftgc.cli.devices import Device, Shape
from fftgc.cli.shapes import Dice


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _even_and_fast(least: int) -> int:
    return 2 * fftgc.next_fast_len((least + 1) // 2)


class Convolution(WholeJob):
    """A real convolution whose result is as long as the signal. The kernel has the signal's rank."""

    mode: Literal["causal", "same"]

    def __init__(self, device: Device, case: Case) -> None:
        super().__init__(device, case)
        self.kernel = device.noise(self.options["kernel"], case.dtype, seed=1)
        self.taps = tuple(self.kernel.shape[axis] for axis in case.dims)
        # Where the result starts in the full convolution.
        self.starts = tuple((taps - 1) // 2 if self.mode == "same" else 0 for taps in self.taps)
        self.crop = (
            ...,
            *(slice(start, start + n) for start, n in zip(self.starts, case.lengths, strict=True)),
        )

    def operand_bytes(self) -> int:
        return int(self.kernel.nbytes)

    def reference(self, x: Any) -> Any:
        fft, dims = self.device.exact.fft, self.case.dims
        lengths = tuple(_even_and_fast(n + k - 1) for n, k in zip(self.case.lengths, self.taps, strict=True))
        return fft.irfftn(fft.rfftn(x, lengths, dims) * self._spectrum(lengths), lengths, dims)[self.crop]

    def plan(self, **options: Any) -> fftgc.Plan:
        return fftgc.plan_convolve(self.src, self.kernel, self.case.dims, mode=self.mode, **options)

    def recipes(self, library: Library) -> Recipes:
        # A circular convolution may wrap round into the values that come before the result.
        least = [
            n + k - 1 - start for n, k, start in zip(self.case.lengths, self.taps, self.starts, strict=True)
        ]
        choices = [tuple(map(_even_and_fast, least))]
        if math.prod(powers := tuple(map(_power_of_two, least))) < 1.6 * math.prod(least):
            choices.append(powers)
        return {f"padded to {each}": functools.partial(self._padded, library, each) for each in choices}

    def _spectrum(self, lengths: Shape) -> Any:
        return self.device.exact.fft.rfftn(self.device.double(self.kernel), lengths, self.case.dims)

    def _response(self, library: Library, lengths: Shape) -> Any:
        """The kernel's spectrum, with the inverse transform's scale."""
        return library.take(self.single(self._spectrum(lengths) / math.prod(lengths)))

    def _padded(self, library: Library, lengths: Shape) -> Run:
        dims, crop, response = self.case.dims, self.crop, self._response(library, lengths)
        pad = library.padder(library.take(self.src), (*self.case.shape[: dims[0]], *lengths))
        forward, backward = library.forward(dims, True), library.backward(dims, True, lengths)
        return lambda: backward(operator.imul(forward(pad()), response))[crop]

    def _ready_made(self, library: Library, name: str) -> Recipes:
        """A function of ``scipy.signal``, if the library has that module. The mode must be "same"."""

        def recipe() -> Run:
            function = getattr(importlib.import_module(str(library.signal)), name)
            return functools.partial(function, self.src, self.kernel, self.mode, self.case.dims)

        return {name: recipe} if library.signal else {}


class Causal(Convolution):
    """Rows of 1K to 64K, and one kernel that is as long."""

    mode = "causal"

    @classmethod
    def draw(cls, dice: Dice, elements: int, turn: int) -> Case:
        n = cls._length(dice, turn)
        return draft((dice.batch(elements, n), n), 1, kernel=(1, n))

    @staticmethod
    def _length(dice: Dice, turn: int) -> int:
        return dice.length(dice.between(8192, 65536) if turn % 2 else dice.between(1024, 8192))


class CausalByChannel(Causal):
    """A batch of signals with a kernel for each channel, as in a long-convolution layer."""

    @classmethod
    def draw(cls, dice: Dice, elements: int, turn: int) -> Case:
        n, batch = cls._length(dice, turn), dice.choice([4, 8, 8, 16, 32])
        channels = max(2, dice.batch(elements, batch * n))
        return draft((batch, channels, n), 1, kernel=(1, channels, n))


class ShortFilter(Convolution):
    """Up to about a thousand taps on one long signal."""

    mode = "same"

    @classmethod
    def draw(cls, dice: Dice, elements: int, turn: int) -> Case:
        return draft((dice.length(2 * elements),), 1, kernel=(dice.between(64, 1024) | 1,))

    def recipes(self, library: Library) -> Recipes:
        blocks = [factor * _power_of_two(self.taps[0]) for factor in (4, 8, 16)]
        ways = {f"overlap-save by {n}": functools.partial(self._overlap_save, library, n) for n in blocks}
        return {**ways, **self._ready_made(library, "oaconvolve")}

    def _overlap_save(self, library: Library, block: int) -> Run:
        (n,), overlap = self.case.shape, self.taps[0] - 1
        hop, response = block - overlap, self._response(library, (block,))
        padded = (math.ceil(n / hop) * hop + overlap,)
        pad = library.padder(library.take(self.src), padded, (overlap - self.starts[0],))
        forward, backward = library.forward((1,), True), library.backward((1,), True, (block,))

        def run() -> Any:
            blocks = backward(operator.imul(forward(library.frames(pad(), block, hop)), response))
            return blocks[:, overlap:].reshape(-1)[:n]

        return run


class Images(Convolution):
    """A batch of images, and one square kernel."""

    mode = "same"

    @classmethod
    def draw(cls, dice: Dice, elements: int, turn: int) -> Case:
        side = min(2048, math.isqrt(elements // 2))
        sides, taps = dice.sides(dice.between(side / 3, side), 2), dice.between(21, 127) | 1
        taps = min(taps, min(sides) // 2 | 1)
        return draft((dice.batch(elements, math.prod(sides)), *sides), 2, kernel=(1, taps, taps))

    def recipes(self, library: Library) -> Recipes:
        return {**super().recipes(library), **self._ready_made(library, "fftconvolve")}


class LongFilter(WholeJob):
    """A circular filter on one line, alternately complex and real."""

    def __init__(self, device: Device, case: Case) -> None:
        super().__init__(device, case)
        # The spectrum of a real kernel is Hermitian, which a real inverse may rely on.
        kernel = device.double(device.noise(case.shape, case.dtype, seed=1))
        transform = device.exact.fft.rfft if case.real else device.exact.fft.fft
        self.response = self.single(transform(kernel))

    @classmethod
    def draw(cls, dice: Dice, elements: int, turn: int) -> Case:
        return draft((_even_and_fast(dice.length(elements)),), 1, "float32" if turn % 2 else "complex64")

    def operand_bytes(self) -> int:
        return int(self.response.nbytes)

    def reference(self, x: Any) -> Any:
        fft, response = self.device.exact.fft, self.device.double(self.response)
        return (
            fft.irfft(fft.rfft(x) * response, x.size) if self.case.real else fft.ifft(fft.fft(x) * response)
        )

    def plan(self, **options: Any) -> fftgc.Plan:
        return fftgc.plan_filter(self.src, self.response, **options)

    def recipes(self, library: Library) -> Recipes:
        def recipe() -> Run:
            case, x = self.case, library.take(self.src)
            response = library.take(self.response * (1 / case.size))
            forward, backward = (
                library.forward((0,), case.real),
                library.backward((0,), case.real, case.shape),
            )
            return lambda: backward(operator.imul(forward(x), response))

        return {"scale in the response": recipe}
