"""oneMKL's solvers, and what each is expected to cost beside the kernels.

A kernel is expected to win only on the kinds of shape where it is typically 1.3 times as fast as the best of
oneMKL's solvers, or more; docs/performance.md has the figures.
"""

from typing import Any

from fftgc.contract import Core, Rules, Solver
from fftgc.toolkit.onemkl_lengths import has_inexact_matrix, has_large_factor, may_be_inexact
from fftgc_native.rules import VECTOR_BYTES, host_rules, kernels

# On longer columns oneMKL takes several times the array as scratch.
_LONGEST_VENDOR_COLUMN = 4096
# On smaller planes, one call over several lengths is slower than a batched core for each.
_SMALLEST_VENDOR_PLANE = 1 << 17
_THREADED_LINE_BYTES = 1 << 20  # a shorter line gains nothing from threads


class Direct(Solver):
    """The names are those of solvers/module.cpp."""

    name = "direct vendor call"
    scales_freely = False

    def __init__(self, isa: str | None, intel: bool) -> None:
        self._isa, self._intel = isa, intel

    def trips(self, core: Core, workload: int) -> float | None:
        rank = len(core.lengths)
        if has_inexact_matrix(core):
            return None
        if rank > 1:
            if core.op != "c2c" or core.inner > 1:
                return None
            large = self._intel or core.size // core.outer >= _SMALLEST_VENDOR_PLANE
            return rank * (0.9 if large and not _kernels_contend(core, self._isa, self._intel) else 4.0)
        if core.inner == 1:
            return 1.3
        if core.op != "c2c" or core.lengths[0] > _LONGEST_VENDOR_COLUMN:
            return None
        # Each call on columns has a fixed cost, which short columns and narrow slabs do not repay.
        return 1.5 if core.lengths[0] >= 32 and (core.outer == 1 or core.inner >= 16) else 2.4


class Transposed(Solver):
    name = "vendor call on transposed tiles"

    def trips(self, core: Core, workload: int) -> float | None:
        return 2.0 if len(core.lengths) == 1 and core.inner > 1 and not has_inexact_matrix(core) else None


class Chirp(Solver):
    """For the lengths on which oneMKL is inexact: a convolution over a power of two, on which it is not."""

    name = "vendor calls in a chirp"

    def trips(self, core: Core, workload: int) -> float | None:
        return 2.0 if len(core.lengths) == 1 and has_inexact_matrix(core) else None


def mkl_rules(executor: Any, isa: str | None, intel: bool) -> Rules:
    """``isa`` is the kernels' instruction set, or None to turn them off."""
    solvers = [Direct(isa, intel), Transposed(), Chirp()]
    if isa is not None:
        solvers += kernels(
            executor,
            isa,
            lambda core: 1.0 if _kernels_contend(core, isa, intel) and _kernel_wins(core, isa) else 3.0,
        )
    return host_rules(solvers, rank=3)


def _kernels_contend(core: Core, isa: str | None, intel: bool) -> bool:
    """oneMKL has faster code for Intel's processors, which the kernels have not been measured against.

    There they get only the strided cores, and the lines on which that code has a fault.
    """
    faulty = (
        _only_kernels_can_thread(core)
        or may_be_inexact(core)
        # Wider than has_inexact_matrix, since the errors of smaller factors add up over several axes.
        or (core.double and any(map(has_large_factor, core.lengths)))
    )
    return isa is not None and (not intel or core.inner > 1 or faulty)


def _kernel_wins(core: Core, isa: str) -> bool:
    n = core.lengths[0]
    wide = isa == "avx512"
    lanes = 2 * VECTOR_BYTES[isa] // core.itemsize
    crowd = lanes // 2 + 1 if wide else lanes  # lines that fill a vector well enough
    if core.inner > 1:
        if core.size >= 64 and max(core.inner, core.outer) >= crowd:
            return True
    elif core.outer >= crowd and (n > 64 or _short_rows_win(core, wide)):
        return True
    # Few lines: each is split into a matrix, which must be large enough to fill the vectors by itself.
    if has_large_factor(n):
        return n >= (256 if wide else 2048)
    if not wide:
        alone = core.outer == core.inner == 1  # on several lines the kernels mostly miss the margin
        return n >= (4096 if core.double else 6000) if alone else n > 1 << 16
    return n >= (1 << 16 if core.inner > 1 else 1024 if core.op in ("c2c", "filter") else 4096)


def _only_kernels_can_thread(core: Core) -> bool:
    """One long complex line, on which oneMKL's threads can crash unless its length is a power of two."""
    n = core.lengths[0]
    alone = core.op in ("c2c", "filter") and core.size == n
    return alone and core.threads > 1 and n * core.itemsize >= _THREADED_LINE_BYTES and n & (n - 1) != 0


def _short_rows_win(core: Core, wide: bool) -> bool:
    """oneMKL has unrolled code for short rows, which the kernels' transposes do not always pay for."""
    n = core.lengths[0]
    if core.op in ("filter", "rfilter"):
        return n > 4
    if not core.double:
        return n not in (1, 2, 4)
    if core.op == "c2c":
        return n == 64 or (wide and n > 32)
    return n == 64 or (n & (n - 1) != 0 and (wide or n > 32))
