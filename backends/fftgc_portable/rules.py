"""What the portable backends can do: one length at a time, in any place."""

from fftgc.contract import Core, Rules, Solver


class Library(Solver):
    name = "direct vendor call"

    def trips(self, core: Core, workload: int) -> float | None:
        return 4.0 if core.op in ("c2c", "r2c", "c2r") else None


RULES = Rules((Library(),), rank=1, tile_bytes=1 << 20, launch_bytes=64 << 10)
