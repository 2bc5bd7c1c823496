"""What cuFFT and our kernels can do, and what each is expected to cost. Pure."""

import math

from fftgc.contract import Core, Rules, Solver
from fftgc_cufft import geometry

MAX_LOOP = 8  # strided calls for one core, unless each of them is large
LARGE_CALL = 2 << 20  # bytes: enough work to hide a launch
WORTH_COMPILING = 1 << 20  # elements. Filters of a power of two are few, and are compiled at any size.
ONE_PASS = 4096  # cuFFT takes several passes over longer lines
LONG_ROW = 30000  # on shorter rows, cuFFT and a sweep are faster than two passes of the kernel
WIDE = 16  # columns that fill a tile of the transpose
SHORT_ROW = 32  # shorter rows have too few threads each to read whole sectors
MAX_LINES = 1 << 31
_TRANSFORMS = ("c2c", "r2c", "c2r")
_POOR = 12.0  # the trips of a solver that can run a core, but loses on its kind or takes too long to compile


def _is_binary(core: Core) -> bool:
    return all(n & (n - 1) == 0 for n in core.lengths)


def _is_slow_in_cufft(core: Core) -> bool:
    """cuFFT has no call for a middle axis, and is slow on long strided lines."""
    return core.inner > 1 and (core.outer > 1 or (max(core.lengths) > ONE_PASS and core.inner >= WIDE))


class Direct(Solver):
    name = "direct vendor call"
    scales_freely = False

    def __init__(self, has_kernels: bool) -> None:
        self._has_kernels = has_kernels

    def trips(self, core: Core, workload: int) -> float | None:
        rank = len(core.lengths)
        if core.op == "hermitian":
            return 0.1 if core.in_place else 1.0
        if core.op == "c2c":
            large_calls = math.prod(core.lengths) * core.inner * core.itemsize >= LARGE_CALL
            able = core.inner == 1 or core.outer <= MAX_LOOP or large_calls
        else:  # real data must start on a complex boundary, which a loop could not keep
            able = core.op in _TRANSFORMS and core.inner == 1 and (rank == 1 or core.lengths[-1] > 1)
        if not able:
            return None
        if _is_slow_in_cufft(core):
            return 4.0 * rank
        # Taken one length at a time, the inverse can have a kernel apply its scale, which saves a sweep.
        kernel_scales = (
            self._has_kernels
            and workload >= WORTH_COMPILING
            and _is_binary(core)
            and max(core.lengths) <= ONE_PASS
        )
        return (
            rank + 1.0
            if rank > 1 and core.scaled and core.backward and kernel_scales
            else 1.0 + 0.8 * (rank - 1)
        )


class Transposed(Solver):
    name = "vendor call on transposed tiles"

    def trips(self, core: Core, workload: int) -> float | None:
        return 3.0 if core.op in _TRANSFORMS and len(core.lengths) == 1 and core.inner > 1 else None


class Kernel(Solver):
    is_kernel = True

    def __init__(self, algorithm: str, shared_bytes: int) -> None:
        self.name, self._algorithm = f"fftgc kernel, {algorithm}", algorithm
        self._shared_bytes = shared_bytes

    def trips(self, core: Core, workload: int) -> float | None:
        found = geometries(core, self._shared_bytes)
        if not found or self._algorithm != (
            "two sweeps" if found[1:] else "chirp" if found[0].mode == "chirp" else "one sweep"
        ):
            return None
        large = workload >= WORTH_COMPILING
        if core.op == "c2c":
            return 0.95 if large and (_is_slow_in_cufft(core) or _beats_cufft(core, found)) else _POOR
        coalesced = core.inner > 1 or core.lengths[0] >= SHORT_ROW
        return 1.0 if workload and (large or _is_binary(core)) and coalesced else _POOR


def _beats_cufft(core: Core, found: tuple[geometry.Geometry, ...]) -> bool:
    """On contiguous rows, or on the columns of one matrix."""
    n, binary = core.lengths[0], _is_binary(core)
    # Mostly cuFFT is as fast, and all that can be saved is the sweep that scales the inverse.
    saves_sweep = core.scaled and core.backward
    if core.inner > 1:
        return (n > ONE_PASS // 4 and not binary) or saves_sweep
    if found[0].mode == "chirp":
        return geometry.is_awkward(n)
    if len(found) == 2:
        return saves_sweep and n > LONG_ROW
    return saves_sweep and (binary or n >= SHORT_ROW)


def geometries(core: Core, shared_bytes: int) -> tuple[geometry.Geometry, ...]:
    """One for each launch of the transform kernel that the core takes; none if the kernel cannot."""
    n, columns, itemsize = core.lengths[0], core.inner > 1, core.itemsize
    shared = shared_bytes if columns else min(shared_bytes, geometry.SHARED_BYTES)
    if len(core.lengths) > 1 or core.size // 2 >= MAX_LINES or core.op in ("r2c", "c2r", "hermitian"):
        return ()
    if core.op == "c2c":
        single = geometry.one_pass(n, itemsize, columns, "transform", shared)
        narrow = core.inner * itemsize < 2 * geometry.SECTOR
        if single is None and (pair := geometry.two_passes(n, itemsize, shared_bytes, narrow)):
            return pair
        if single is None and not columns:
            single = geometry.chirp(n, itemsize, shared_bytes)
    elif n * core.response[1] >= 1 << 31 or (not columns and core.response[1] != 1):
        return ()
    elif core.op == "filter":
        single = geometry.one_pass(n, itemsize, columns, "filter", shared)
    else:
        single = None if columns or n % 2 else geometry.one_pass(n // 2, itemsize, False, "rfilter", shared)
    return (single,) if single else ()


def cufft_rules(kernels: bool = True, shared_bytes: int = geometry.SHARED_BYTES) -> Rules:
    """``shared_bytes`` is the most shared memory that a block can have."""
    ours = [Kernel(algorithm, shared_bytes) for algorithm in ("one sweep", "two sweeps", "chirp") if kernels]
    return Rules(
        (Direct(kernels), Transposed(), *ours),
        rank=3,
        tile_bytes=32 << 20,
        launch_bytes=8 << 20,
        pairs_reals=True,
        fragile_c2r=True,
        separate_reals=True,
    )
