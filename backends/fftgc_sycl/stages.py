"""Lowers a core to the descriptor and the stage that the shim runs. Needs no vendor library."""

import ctypes
import math

from fftgc.contract import Core, aligned
from fftgc.layout import even_part
from fftgc.toolkit.onemkl_lengths import may_be_inexact, may_be_wrong_in_1d
from fftgc_sycl.layout import Dft
from fftgc_sycl.rules import Direct

# A tile costs three submissions, so it has to be larger than a cache would like.
_TILE_BYTES = 2 << 20
_LARGEST_TILE_BYTES = 16 << 20  # on a GPU, and on the CPU for rows so long that too few would fit
_FEWEST_ROWS = 8  # fewer use only part of each cache line that the transposition reads
_KEPT_SCRATCH = 16 << 20  # the shim frees what oneMKL keeps beyond this
UNCOUNTED_SCRATCH = 256 << 10  # counting less, and watching what is kept of it, would slow small transforms


def _integers(names: str) -> list[tuple[str, type]]:
    return [(name, ctypes.c_int64) for name in names.split()]


class Stage(ctypes.Structure):
    """A core from ``(outer, src_length, inner)`` to ``(outer, dst_length, inner)``."""

    _fields_ = (
        *_integers("tiled outer inner src_length dst_length"),
        *_integers("transform backward real"),  # ``transform`` indexes the program's descriptors
        *_integers("calls"),  # of a direct stage: one for all slabs, or one for each
        *_integers("tile_outer tile_inner"),  # a tile is whole slabs, or some columns of one slab
        *_integers("src_tile dst_tile"),  # offsets into the scratch
        *_integers("clear_edges large_scratch"),
    )


class Lowered:
    """A core's stage and descriptor, the scratch to lend it, and what oneMKL takes besides.

    ``threads`` is the number that compute on the CPU device, and 0 for any other device.
    """

    def __init__(self, core: Core, threads: int) -> None:
        self._core, self._cpu = core, threads > 0
        self.stage, self.scratch, self.transient = Stage(), 0, 0
        self.dft = self._transform(self.stage)
        if (taken := self.dft.scratch_on_cpu(threads)) > UNCOUNTED_SCRATCH:
            self.stage.large_scratch = True
            self.transient = taken + min(
                taken, _KEPT_SCRATCH
            )  # kept by the other threads, from earlier calls

    def _transform(self, stage: Stage) -> Dft:
        core = self._core
        real = core.op != "c2c"
        length = math.prod(core.lengths)
        bins = length // 2 + 1 if real else length
        stage.outer, stage.inner, stage.backward, stage.real = core.outer, core.inner, core.backward, real
        stage.src_length, stage.dst_length = (bins, length) if core.backward else (length, bins)
        # On a GPU, oneMKL does not promise to leave the input of "c2r" alone, nor to ignore what is not
        # Hermitian in it. A tile is a private copy, in which that can be cleared.
        stage.clear_edges = core.op == "c2r" and not self._cpu
        if core.solver == Direct.name and not stage.clear_edges:
            # A descriptor has one batch distance, so it takes several slabs only if each is one line.
            each_slab = core.inner > 1 or (self._cpu and may_be_inexact(core))
            stage.calls, batch = (core.outer, core.inner) if each_slab else (1, core.outer)
            return Dft(core.double, real, core.in_place, batch, core.inner, self._lengths(batch))

        stage.tiled = True
        spectrum_bytes = bins * core.itemsize
        signal_bytes = length * core.itemsize // 2 if real else 0  # complex rows are transformed in place
        stage.tile_outer, stage.tile_inner = self._tile(spectrum_bytes + signal_bytes)
        rows = stage.tile_outer * stage.tile_inner
        signals = aligned(rows * spectrum_bytes) if real else 0
        stage.src_tile, stage.dst_tile = (0, signals) if core.backward else (signals, 0)
        self.scratch = signals + rows * (signal_bytes if real else spectrum_bytes)
        return Dft(core.double, real, not real, rows, 1, self._lengths(rows))

    def _lengths(self, batch: int) -> tuple[int, ...]:
        """The descriptor's lengths. A line that oneMKL may get wrong is described as a matrix of one row."""
        lengths, real = self._core.lengths, self._core.op != "c2c"  # one descriptor serves both directions
        if self._cpu and len(lengths) == 1 and may_be_wrong_in_1d(lengths[0], batch, real):
            return (1, *lengths)
        return lengths

    def _tile(self, row_bytes: int) -> tuple[int, int]:
        """The slabs and the columns in a tile."""
        core, rows = self._core, max(_LARGEST_TILE_BYTES // row_bytes, 1)
        if self._cpu:
            rows = min(rows, max(_TILE_BYTES // row_bytes, _FEWEST_ROWS))
        if rows < core.inner:
            return 1, even_part(core.inner, rows)
        return even_part(core.outer, rows // core.inner), core.inner
