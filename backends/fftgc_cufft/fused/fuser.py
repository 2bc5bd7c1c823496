"""What the planner knows of the fused kernels."""

import math
from collections.abc import Sequence

from fftgc.contract import Fuser, Fusion, Pass, Pipeline
from fftgc.factors import prime_factors, rough_part
from fftgc.layout import Shape
from fftgc.transform.legs import Leg
from fftgc.transform.step import Signal
from fftgc_cufft.fused import cost, rader, slabs
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.fused.task import dense_ends, ends_of, is_mirrored, line_axes, result_of, task_of

# Elements from which a kernel is compiled. A plan with maps gains most, since it saves whole launches.
WORTH_COMPILING, WORTH_FUSING = 1 << 19, 1 << 16
# What the kernels' 32-bit indices allow. Padded rows add up to a sixteenth to the lines.
_MOST_POINTS, _MOST_LINES = 1 << 28, 15 << 27
# Such a pass takes this much longer than is estimated. That decides among schedules, not among geometries.
_FILTER_IN_CLUSTER = 1.22


class KernelFuser(Fuser):
    name = "fftgc kernel"

    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self.plane_bytes = max(chip.shared * 3 // 4, chip.shared * chip.cluster // 3)
        self.cached_bytes = chip.cache // 2
        # For tiles up to such a share of a multiprocessor's shared memory, the time against a copy's.
        self._fits = [(0.17, 1.0), (0.47, 1.05), (0.8, 1.15), (1.0, 1.3)][: 3 + (chip.cluster == 1)]
        self._fits += [(0.3 * chip.cluster, 1.18), (0.47 * chip.cluster, 1.35), (chip.cluster, 1.8)]

    def is_worthwhile(self, elements: int, is_bare: bool, once: bool) -> bool:
        return elements >= (WORTH_COMPILING if is_bare or once else WORTH_FUSING)

    def takes(self, length: int, double: bool, sparingly: bool) -> bool:
        rough, itemsize = rough_part(length, 7), 16 if double else 8
        if sparingly:
            return rough == 1
        return all(
            not rader.is_needed(p, itemsize) or rader.matrix(p, itemsize) for p in prime_factors(rough)
        )

    def padded(self, least: int, sparingly: bool) -> list[int]:
        part = max(1, (1 << (least - 1).bit_length()) // 32)
        lengths = [n * part for n in ((20, 24, 32) if sparingly else (18, 20, 21, 24, 25, 28, 30, 32))]
        *others, power = [n for n in lengths if n >= least]
        return [*others[: 1 if sparingly else 3], power]

    def pipeline(self, passes: Sequence[Pass], axes: Shape) -> tuple[float, Pipeline] | None:
        cuts = slabs.cuts(passes, axes, self.chip)
        options = [
            (self._bytes(way[0]), each) for each in cuts if (way := slabs.best(passes, each, self.chip))
        ]
        return min(options, default=None)

    def _bytes(self, cycles: float) -> float:
        """That could be copied meanwhile. Among passes that are meant for a pipeline, it is a copy in L2."""
        return cycles * cost.BYTES_A_CYCLE * self.chip.processors / 2 / cost.memory_share(self.chip)

    def in_pipelines(self) -> Fuser:
        return type(self)(self.chip.in_pipeline())

    def takes_fewer_rows(self, step: Pass) -> bool:
        assert step.fusion is not None
        if step.pipeline and step.pipeline.axes[0] != 0:
            return False
        return [each.axis for each in line_axes(step.fusion, *ends_of(step))[-1:]] == [0]

    def guess(self, legs: tuple[Leg, ...], x: Signal, order: Shape, turns: bool) -> float | None:
        """From the size of a tile, and from the length of the pieces that it reads and writes."""
        itemsize, axes = 16 if x.double else 8, {leg.axis: leg for leg in legs}
        points = math.prod([leg.length for leg in legs]) * (1 + is_mirrored(legs))
        piece, beside = itemsize, 1  # of one line, and the lines that lie next to it
        for axis in reversed(order):
            leg = axes.get(axis)
            if leg and beside == 1 and leg.steps()[0][0] == leg.steps()[1][0] == 1:
                piece *= leg.length
                if leg.is_whole:
                    continue
            beside *= leg.others if leg else x.shape[axis]
            if leg:
                break
        options = []
        for width in {min(beside, max(1, nbytes // piece)) for nbytes in (1, 64, 128, 256)}:
            share = points * width * itemsize / self.chip.shared
            if fit := next((trips for most, trips in self._fits if share <= most), None):
                options.append(fit * (1 + 12 / min(512, piece * width)) + 0.01 * len(legs))
        return min(options) * (max(1, math.log2(points) / 8) if turns else 1) if options else None

    def cost(self, fusion: Fusion, order: Shape, read: int, written: int) -> float | None:
        shape, legs = fusion.signal.shape, fusion.legs
        lines = math.prod(shape) // math.prod([leg.length for leg in legs])
        if lines >= _MOST_LINES or max(leg.points for leg in legs) > _MOST_POINTS or max(read, written) >> 40:
            return None
        src, dst = dense_ends(fusion.signal, order), dense_ends(result_of(fusion), order)
        found = cost.best(task_of(fusion, src, dst, (read, written)), self.chip)
        if found is None:
            return None
        demands, chip = found[0], self.chip
        points = math.prod(shape) // (2 if legs[0].op == "r2c" and not fusion.signal.is_complex else 1)
        blocks = max(1.0, points / demands.points / chip.processors)
        cycles = cost.cycles(demands, blocks, read / points, written / points, share=cost.memory_share(chip))
        is_slow = demands.turns and demands.cluster > 2
        return self._bytes(float(cycles)) * (_FILTER_IN_CLUSTER if is_slow else 1)
