"""The host's kernels, as solvers."""

import functools
from collections.abc import Callable
from typing import Any

from fftgc.contract import Core, Rules, Solver

VECTOR_BYTES = {"simd128": 16, "avx2": 32, "avx512": 64}
_KERNELS = (  # as named in kernels/kernels.cpp
    "one sweep",
    "row by row",
    "all axes in cache",
    "two sweeps",
    "two sweeps in place",
    "three sweeps",
    "long even row",
    "long odd row",
    "chirp",
    "Rader",
    "transposed tiles",
)


class Kernel(Solver):
    is_kernel = True
    takes_placements = True

    def __init__(self, name: str, offers: Callable[[Core], dict[str, float]]) -> None:
        self.name, self._offers = f"fftgc kernel, {name}", offers

    def trips(self, core: Core, workload: int) -> float | None:
        return self._offers(core).get(self.name)


def kernels(executor: Any, isa: str, handicap: Callable[[Core, str], float] = lambda *_: 1.0) -> list[Solver]:
    """``handicap`` multiplies the cost of every kernel for a core. It is told which of them is the best."""

    @functools.lru_cache(maxsize=16)
    def offers(core: Core) -> dict[str, float]:
        ranked = executor.kernels_for(core, isa)
        factor = handicap(core, ranked[0][0]) if ranked else 1.0
        return {name: factor * trips for name, trips in ranked}

    return [Kernel(name, offers) for name in _KERNELS]


def host_rules(solvers: list[Solver]) -> Rules:
    """A tile, the lines that it is loaded from and stored to, and the next such lines fit the L2 cache."""
    return Rules(
        tuple(solvers),
        rank=4,
        tile_bytes=128 << 10,
        launch_bytes=2 << 10,
        tile_trips=0.4,
        two_way=True,
        cosines=any(solver.is_kernel for solver in solvers),
    )
