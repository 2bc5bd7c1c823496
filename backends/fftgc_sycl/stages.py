"""Lowers a schedule to the descriptors and stages that the shim runs. Needs no vendor library."""

import ctypes
import itertools
import math

from fftgc.backend import Pass, Schedule, even_part
from fftgc.onemkl_lengths import may_be_inexact, may_be_wrong_in_1d
from fftgc_sycl.layout import Layout

_DIRECT, _TILED, _MULTIPLY, _COPY = range(4)
_BUFFERS = {"src": 0, "dst": 1, "work": 2}
# A tile costs three submissions, so it has to be larger than a cache would like.
_TILE_BYTES = 2 << 20
_LARGEST_TILE_BYTES = 16 << 20  # on a GPU, and on the CPU for rows so long that too few would fit
_FEWEST_ROWS = 8  # fewer use only part of each cache line that the transposition reads
_KEPT_SCRATCH = 16 << 20  # the shim frees what oneMKL keeps beyond this
UNCOUNTED_SCRATCH = 256 << 10  # counting less, and watching what is kept of it, would slow small transforms


def _integers(names: str) -> list[tuple[str, type]]:
    return [(name, ctypes.c_int64) for name in names.split()]


class Axis(ctypes.Structure):
    _fields_ = _integers("length stride response_stride")


class Stage(ctypes.Structure):
    """A pass from ``(outer, src_length, inner)`` to ``(outer, dst_length, inner)``."""

    _fields_ = (
        *_integers("kind src dst scaled outer inner src_length dst_length"),
        *_integers("transform backward real"),  # ``transform`` indexes the program's descriptors
        *_integers("calls"),  # of a direct stage: one for all slabs, or one for each
        *_integers("tile_outer tile_inner"),  # a tile is whole slabs, or some columns of one slab
        *_integers("src_tile dst_tile"),  # offsets into the work area
        *_integers("clear_edges large_scratch axis_count"),
        ("axes", ctypes.POINTER(Axis)),  # of a multiplication
    )


class Lowered:
    """A schedule's descriptors, and for each direction its stages, work area and vendor's scratch.

    ``threads`` is the number that compute on the CPU device, and 0 for any other device.
    """

    def __init__(self, schedule: Schedule, threads: int) -> None:
        self.layouts: list[Layout] = []
        self.work = [schedule.work_bytes(False), schedule.work_bytes(True)]
        self.scratch = [0, 0]
        self._schedule = schedule
        self._threads = threads
        self._cpu = threads > 0
        self.stages = (self._lower(schedule.forward, False), self._lower(schedule.backward, True))

    def _lower(self, steps: tuple[Pass, ...], backward: bool) -> "ctypes.Array[Stage]":
        stages = (Stage * len(steps))()
        for stage, step in zip(stages, steps, strict=True):
            stage.src, stage.dst, stage.scaled = _BUFFERS[step.src], _BUFFERS[step.dst], step.scaled
            if step.op == "copy":
                stage.kind, stage.dst_length = _COPY, step.size
            elif step.op == "multiply":
                axes = _multiplication_axes(step)
                stage.kind, stage.dst_length = _MULTIPLY, step.size
                stage.axis_count, stage.axes = len(axes), (Axis * len(axes))(*axes)
            else:
                layout = self._transform(stage, step, backward)
                if layout not in self.layouts:
                    self.layouts.append(layout)
                stage.transform = self.layouts.index(layout)
                if (scratch := layout.scratch_on_cpu(self._threads)) > UNCOUNTED_SCRATCH:
                    stage.large_scratch = True
                    kept = min(scratch, _KEPT_SCRATCH)  # by the other threads, from earlier computations
                    self.scratch[backward] = max(self.scratch[backward], scratch + kept)
        return stages

    def _transform(self, stage: Stage, step: Pass, backward: bool) -> Layout:
        problem = self._schedule.problem
        real = step.op != "c2c"
        length = math.prod(step.lengths)
        bins = length // 2 + 1 if real else length
        stage.outer, stage.inner, stage.backward, stage.real = step.outer, step.inner, step.backward, real
        stage.src_length, stage.dst_length = (bins, length) if step.backward else (length, bins)
        # On a GPU, oneMKL does not promise to leave the input of "c2r" alone, nor to ignore what is not
        # Hermitian in it. A tile is a private copy, in which that can be cleared.
        stage.clear_edges = step.op == "c2r" and not self._cpu
        if step.route == "vendor" and not stage.clear_edges:
            stage.kind = _DIRECT
            inplace = not real and (step.src == step.dst or problem.inplace)
            # A descriptor has one batch distance, so it takes several slabs only if each is one line.
            each_slab = step.inner > 1 or (self._cpu and may_be_inexact(step, problem))
            stage.calls, batch = (step.outer, step.inner) if each_slab else (1, step.outer)
            return Layout(problem.double, real, inplace, batch, step.inner, self._lengths(step, batch))

        stage.kind = _TILED
        spectrum_bytes = bins * problem.itemsize
        signal_bytes = length * problem.itemsize // 2 if real else 0  # complex rows are transformed in place
        stage.tile_outer, stage.tile_inner = self._tile(step, spectrum_bytes + signal_bytes)
        rows = stage.tile_outer * stage.tile_inner
        spectra = _aligned(self._schedule.work_bytes(backward))
        signals = _aligned(spectra + rows * spectrum_bytes) if real else spectra
        stage.src_tile, stage.dst_tile = (spectra, signals) if step.backward else (signals, spectra)
        end = signals + rows * (signal_bytes if real else spectrum_bytes)
        self.work[backward] = max(self.work[backward], end)
        return Layout(problem.double, real, not real, rows, 1, self._lengths(step, rows))

    def _lengths(self, step: Pass, batch: int) -> tuple[int, ...]:
        """The descriptor's lengths. A line that oneMKL may get wrong is described as a matrix of one row."""
        real = step.op != "c2c"  # one descriptor serves both directions
        if self._cpu and len(step.lengths) == 1 and may_be_wrong_in_1d(step.lengths[0], batch, real):
            return (1, *step.lengths)
        return step.lengths

    def _tile(self, step: Pass, row_bytes: int) -> tuple[int, int]:
        """The slabs and the columns in a tile."""
        rows = max(_LARGEST_TILE_BYTES // row_bytes, 1)
        if self._cpu:
            rows = min(rows, max(_TILE_BYTES // row_bytes, _FEWEST_ROWS))
        if rows < step.inner:
            return 1, even_part(step.inner, rows)
        return even_part(step.outer, rows // step.inner), step.inner


def _aligned(offset: int) -> int:
    return -(-offset // 64) * 64


def _multiplication_axes(step: Pass) -> list[Axis]:
    """Axes to loop over, then the three that one batched product with a diagonal matrix covers."""
    axes: list[Axis] = []
    stride = response_stride = 1
    walked = [(n, bool(s)) for n, s in zip(step.lengths, step.response, strict=True) if n > 1]
    for varies, run in itertools.groupby(reversed(walked), key=lambda axis: axis[1]):
        length = math.prod(n for n, _ in run)
        axes.insert(0, Axis(length, stride, response_stride if varies else 0))
        stride *= length
        response_stride *= length if varies else 1
    axes = [Axis(1, stride, 0)] * (3 - len(axes)) + axes
    return [*sorted(axes[:-2], key=lambda axis: axis.length), *axes[-2:]]
