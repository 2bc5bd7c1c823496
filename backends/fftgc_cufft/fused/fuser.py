"""What the planner knows of the fused kernels."""

import math

from fftgc.contract import Fuser, Fusion
from fftgc.factors import rough_part
from fftgc.layout import Shape
from fftgc_cufft.fused import cost
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.fused.task import dense_ends, result_of, task_of

# Elements from which a kernel is compiled. A plan with maps gains most, since it saves whole launches.
WORTH_COMPILING, WORTH_FUSING = 1 << 19, 1 << 16
_MOST_POINTS, _MOST_LINES = 1 << 28, 1 << 31  # what the kernels' 32-bit indices allow


class KernelFuser(Fuser):
    name = "fftgc kernel"

    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self.capacity = chip.shared * chip.cluster

    def is_worthwhile(self, elements: int, is_bare: bool, once: bool) -> bool:
        return elements >= (WORTH_COMPILING if is_bare or once else WORTH_FUSING)

    def takes(self, length: int, double: bool, sparingly: bool) -> bool:
        return rough_part(length, 7 if sparingly else 31) == 1

    def padded(self, least: int) -> list[int]:
        power = max(8, 1 << (least - 1).bit_length())
        return [n for n in (power // 8 * 5, power // 4 * 3, power) if n >= least][:2]

    def cost(self, fusion: Fusion, order: Shape, read: int, written: int) -> float | None:
        shape, legs = fusion.signal.shape, fusion.legs
        lines = math.prod(shape) // math.prod([leg.length for leg in legs])
        if lines >= _MOST_LINES or max(leg.points for leg in legs) > _MOST_POINTS or max(read, written) >> 40:
            return None
        task = task_of(fusion, dense_ends(fusion.signal, order), dense_ends(result_of(fusion), order))
        found = cost.best(task, self.chip)
        if found is None:
            return None
        demands, chip = found[0], self.chip
        points = math.prod(shape) // (2 if legs[0].op == "r2c" and not fusion.signal.is_complex else 1)
        blocks = max(1.0, points / demands.points / chip.processors)
        cycles = cost.cycles(demands, blocks, read / points, written / points)
        return float(cycles) * cost.BYTES_A_CYCLE * chip.processors / 2
