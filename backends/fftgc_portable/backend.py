"""Runs passes through a library with the interface of ``numpy.fft``, a bounded slab at a time."""

import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from fftgc import onemkl
from fftgc.backend import Backend, Pass, Program, Queue, Schedule
from fftgc.errors import BackendUnavailableError
from fftgc.onemkl_lengths import has_large_factor, may_be_wrong_in_1d
from fftgc.stack import with_stack
from fftgc_portable.rules import PortableRules

SLAB = 1 << 15  # elements. The library's temporaries are a few times the slab, and stay in the cache.
SMALL = 1 << 16  # bytes of temporaries that count as held, so that small calls borrow nothing


class NumpyBackend(Backend):
    name = "portable"
    rules = PortableRules()
    stack_bytes = 64 << 10  # the smallest stack on which the library is safe

    def describe(self) -> tuple[str, dict[str, str]]:
        return f"numpy.fft {np.__version__}", {"cpu": "one thread"}

    def program(self, schedule: Schedule, queue: Queue) -> Program:
        return PortableProgram(schedule, queue, self)

    def lines(self, step: Pass, src: np.ndarray, dst: np.ndarray) -> None:
        """Transform along axis 1, without normalising. ``dst`` may be ``src``."""
        getattr(np.fft, _function(step))(src, step.lengths[0], 1, _norm(step), dst)


class MklFftBackend(NumpyBackend):
    name = "mkl_fft"
    stack_bytes = 256 << 10

    def __init__(self) -> None:
        onemkl.require_importable("mkl_fft")
        try:
            self.library = importlib.import_module("mkl_fft")
        except ImportError as error:
            raise BackendUnavailableError(f"{error}; install it with: pip install mkl_fft") from error

    def describe(self) -> tuple[str, dict[str, str]]:
        return f"mkl_fft {self.library.__version__}", {"cpu": "oneMKL's own threads"}

    def lines(self, step: Pass, src: np.ndarray, dst: np.ndarray) -> None:
        n = step.lengths[0]
        if may_be_wrong_in_1d(n, src.shape[0] * src.shape[2], step.op == "c2r"):
            return super().lines(step, src, dst)
        # mkl_fft returns garbage for an ``out`` that overlaps its input, and its scale cannot be trusted.
        rows = np.array(src.transpose(0, 2, 1), order="C").reshape(-1, src.shape[1])
        if step.op == "c2r":
            rows.imag[:, [0] if n % 2 else [0, -1]] = 0
        result = getattr(self.library, _function(step))(rows, n, -1, norm=_norm(step))
        dst[...] = result.reshape(dst.shape[0], dst.shape[2], -1).transpose(0, 2, 1)


class PortableProgram(Program):
    """Holds nothing between calls; what the library takes during one is bounded and counted."""

    def __init__(self, schedule: Schedule, queue: Queue, backend: NumpyBackend) -> None:
        super().__init__(schedule, queue)
        self.lines, self.stack_bytes = backend.lines, backend.stack_bytes
        self.complex = np.dtype(f"c{schedule.problem.itemsize}")
        self.real = np.dtype(f"f{schedule.problem.itemsize // 2}")
        self.work = schedule.work_bytes(False), schedule.work_bytes(True)
        scratch = max(map(_temporaries, schedule.forward))
        self.least = self.held = 1024 + (scratch if scratch <= SMALL else 0)
        self.transient = (0, 0) if scratch <= SMALL else (scratch, scratch)

    def commit(self) -> None:
        """These libraries make their tables in each call."""

    def destroy(self) -> None:
        """Nothing was committed."""

    def execute(
        self, src: Any, dst: Any, backward: bool, scale: float, response: Any, work: Any, queue: Any
    ) -> None:
        with_stack(self._execute, src, dst, backward, scale, response, work, needed=self.stack_bytes)

    def _execute(self, src: Any, dst: Any, backward: bool, scale: float, response: Any, work: Any) -> None:
        buffers = {"src": src, "dst": dst, "work": None if work is None else work.view(self.complex)}
        with np.errstate(all="ignore"):  # as in the other backends, a NaN or an overflow is only a value
            for step in self.schedule.backward if backward else self.schedule.forward:
                self._run(step, buffers[step.src], buffers[step.dst], scale if step.scaled else 1.0, response)

    def _run(self, step: Pass, src: np.ndarray, dst: np.ndarray, scale: float, response: Any) -> None:
        if step.op in ("multiply", "copy"):
            src, dst = src.reshape(step.lengths), dst.reshape(step.lengths)
            if step.op == "copy":
                np.copyto(dst, src)
            else:
                shape = [n if stride else 1 for n, stride in zip(step.lengths, step.response, strict=True)]
                np.multiply(src, response.reshape(shape), out=dst)
            self._scale(dst, scale)
            return
        src, dst = src.reshape(step.outer, -1, step.inner), dst.reshape(step.outer, -1, step.inner)
        for index in _slabs(step):
            self.lines(step, src[index], dst[index])
            self._scale(dst[index], scale)

    def _scale(self, x: np.ndarray, scale: float) -> None:
        if scale != 1:
            parts = x.view(self.real)  # a complex product would turn an infinity into a NaN
            parts *= scale


def _function(step: Pass) -> str:
    return "i" * step.backward + ("fft" if step.op == "c2c" else "rfft")


def _norm(step: Pass) -> str:
    """The convention that leaves this direction unscaled."""
    return "forward" if step.backward else "backward"


def _slabs(step: Pass) -> Iterator[tuple[slice, ...]]:
    lines = max(8, SLAB // step.lengths[0]) if step.lengths[0] <= SLAB else 1
    inner = min(step.inner, lines)
    outer = max(1, lines // step.inner)
    for o in range(0, step.outer, outer):
        for i in range(0, step.inner, inner):
            yield slice(o, o + outer), slice(None), slice(i, i + inner)


def _temporaries(step: Pass) -> int:
    """A bound on the library's tables and buffers. NumPy may work in double precision on single."""
    if step.op in ("multiply", "copy"):
        return 0
    n = step.lengths[0]
    slab = min(step.size, max(SLAB, 8 * n) if n <= SLAB else n)
    return 16 * (2 * slab + n * (11 if has_large_factor(n) else 2))
