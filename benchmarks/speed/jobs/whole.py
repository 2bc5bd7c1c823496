"""What all whole jobs share: their arrays, the check of a result, and the floor."""

import abc
import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import fftgc
from benchmarks.speed.jobs.libraries import Library, Recipes
from fftgc.api.documentation import Effort
from fftgc.cli.bench.cases import Case
from fftgc.cli.bench.forms import Job
from fftgc.cli.devices import Device, Shape
from fftgc.cli.shapes import Dice


def draft(shape: Shape, rank: int, dtype: str = "float32", **options: Any) -> Case:
    """A job along the last ``rank`` axes."""
    dims = tuple(range(len(shape) - rank, len(shape)))
    return Case("job", shape, dims, dtype, options=tuple(options.items()))


class WholeJob(abc.ABC):
    """One case of a job, in single precision. Every contender reads the same ``src``."""

    def __init__(self, device: Device, case: Case) -> None:
        self.device, self.case, self.options = device, case, dict(case.options)
        self.cleanup = contextlib.ExitStack()
        self.signal = device.noise(case.shape, case.dtype)
        self.src = device.empty(case.shape, case.dtype)
        self.src[...] = self.signal

    @classmethod
    @abc.abstractmethod
    def draw(cls, dice: Dice, elements: int, turn: int) -> Case:
        """A case of about so many elements. ``turn`` counts the earlier ones, so that variants alternate."""

    @abc.abstractmethod
    def reference(self, x: Any) -> Any:
        """The result for ``x``, in double precision and in the plainest way, by ``device.exact``."""

    @abc.abstractmethod
    def plan(self, **options: Any) -> fftgc.Plan:
        """fftgc's way. ``options`` are the effort and the threads."""

    @abc.abstractmethod
    def recipes(self, library: Library) -> Recipes:
        """The ways to write the job in another library, which may suit different sizes."""

    def operand_bytes(self) -> int:
        """Of the arrays other than ``src`` that each call must read."""
        return 0

    def ours(self, effort: Effort) -> Job:
        p, src, dst = self.plan(effort=effort, threads=self.case.threads), self.src, self.dst
        return Job(lambda: p(src, out=dst), plans=(p,))

    def floor(self) -> Job:
        """A copy that moves as many bytes as reading the inputs and writing the result does."""
        count = (self.src.nbytes + self.operand_bytes() + self.dst.nbytes) // 2 // 16
        source, target = (self.device.empty((count,), np.complex128) for _ in range(2))
        source.fill(0)
        return Job(functools.partial(self.device.xp.copyto, target, source))

    def single(self, x: Any) -> Any:
        """An array of ``device.exact`` or NumPy, on the device, in C order and in single precision."""
        x = self.device.exact.asarray(x)
        return self.device.put(x.astype(np.complex64 if x.dtype.kind == "c" else np.float32, order="C"))

    @functools.cached_property
    def wanted(self) -> Any:
        return self.device.exact.ascontiguousarray(self.reference(self.device.double(self.signal)))

    @functools.cached_property
    def dst(self) -> Any:
        return self.device.empty(
            self.wanted.shape, np.complex64 if self.wanted.dtype.kind == "c" else np.float32
        )

    def reset(self) -> None:
        self.src[...] = self.signal
        self.dst.fill(math.nan)

    def error(self, run: Callable[[], Any], halfway: Callable[[], Any] | None = None) -> float:
        self.reset()
        run()
        self.dst.fill(math.nan)
        return self.device.error(run(), self.wanted)
