"""What cuFFT and our kernels can do, and which is expected to be fastest. Pure."""

import math
import os

from fftgc.backend import Pass, Problem, Route, Rules
from fftgc_cufft import geometry

MAX_LOOP = 8  # strided calls for one pass, unless each of them is large
LARGE_CALL = 2 << 20  # bytes: enough work to hide a launch
WORTH_COMPILING = 1 << 20  # elements. Filters of a power of two are few, and are compiled at any size.
ONE_PASS = 4096  # cuFFT takes several passes over longer lines, and a callback then slows it down
WIDE = 16  # columns that fill a tile of the transpose
MAX_LINES = 1 << 31


def kernels_wanted() -> bool:
    setting = os.environ.get("FFTGC_KERNELS", "")
    if setting not in ("", "0", "1", "avx2", "avx512"):
        raise ValueError(f"FFTGC_KERNELS must be 0, 1, avx2 or avx512; got {setting!r}")
    return setting != "0"


def geometries(step: Pass, itemsize: int) -> tuple[geometry.Geometry, ...] | None:
    """One geometry for each launch of the transform kernel that the pass takes."""
    if step.op not in ("c2c", "filter") or len(step.lengths) > 1 or step.size // 2 >= MAX_LINES:
        return None
    n = step.lengths[0]
    if step.op == "filter" and n * step.response[1] >= 1 << 31:
        return None
    if single := geometry.one_pass(n, itemsize, step.inner > 1):
        return (single,)
    wide = step.inner * itemsize >= 2 * geometry.MIN_COLUMN_BYTES
    return geometry.two_passes(n, itemsize) if wide and step.op == "c2c" else None


class CufftRules(Rules):
    rank = 3
    fragile_c2r = True

    def __init__(self, kernels: bool = True) -> None:
        self.kernels = kernels

    def allows(self, step: Pass, problem: Problem) -> bool:
        if step.route == "kernel":
            return self.kernels and geometries(step, problem.itemsize) is not None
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
        if step.route == "callback":
            return step.scaled and step.backward and 1 in (step.outer, step.inner)
        call_bytes = math.prod(step.lengths) * step.inner * problem.itemsize
        return step.inner == 1 or step.outer <= MAX_LOOP or call_bytes >= LARGE_CALL

    def choose(self, step: Pass, problem: Problem) -> Route | None:
        def allows(route: Route) -> bool:
            return self.allows(step._replace(route=route), problem)

        reused, large = problem.effort != "once", step.size >= WORTH_COMPILING
        binary = all(n & (n - 1) == 0 for n in step.lengths)
        if step.op in ("filter", "rfilter"):
            return "kernel" if reused and (large or binary) and allows("kernel") else None
        n, compiles = max(step.lengths), reused and large
        # cuFFT has no call for a middle axis, and is slow on long strided lines of most lengths.
        if step.inner > 1 and (step.outer > 1 or (n > ONE_PASS and not binary and step.inner >= WIDE)):
            if len(step.lengths) > 1:
                return None
            return "kernel" if compiles and allows("kernel") else "tiled"
        # Elsewhere it is as fast as a copy, and all that can be saved is the sweep that scales the inverse.
        if compiles and binary and step.scaled and step.backward:
            if n >= (ONE_PASS if step.inner == 1 else ONE_PASS // 4) and allows("kernel"):
                return "kernel"
            if n <= (ONE_PASS if step.inner == 1 else ONE_PASS // 4) and allows("callback"):
                return "callback"
        return "vendor" if allows("vendor") else "tiled" if allows("tiled") else None
