"""What oneMKL's SYCL DFT can do, and what it does best."""

from fftgc.backend import Pass, Problem, Route, Rules

_SMALL_SLAB = 1 << 13  # elements that take less time to transform than their submission does
_FEW_SLABS = 3  # a tile takes this many submissions too
# Along a strided axis each thread takes scratch for two dozen columns, so longer ones go through a tile.
_LONGEST_COLUMN_BYTES = 256 << 10
_LONGEST_COLUMN = (1 << 22) - 1  # DFTI may refuse a longer strided axis


class SyclRules(Rules):
    rank = 3

    def allows(self, step: Pass, problem: Problem) -> bool:
        if step.op not in ("c2c", "r2c", "c2r"):
            return False
        if step.route == "tiled":
            return len(step.lengths) == 1 and step.inner > 1
        if step.route != "vendor" or _column(step) > _LONGEST_COLUMN:
            return False
        # Only "c2r" over one length gives NumPy's answer for a spectrum that is not Hermitian, and
        # keeping "r2c" the same lets one descriptor serve both.
        return len(step.lengths) == 1 or (step.op == "c2c" and step.inner == 1)

    def choose(self, step: Pass, problem: Problem) -> Route | None:
        # A descriptor has one batch distance, so on a middle axis "vendor" is a submission for each slab.
        many_slabs = step.inner > 1 and step.outer > _FEW_SLABS and step.size < step.outer * _SMALL_SLAB
        long_columns = _column(step) * problem.itemsize > _LONGEST_COLUMN_BYTES
        route: Route = "tiled" if many_slabs or long_columns else "vendor"
        return route if self.allows(step._replace(route=route), problem) else None


def _column(step: Pass) -> int:
    """The longest transformed axis that is not contiguous, or 0."""
    return max(step.lengths if step.inner > 1 else step.lengths[:-1], default=0)
