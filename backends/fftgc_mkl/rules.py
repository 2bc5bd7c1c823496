"""Which route runs which pass on the host.

A kernel is chosen only for the kinds of shape where it is typically 1.3 times as fast as the best oneMKL
route, or more; docs/performance.md has the figures.
"""

from fftgc.backend import Pass, Problem, Route, Rules
from fftgc.onemkl_lengths import has_inexact_matrix, has_large_factor, may_be_inexact

VECTOR_BYTES = {"avx2": 32, "avx512": 64}
# On longer columns oneMKL takes several times the array as scratch.
_LONGEST_VENDOR_COLUMN = 4096
# On smaller planes, one call over several lengths is slower than a batched pass for each.
_SMALLEST_VENDOR_PLANE = 1 << 17
_THREADED_LINE_BYTES = 1 << 20  # a shorter line gains nothing from threads


class MklRules(Rules):
    """``isa`` is the kernels' instruction set, or None to turn them off."""

    rank = 3

    def __init__(self, isa: str | None = "avx512", intel: bool = False) -> None:
        self.isa = isa
        self.intel = intel

    def allows(self, step: Pass, problem: Problem) -> bool:
        rows = len(step.lengths) == 1 and step.inner == 1
        if step.route == "vendor" and not rows and has_inexact_matrix(step, problem):
            return False  # the executor avoids that fault only on rows
        if len(step.lengths) > 1:
            return step.route == "vendor" and step.op == "c2c" and step.inner == 1
        if step.route == "vendor":
            return step.inner == 1 or (step.op == "c2c" and step.lengths[0] <= _LONGEST_VENDOR_COLUMN)
        if step.route == "kernel":
            return self.isa is not None
        return step.route == "tiled" and step.inner > 1

    def choose(self, step: Pass, problem: Problem) -> Route | None:
        whole = self.allows(step._replace(route="vendor"), problem)
        # oneMKL has faster code for Intel's processors, which the kernels have not been measured against.
        # There they get only the strided passes, and the lines on which that code has a fault.
        faulty = (
            _only_kernels_can_thread(step, problem)
            or may_be_inexact(step, problem)
            # Wider than has_inexact_matrix, since the errors of smaller factors add up over several axes.
            or (problem.double and any(map(has_large_factor, step.lengths)))
        )
        leave_to_intel = self.intel and step.inner == 1 and not faulty
        contend = self.isa is not None and not leave_to_intel
        if len(step.lengths) > 1:
            large = step.size // step.outer >= _SMALLEST_VENDOR_PLANE
            return "vendor" if whole and not contend and (large or self.intel) else None
        if contend and self._kernel_wins(step, problem):
            return "kernel"
        if step.inner == 1:
            return "vendor"
        # Each vendor call on columns has a fixed cost, which short columns and narrow slabs do not repay.
        repaid = step.lengths[0] >= 32 and (step.outer == 1 or step.inner >= 16)
        return "vendor" if whole and repaid else "tiled"

    def _kernel_wins(self, step: Pass, problem: Problem) -> bool:
        assert self.isa is not None
        n = step.lengths[0]
        wide = self.isa == "avx512"
        lanes = 2 * VECTOR_BYTES[self.isa] // problem.itemsize
        crowd = lanes // 2 + 1 if wide else lanes  # lines that fill a vector well enough
        if step.inner > 1:
            if step.size >= 64 and max(step.inner, step.outer) >= crowd:
                return True
        elif step.outer >= crowd and (n > 64 or _short_rows_win(step, problem.double, wide)):
            return True
        # Few lines: each is split into a matrix, which must be large enough to fill the vectors by itself.
        if has_large_factor(n):
            return n >= (256 if wide else 2048)
        if not wide:
            alone = step.outer == step.inner == 1  # on several lines the kernels mostly miss the margin
            return n >= (4096 if problem.double else 6000) if alone else n > 1 << 16
        return n >= (1 << 16 if step.inner > 1 else 1024 if problem.halved is None else 4096)


def _only_kernels_can_thread(step: Pass, problem: Problem) -> bool:
    """One long complex line, on which oneMKL's threads can crash unless its length is a power of two."""
    n = step.lengths[0]
    alone = step.op in ("c2c", "filter") and step.size == n
    return alone and problem.threads > 1 and n * problem.itemsize >= _THREADED_LINE_BYTES and n & (n - 1) != 0


def _short_rows_win(step: Pass, double: bool, wide: bool) -> bool:
    """oneMKL has unrolled code for short rows, which the kernels' transposes do not always pay for."""
    n = step.lengths[0]
    if step.op in ("filter", "rfilter"):
        return n > 4
    if not double:
        return n not in (1, 2, 4)
    if step.op == "c2c":
        return n == 64 or (wide and n > 32)
    return n == 64 or (n & (n - 1) != 0 and (wide or n > 32))
