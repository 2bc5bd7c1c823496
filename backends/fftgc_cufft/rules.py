"""What cuFFT and our kernels can do, and which is expected to be fastest. Pure."""

import math

from fftgc.backend import Pass, Problem, Route, Rules
from fftgc_cufft import geometry

MAX_LOOP = 8  # strided calls for one pass, unless each of them is large
LARGE_CALL = 2 << 20  # bytes: enough work to hide a launch
WORTH_COMPILING = 1 << 20  # elements. Filters of a power of two are few, and are compiled at any size.
ONE_PASS = 4096  # cuFFT takes several passes over longer lines
LONG_ROW = 30000  # on shorter rows, cuFFT and a sweep are faster than two passes of the kernel
WIDE = 16  # columns that fill a tile of the transpose
SHORT_ROW = 32  # shorter rows have too few threads each to read whole sectors
MAX_LINES = 1 << 31


class CufftRules(Rules):
    rank = 3
    fragile_c2r = True

    def __init__(self, kernels: bool = True, shared_bytes: int = geometry.SHARED_BYTES) -> None:
        self.kernels = kernels
        self.shared_bytes = shared_bytes  # the most shared memory that a block can have

    def geometries(self, step: Pass, itemsize: int) -> tuple[geometry.Geometry, ...]:
        """One for each launch of the transform kernel that the pass takes; none if the kernel cannot."""
        n, columns = step.lengths[0], step.inner > 1
        shared = self.shared_bytes if columns else min(self.shared_bytes, geometry.SHARED_BYTES)
        if len(step.lengths) > 1 or step.size // 2 >= MAX_LINES or step.op in ("r2c", "c2r"):
            return ()
        if step.op == "c2c":
            single = geometry.one_pass(n, itemsize, columns, "transform", shared)
            narrow = step.inner * itemsize < 2 * geometry.SECTOR
            if single is None and (pair := geometry.two_passes(n, itemsize, self.shared_bytes, narrow)):
                return pair
            if single is None and not columns:
                single = geometry.chirp(n, itemsize, self.shared_bytes)
        elif n * step.response[1] >= 1 << 31 or (not columns and step.response[1] != 1):
            return ()
        elif step.op == "filter":
            single = geometry.one_pass(n, itemsize, columns, "filter", shared)
        else:
            single = (
                None if columns or n % 2 else geometry.one_pass(n // 2, itemsize, False, "rfilter", shared)
            )
        return (single,) if single else ()

    def algorithm(self, step: Pass, problem: Problem) -> str:
        """See ``Backend.algorithm``."""
        first, *second = self.geometries(step, problem.itemsize)
        return "two sweeps" if second else "chirp" if first.mode == "chirp" else "one sweep"

    def allows(self, step: Pass, problem: Problem) -> bool:
        if step.route == "kernel":
            return self.kernels and bool(self.geometries(step, problem.itemsize))
        if step.op not in ("c2c", "r2c", "c2r"):
            return False
        if step.route == "tiled":
            return len(step.lengths) == 1 and step.inner > 1
        if step.op != "c2c":  # real data must start on a complex boundary, which a loop could not keep
            return (
                step.route == "vendor"
                and step.inner == 1
                and (len(step.lengths) == 1 or step.lengths[-1] > 1)
            )
        call_bytes = math.prod(step.lengths) * step.inner * problem.itemsize
        return step.inner == 1 or step.outer <= MAX_LOOP or call_bytes >= LARGE_CALL

    def choose(self, step: Pass, problem: Problem) -> Route | None:
        def allows(route: Route) -> bool:
            return self.allows(step._replace(route=route), problem)

        reused, large = problem.effort != "once", step.size >= WORTH_COMPILING
        binary = all(n & (n - 1) == 0 for n in step.lengths)
        if step.op in ("filter", "rfilter"):
            coalesced = step.inner > 1 or step.lengths[0] >= SHORT_ROW
            return "kernel" if reused and (large or binary) and coalesced and allows("kernel") else None
        n, compiles = max(step.lengths), reused and large
        # cuFFT has no call for a middle axis, and is slow on long strided lines.
        if step.inner > 1 and (step.outer > 1 or (n > ONE_PASS and step.inner >= WIDE)):
            if len(step.lengths) > 1:
                return None
            return "kernel" if compiles and allows("kernel") else "tiled"
        if compiles and allows("kernel") and self._kernel_wins(step, problem.itemsize, binary):
            return "kernel"
        if compiles and binary and self._splits_for_scale(step, problem):
            return None
        return "vendor" if allows("vendor") else "tiled" if allows("tiled") else None

    def _splits_for_scale(self, step: Pass, problem: Problem) -> bool:
        """Whether an inverse over several lengths is faster one by one, so that a kernel can scale it."""
        inverse = step.backward and problem.halved is None and problem.varies is None
        return self.kernels and inverse and len(step.lengths) > 1 and max(step.lengths) <= ONE_PASS

    def _kernel_wins(self, step: Pass, itemsize: int, binary: bool) -> bool:
        """On contiguous rows, or on the columns of one matrix."""
        n, geometries = step.lengths[0], self.geometries(step, itemsize)
        # Mostly cuFFT is as fast, and all that can be saved is the sweep that scales the inverse.
        saves_sweep = step.scaled and step.backward
        if step.inner > 1:
            return (n > ONE_PASS // 4 and not binary) or saves_sweep
        if geometries[0].mode == "chirp":
            return geometry.is_awkward(n)
        if len(geometries) == 2:
            return saves_sweep and n > LONG_ROW
        return saves_sweep and (binary or n >= SHORT_ROW)
