"""Runs cores through a library with the interface of ``numpy.fft``, a bounded slab at a time."""

import functools
import importlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fftgc.contract import Backend, Core, Execute, Program, Queue, Schedule
from fftgc.errors import BackendUnavailableError
from fftgc.layout import Layout, Shape
from fftgc.toolkit import onemkl
from fftgc.toolkit.boxes import Box
from fftgc.toolkit.onemkl_lengths import has_inexact_matrix, has_large_factor, may_be_wrong_in_1d
from fftgc.toolkit.stack import with_stack
from fftgc.toolkit.stepwise import Launch, StepwiseProgram
from fftgc.transform.maps import Table
from fftgc_portable.boxes import NumpyBoxes, array_at
from fftgc_portable.rules import RULES

SLAB = 1 << 15  # elements. The library's temporaries are a few times the slab, and stay in the cache.
SMALL = 1 << 16  # bytes of temporaries that are not counted, so that small calls reserve nothing


class NumpyBackend(Backend):
    name = "portable"
    rules = RULES
    stack_bytes = 64 << 10  # the smallest stack on which the library is safe

    def describe(self) -> tuple[str, dict[str, str]]:
        return f"numpy.fft {np.__version__}", {"cpu": "one thread"}

    def program(self, schedules: Iterable[Schedule], queue: Queue) -> Program:
        return PortableProgram(schedules, queue, self)

    def lines(self, core: Core, src: np.ndarray, dst: np.ndarray) -> None:
        """Transform along axis 1, without normalising. ``dst`` may be ``src``."""
        getattr(np.fft, _function(core))(src, core.lengths[0], 1, _norm(core), dst)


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

    def lines(self, core: Core, src: np.ndarray, dst: np.ndarray) -> None:
        n = core.lengths[0]
        if has_inexact_matrix(core) or may_be_wrong_in_1d(n, src.shape[0] * src.shape[2], core.op == "c2r"):
            return super().lines(core, src, dst)
        # mkl_fft returns garbage for an ``out`` that overlaps its input, and its scale cannot be trusted.
        rows = np.array(src.transpose(0, 2, 1), order="C").reshape(-1, src.shape[1])
        if core.op == "c2r":
            rows.imag[:, [0] if n % 2 else [0, -1]] = 0
        result = getattr(self.library, _function(core))(rows, n, -1, norm=_norm(core))
        dst[...] = result.reshape(dst.shape[0], dst.shape[2], -1).transpose(0, 2, 1)


class PortableProgram(StepwiseProgram):
    """Holds only tables between calls; what the library takes during one is bounded and counted."""

    def __init__(self, schedules: Iterable[Schedule], queue: Queue, backend: NumpyBackend) -> None:
        super().__init__(schedules, queue)
        self.lines, self.stack_bytes = backend.lines, backend.stack_bytes
        self.least = self.held = self.objects + sum(table.nbytes for table in self.tables)

    def parts_of(self, core: Core) -> list[Shape]:
        """These libraries make their tables in each call, but a program is for its own lengths."""
        return [core.lengths]

    def core_needs(self, core: Core) -> tuple[int, int]:
        return 0, nbytes if (nbytes := _temporaries(core)) > SMALL else 0

    def box_scratch(self, box: Box) -> int:
        return NumpyBoxes.scratch_bytes(box)

    def commit(self) -> None:
        self.tables = {table: table.values() for table in self.tables}

    def destroy(self) -> None:
        self.tables = dict.fromkeys(self.tables)

    def table_address(self, table: Table) -> int:
        return int(self.tables[table].ctypes.data)

    def core_launch(self, core: Core) -> Launch:
        n, real, lines = core.lengths[0], np.dtype(f"f{core.itemsize // 2}"), self.lines
        spectrum = Layout.dense(
            (core.outer, n if core.op == "c2c" else n // 2 + 1, core.inner), np.dtype(f"c{core.itemsize}")
        )
        signal = spectrum if core.op == "c2c" else Layout.dense((core.outer, n, core.inner), real)
        sides = (signal, spectrum) if core.backward else (spectrum, signal)

        def launch(addresses: Sequence[int], scale: float, scratch: int, queue: Any) -> None:
            dst, src = map(array_at, addresses, sides)
            for index in _slabs(core):
                lines(core, src[index], part := dst[index])
                if scale != 1:
                    parts = part[..., None].view(real)  # a complex product would turn an infinity into a NaN
                    parts *= scale

        return launch

    def box_launch(self, box: Box) -> Launch:
        return lambda addresses, scale, scratch, queue: NumpyBoxes().run(box, addresses, scale, scratch)

    def bind(self, schedule: Schedule) -> Execute:
        # As in the other backends, a NaN or an overflow is only a value.
        run = np.errstate(all="ignore")(super().bind(schedule))
        return functools.partial(with_stack, run, needed=self.stack_bytes)


def _function(core: Core) -> str:
    return "i" * core.backward + ("fft" if core.op == "c2c" else "rfft")


def _norm(core: Core) -> str:
    """The convention that leaves this direction unscaled."""
    return "forward" if core.backward else "backward"


def _slabs(core: Core) -> Iterator[tuple[slice, ...]]:
    lines = max(8, SLAB // core.lengths[0]) if core.lengths[0] <= SLAB else 1
    inner = min(core.inner, lines)
    outer = max(1, lines // core.inner)
    for o in range(0, core.outer, outer):
        for i in range(0, core.inner, inner):
            yield slice(o, o + outer), slice(None), slice(i, i + inner)


def _temporaries(core: Core) -> int:
    """A bound on the library's tables and buffers. NumPy may work in double precision on single."""
    n = core.lengths[0]
    slab = min(core.size, max(SLAB, 8 * n) if n <= SLAB else n)
    return 16 * (2 * slab + n * (11 if has_large_factor(n) else 2))
