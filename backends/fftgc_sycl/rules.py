"""What oneMKL's SYCL DFT can do, and what it does best."""

from fftgc.contract import Core, Rules, Solver

_SMALL_SLAB = 1 << 13  # elements that take less time to transform than their submission does
_FEW_SLABS = 3  # a tile takes this many submissions too
# Along a strided axis each thread takes scratch for two dozen columns, so longer ones go through a tile.
_LONGEST_COLUMN_BYTES = 256 << 10
_LONGEST_COLUMN = (1 << 22) - 1  # DFTI may refuse a longer strided axis
_TRANSFORMS = ("c2c", "r2c", "c2r")


class Direct(Solver):
    name = "direct vendor call"
    scales_freely = False

    def trips(self, core: Core, workload: int) -> float | None:
        rank = len(core.lengths)
        column = max(
            core.lengths if core.inner > 1 else core.lengths[:-1], default=0
        )  # the longest strided one
        # Only "c2r" over one length gives NumPy's answer for a spectrum that is not Hermitian, and
        # keeping "r2c" the same lets one descriptor serve both.
        if (
            core.op not in _TRANSFORMS
            or column > _LONGEST_COLUMN
            or (rank > 1 and (core.op != "c2c" or core.inner > 1))
        ):
            return None
        # A descriptor has one batch distance, so on a middle axis there is a submission for each slab.
        many_slabs = core.inner > 1 and core.outer > _FEW_SLABS and core.size < core.outer * _SMALL_SLAB
        return rank * (4.0 if many_slabs or column * core.itemsize > _LONGEST_COLUMN_BYTES else 1.0)


class Transposed(Solver):
    name = "vendor call on transposed tiles"

    def trips(self, core: Core, workload: int) -> float | None:
        return 3.0 if core.op in _TRANSFORMS and len(core.lengths) == 1 and core.inner > 1 else None


RULES = Rules(
    (Direct(), Transposed()),
    rank=3,
    tile_bytes=8 << 20,
    launch_bytes=1 << 20,
    pairs_reals=True,
    maps_scale_freely=False,
)
