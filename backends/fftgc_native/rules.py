"""The host's kernels, as solvers."""

import functools
from collections.abc import Callable
from typing import Any

from fftgc.contract import Core, Rules, Solver

VECTOR_BYTES = {"avx2": 32, "avx512": 64}
_KERNELS = (  # as named in kernels/kernels.cpp
    "one sweep",
    "two sweeps",
    "two sweeps in place",
    "three sweeps",
    "long even row",
    "long odd row",
    "chirp",
    "transposed tiles",
)
_RUNNER_UP = 2.5  # times the cost of the kernel that is expected to be fastest


class Kernel(Solver):
    is_kernel = True

    def __init__(
        self, name: str, ranked: Callable[[Core], list[str]], trips: Callable[[Core], float]
    ) -> None:
        self.name, self._ranked, self._trips = f"fftgc kernel, {name}", ranked, trips

    def trips(self, core: Core, workload: int) -> float | None:
        ranked = self._ranked(core)
        if self.name not in ranked:
            return None
        return self._trips(core) * (1 if self.name == ranked[0] else _RUNNER_UP)


def kernels(executor: Any, isa: str, trips: Callable[[Core], float] = lambda core: 1.0) -> list[Solver]:
    """``trips`` is the cost of the best kernel for a core."""

    @functools.lru_cache(maxsize=16)
    def ranked(core: Core) -> list[str]:
        return executor.kernels_for(core, isa) if len(core.lengths) == 1 else []

    return [Kernel(name, ranked, trips) for name in _KERNELS]


def host_rules(solvers: list[Solver], rank: int) -> Rules:
    """A tile, the lines that it is loaded from and a core's tables fit the L2 cache together."""
    return Rules(
        tuple(solvers), rank, tile_bytes=256 << 10, launch_bytes=2 << 10, tile_trips=0.4, two_way=True
    )
