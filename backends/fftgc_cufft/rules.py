"""What cuFFT can do, and what that is expected to cost. Pure."""

import math

from fftgc.contract import Core, Rules, Solver
from fftgc.factors import rough_part
from fftgc_cufft.fused.fuser import WORTH_COMPILING, KernelFuser
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.small import OneLaunch

MAX_LOOP = 8  # strided calls for one core, unless each of them is large
LARGE_CALL = 2 << 20  # bytes: enough work to hide a launch
LAUNCH_BYTES = 4 << 20
ONE_PASS = 4096  # cuFFT takes several passes over longer lines
WIDE = 16  # columns that fill a tile of the transpose
_TRANSFORMS = ("c2c", "r2c", "c2r")


def is_awkward(n: int) -> bool:
    """Whether cuFFT takes the length as a convolution, which it does for a prime factor above 127."""
    return rough_part(n, 127) > 1


def _is_slow_in_cufft(core: Core) -> bool:
    """cuFFT has no call for a middle axis, and is slow on long strided lines."""
    return core.inner > 1 and (core.outer > 1 or (max(core.lengths) > ONE_PASS and core.inner >= WIDE))


def _trips(n: int) -> float:
    """Of cuFFT along one axis."""
    if is_awkward(n):
        return 3.0 if n < ONE_PASS // 2 else 15.0
    if n <= 32:
        return 1.0
    smooth = 1.04 if n <= 2 * ONE_PASS and not n & (n - 1) else 1.2 if n <= 4 * ONE_PASS else 3.2
    return smooth * (1 if rough_part(n, 7) == 1 else 1.4 if rough_part(n, 31) == 1 else 4)


def _weighed(passes: float, core: Core) -> float:
    """As trips, which count each element as complex. Against a fused pass, the further launches count too."""
    launches = (
        (passes - 1) * 2 * LAUNCH_BYTES / (core.size * core.itemsize) if core.size >= WORTH_COMPILING else 0
    )
    return passes * (1.0 if core.op == "c2c" else 0.5) + launches


class Direct(Solver):
    name = "direct vendor call"
    scales_freely = False

    def trips(self, core: Core, workload: int) -> float | None:
        rank = len(core.lengths)
        if core.op == "hermitian":
            return 0.05 if core.in_place else 0.5
        if core.op == "c2c":
            large_calls = math.prod(core.lengths) * core.inner * core.itemsize >= LARGE_CALL
            able = core.inner == 1 or core.outer <= MAX_LOOP or large_calls
        else:  # real data must start on a complex boundary, which a loop could not keep
            able = core.op in _TRANSFORMS and core.inner == 1 and (rank == 1 or core.lengths[-1] > 1)
        if not able:
            return None
        trips = sum(map(_trips, core.lengths)) * (1.25 if rank > 1 else 2.2 if core.inner > 1 else 1)
        trips += 3.0 * rank * _is_slow_in_cufft(core)
        return _weighed(trips + (core.scaled and core.backward), core)


class Transposed(Solver):
    name = "vendor call on transposed tiles"

    def trips(self, core: Core, workload: int) -> float | None:
        if core.op in _TRANSFORMS and len(core.lengths) == 1 and core.inner > 1:
            return _weighed(2.0 + _trips(core.lengths[0]), core)
        return None


def cufft_rules(kernels: bool = True, chip: Chip = Chip()) -> Rules:  # noqa: B008
    return Rules(
        (Direct(), Transposed()),
        rank=3,
        tile_bytes=32 << 20,
        launch_bytes=LAUNCH_BYTES,
        pairs_reals=True,
        fragile_c2r=True,
        separate_reals=True,
        fuser=KernelFuser(chip) if kernels else None,
        at_once=OneLaunch(chip) if kernels else None,
    )
