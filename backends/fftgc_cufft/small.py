"""Lays a small transform out for kernels/small.cu, which runs all of it in one launch. Pure.

A call of that size costs little but its launches, and cuFFT takes one for each axis and one for the scale.
"""

import math
import struct
from typing import NamedTuple

from fftgc.contract import Core, Solver, Whole
from fftgc.factors import rough_part
from fftgc_cufft.fused.geometry import WARP, Chip, radices

FILES = "complex.cuh", "butterfly.cuh", "small.cu"
MOST_AXES, MOST_STAGES, MOST_THREADS, LARGEST_BUTTERFLY = 6, 14, 512, 8  # as in small.cu
MOST_ELEMENTS = 1 << 19
_LEAST_TILE = 256  # points; a block has nothing to gain from fewer
_LARGEST_PRIME = 256  # the error of a longer sum would show


class _Axis(NamedTuple):
    length: int
    extent: int  # in a tile
    lengths: tuple[int, int]  # in the source and in the destination
    strides: tuple[int, int]
    is_transformed: bool


def _divisor(value: int) -> tuple[int, int]:
    return value, -(-(1 << 31) // value)


def _axes(whole: Whole) -> list[_Axis]:
    """From the fastest in the source. Neighbours that only count lines are joined."""
    (src, dst), found = whole[:2], list[_Axis]()
    for axis in reversed(src.order()):
        lengths, strides = (src.shape[axis], dst.shape[axis]), (src.strides[axis], dst.strides[axis])
        n, is_transformed = max(lengths), axis in whole.dims
        last = found[-1] if found and not (found[-1].is_transformed or is_transformed) else None
        if last and strides == (last.length * last.strides[0], last.length * last.strides[1]):
            n *= last.length
            found[-1] = last._replace(length=n, lengths=(n, n))
        elif n > 1:
            found.append(_Axis(n, n if is_transformed else 1, lengths, strides, is_transformed))
    return found


class Launch:
    def __init__(self, core: Core, chip: Chip) -> None:
        assert core.whole is not None
        self.core, self.axes, self.weight = core, _axes(core.whole), core.whole.weight
        self.reads_reals, points = core.whole.src.dtype.kind != "c", math.prod(core.lengths)
        for k, axis in enumerate(self.axes):
            if not axis.is_transformed:  # columns should fill a sector, and every multiprocessor have a tile
                wanted = max(_LEAST_TILE, min(core.size // chip.processors, 1024), 4 * points * (k == 0))
                extent = max(1, min(axis.length, min(wanted, 2048) // points))
                self.axes[k], points = axis._replace(extent=extent), points * extent
        self.points, self.blocks = points, math.prod([-(-axis.length // axis.extent) for axis in self.axes])
        self.threads = min(MOST_THREADS, -(-points // (4 * WARP)) * WARP)
        self.stages: list[tuple[int, ...]] = []
        stride, roots = 1, 0
        for axis in self.axes:
            done = 1
            for radix in radices(axis.length, LARGEST_BUTTERFLY) if axis.is_transformed else ():
                self.stages.append(
                    (radix, stride * axis.length // radix, stride * done, stride, done * radix)
                )
                done *= radix
                if radix > LARGEST_BUTTERFLY:
                    roots, self.threads = max(roots, done), min(MOST_THREADS, -(-points // WARP) * WARP)
            stride *= axis.extent
        self.shared = (2 * (points + points // 16) + roots) * core.itemsize

    def arguments(self) -> bytes:
        """With a scale of 1, and without the addresses."""
        core, fields = self.core, list[int]()
        for axis in self.axes:
            doubled = (axis.length - 1) // 2 * (axis.lengths[0] != axis.lengths[1])
            fields += [*_divisor(axis.extent), *_divisor(-(-axis.length // axis.extent))]
            fields += [*axis.lengths, *(stride % (1 << 32) for stride in axis.strides), doubled]
        fields += [0] * 9 * (MOST_AXES - len(self.axes))
        for radix, *divisors in self.stages:
            fields += [radix, *(number for each in divisors for number in _divisor(each))]
        fields += [0] * 9 * (MOST_STAGES - len(self.stages))
        head = self.points, -1 if core.backward else 1, len(self.axes), len(self.stages)
        reals = self.reads_reals, core.op == "c2r", core.op != "c2c" and len(core.lengths) == 1
        doubling = 2.0 ** (self.weight + core.backward)
        return struct.pack(f"16x2d7if{len(fields)}I", 1.0, 0.0, *head, *reals, doubling, *fields)

    def microseconds(self, chip: Chip) -> float:
        """From one launch to the next, as fitted on an H100."""
        radices = [radix for radix, *_ in self.stages]
        cycles = 0.5 + sum(0.2 if radix <= LARGEST_BUTTERFLY else 0.12 * radix for radix in radices)
        cycles *= max(self.points, _LEAST_TILE) * -(-self.blocks // chip.processors)
        return 3.4 + 0.34 * len(radices) + cycles * (chip.double_slowdown if self.core.double else 1) / 1030


class OneLaunch(Solver):
    name = "fftgc small kernel"
    is_kernel = True

    def __init__(self, chip: Chip) -> None:
        self.chip = chip

    def trips(self, core: Core, workload: int) -> float | None:
        """Against cuFFT's launches, which count as one trip."""
        assert core.whole is not None
        reach = max(
            sum(n * abs(stride) for n, stride in zip(*each[:2], strict=True)) for each in core.whole[:2]
        )
        if (
            core.size >= MOST_ELEMENTS
            or reach >> 31
            or math.prod(core.lengths) * core.itemsize > self.chip.shared
        ):
            return None
        launch = Launch(core, self.chip)
        if (
            len(launch.axes) > MOST_AXES
            or len(launch.stages) > MOST_STAGES
            or launch.shared > self.chip.shared
            or any(radix > _LARGEST_PRIME for radix, *_ in launch.stages)
        ):
            return None
        launches: float = len(core.lengths) + core.backward + (core.op == "c2r")
        launches += core.op == "c2c" and launch.reads_reals
        is_transposed = core.inner > 1 and (core.outer > 1 or core.op != "c2c")
        rough = sum(n > 32 and rough_part(n, 7) > 1 for n in core.lengths)
        # For some of these lengths, such as 500 but not 1000, cuFFT takes a second launch and a work area.
        is_split = (
            core.op == "r2c" and len(core.lengths) == 1 and (n := core.lengths[0]) > 128 and n & (n - 1) > 0
        )
        launches += 1.5 * is_transposed + 0.5 * max(rough, is_split)
        return launch.microseconds(self.chip) / (0.7 + 3.5 * launches)
