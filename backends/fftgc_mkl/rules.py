"""oneMKL's solvers, and what each is expected to cost beside the kernels."""

from typing import Any

from fftgc.contract import Core, Rules, Solver
from fftgc.toolkit.onemkl_lengths import has_inexact_matrix, has_large_factor
from fftgc_native.rules import VECTOR_BYTES, host_rules, kernels

# On longer columns oneMKL takes several times the array as scratch.
_LONGEST_VENDOR_COLUMN = 4096
# On smaller planes, one call over several lengths is slower than a batched core for each.
_SMALLEST_VENDOR_PLANE = 1 << 17
_LONGEST_TIE = 128  # complex points of a row, up to which "row by row" ties even on a lone one
_MOST_VENDOR_BYTES = 100 << 10  # of a core that it gets beside the kernels, by estimate


def _is_fourier(core: Core) -> bool:
    return core.op not in ("dct", "dst")


class Direct(Solver):
    """The names are those of solvers/module.cpp."""

    name = "direct vendor call"
    scales_freely = False

    def __init__(self, beside_kernels: bool) -> None:
        self._beside_kernels = beside_kernels

    def trips(self, core: Core, workload: int) -> float | None:
        rank = len(core.lengths)
        if has_inexact_matrix(core) or not _is_fourier(core):
            return None
        if rank > 1:
            if core.op != "c2c" or core.inner > 1 or rank > 3:
                return None
            large = core.size // core.outer >= _SMALLEST_VENDOR_PLANE
            return rank * (0.9 if large and not self._beside_kernels else 4.0)
        if core.inner == 1:
            return 1.3
        if core.op != "c2c" or core.lengths[0] > _LONGEST_VENDOR_COLUMN:
            return None
        # Each call on columns has a fixed cost, which short columns and narrow slabs do not repay.
        return 1.5 if core.lengths[0] >= 32 and (core.outer == 1 or core.inner >= 16) else 2.4


class Transposed(Solver):
    name = "vendor call on transposed tiles"

    def trips(self, core: Core, workload: int) -> float | None:
        takes = len(core.lengths) == 1 and core.inner > 1 and _is_fourier(core)
        return 2.0 if takes and not has_inexact_matrix(core) else None


class Chirp(Solver):
    """For the lengths on which oneMKL is inexact: a convolution over a power of two, on which it is not."""

    name = "vendor calls in a chirp"

    def trips(self, core: Core, workload: int) -> float | None:
        return 2.0 if len(core.lengths) == 1 and _is_fourier(core) and has_inexact_matrix(core) else None


def mkl_rules(executor: Any, isa: str | None, intel: bool) -> Rules:
    """``isa`` is the kernels' instruction set, or None to turn them off."""
    solvers = [Direct(isa is not None), Transposed(), Chirp()]
    if isa is not None:
        solvers += kernels(
            executor, isa, lambda core, best: 2.0 if _vendor_is_faster(core, best, isa, intel) else 1.0
        )
    return host_rules(solvers)


def _vendor_is_faster(core: Core, best_kernel: str, isa: str, intel: bool) -> bool:
    """oneMKL has unrolled code for short rows of smooth lengths, the best of it only for Intel's processors.

    That wins where a few rows would leave the kernels' lanes idle, which short rows and most powers of two
    do not. No length on which oneMKL has a fault is among these.
    """
    if core.op not in ("c2c", "r2c", "c2r") or core.inner > 1 or len(core.lengths) > 1:
        return False
    n, lanes = core.lengths[0], 2 * VECTOR_BYTES[isa] // core.itemsize
    if core.size * core.itemsize > _MOST_VENDOR_BYTES or n <= 8 or has_large_factor(n):
        return False
    points = n if core.op == "c2c" else n // 2
    is_binary, by_rows = n & (n - 1) == 0, best_kernel.endswith("row by row")
    if (is_binary and core.op == "c2c") or (by_rows and (is_binary or points <= _LONGEST_TIE)):
        return False
    lanes_idle = 2 * core.outer <= lanes and (points < lanes * lanes or points % lanes != 0)
    return lanes_idle and points <= (1024 if intel else 256)
