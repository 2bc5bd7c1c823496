"""Turns each core that is not fused into its launches."""

import math
from collections.abc import Callable

from fftgc.contract import Core, aligned
from fftgc.layout import even_part
from fftgc_cufft import launches, rules
from fftgc_cufft.calls import AdjustedCall, Call, Place, VendorCall, moved
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.vendor import Dft, VendorPlan

MOST_SCRATCH = 128 << 20  # for wider tiles of long lines; but at least one line


class Recipe:
    """What a core needs, which is known without the GPU, and its launches."""

    def __init__(self, core: Core, chip: Chip) -> None:
        self.core, self.itemsize = core, core.itemsize
        self.direction = 1 if core.backward else -1
        self.bins = math.prod(core.lengths[:-1]) * (core.lengths[-1] // 2 + 1)
        self.parts: list[Dft] = []
        self.scratch = 0  # bytes, which come before cuFFT's work area
        self.calls: Callable[..., list[Call]] = self._hermitian  # (src, dst, scratch, *parts)
        if core.whole:
            self.calls = lambda src, dst, _: [launches.between(launches.small(core, chip), src, dst, True)]
        elif core.solver == rules.Transposed.name:
            self._plan_tiled(chip.cache // 2)  # so that a tile stays there from one transpose to the other
        elif core.op != "hermitian":
            self._plan_vendor()

    def _hermitian(self, src: Place, dst: Place, scratch: Place) -> list[Call]:
        core, itemsize = self.core, self.itemsize
        planes = launches.between(
            launches.hermitian(itemsize, core.outer, core.lengths, core.inner), dst, dst
        )
        if core.in_place and not core.scaled:
            return [planes]
        copy = launches.scale(itemsize, 2 * core.outer * self.bins * core.inner)
        return [
            AdjustedCall(launches.between(copy, src, dst, core.scaled), only_scales=core.in_place),
            planes,
        ]

    def _plan_vendor(self) -> None:
        core = self.core
        batch = core.inner if core.inner > 1 else core.outer
        self.parts = [Dft(core.op, self.itemsize, core.lengths, batch, core.inner)]
        self.calls = self._vendor

    def _vendor(self, src: Place, dst: Place, scratch: Place, plan: VendorPlan) -> list[Call]:
        core = self.core
        nbytes = core.size * self.itemsize
        calls: list[Call] = [
            VendorCall(plan, moved(src, offset), moved(dst, offset), scratch, self.direction)
            for offset in range(0, nbytes, nbytes // core.outer if core.inner > 1 else nbytes)
        ]
        if core.scaled:
            reals = {"c2c": 2 * core.size, "r2c": 2 * core.outer * self.bins, "c2r": core.size}[core.op]
            sweep = launches.between(launches.scale(self.itemsize, reals), dst, dst, True)
            calls.append(AdjustedCall(sweep, only_scales=True))
        return calls

    def _sides(self) -> list[tuple[int, int]]:
        """The length of a line and the size of an element, in the source and in the destination."""
        n = self.core.lengths[0]
        if self.core.op == "c2c":
            return [(n, self.itemsize)] * 2
        sides = [(n, self.itemsize // 2), (self.bins, self.itemsize)]
        return sides if self.core.op == "r2c" else sides[::-1]

    def _plan_tiled(self, tile_bytes: int) -> None:
        core = self.core
        line = core.lengths[0] * self.itemsize
        lines = max(tile_bytes // line, min(launches.TILE, MOST_SCRATCH // line))
        inner = even_part(core.inner, lines)
        self.tile = even_part(core.outer, lines // inner), inner
        rows = math.prod(self.tile)
        self.parts = [Dft(core.op, self.itemsize, core.lengths, rows)]
        sizes = [aligned(rows * n * size) for n, size in self._sides()]
        self.result_at = 0 if core.op == "c2c" else sizes[0]
        self.scratch = self.result_at + sizes[1]
        self.calls = self._tiled

    def _tiled(self, src: Place, dst: Place, scratch: Place, plan: VendorPlan) -> list[Call]:
        """A last, smaller tile is transformed whole; the rows past its end are never copied back."""
        core, itemsize, direction = self.core, self.itemsize, self.direction
        (n, src_size), (m, dst_size) = self._sides()
        result = moved(scratch, self.result_at)
        transform = VendorCall(plan, scratch, result, moved(scratch, self.scratch), direction)
        calls: list[Call] = []
        for o in range(0, core.outer, self.tile[0]):
            for i in range(0, core.inner, self.tile[1]):
                outer, inner = min(self.tile[0], core.outer - o), min(self.tile[1], core.inner - i)
                gather = launches.transpose(
                    itemsize,
                    src_size < itemsize,
                    (outer, n, inner),
                    (n * core.inner, core.inner),
                    (inner * n, n),
                )
                scatter = launches.transpose(
                    itemsize,
                    dst_size < itemsize,
                    (outer, inner, m),
                    (inner * m, m),
                    (m * core.inner, core.inner),
                )
                first = moved(src, (o * n * core.inner + i) * src_size)
                last = moved(dst, (o * m * core.inner + i) * dst_size)
                calls += [
                    launches.between(gather, first, scratch),
                    transform,
                    launches.between(scatter, result, last, core.scaled),
                ]
        return calls
