"""Turns each core into its calls, or else into a stage: a function that enqueues them on a stream."""

import math
from collections.abc import Callable

import numpy as np

from fftgc.contract import Core, aligned
from fftgc.layout import even_part
from fftgc_cufft import launches, rules
from fftgc_cufft.calls import AdjustedCall, Call, Place, VendorCall, moved
from fftgc_cufft.geometry import Geometry
from fftgc_cufft.tables import Chirp, DeviceTable
from fftgc_cufft.vendor import Dft, VendorPlan

# (src, dst, scale, response, scratch, stream), all addresses but the scale
Stage = Callable[[int, int, float, int, int, int], None]
TILE_BYTES = 24 << 20  # a tile stays in a large L2 cache from one transpose to the other
MOST_SCRATCH = 128 << 20  # for wider tiles of long lines, and between two sweeps; but at least one line


def _strip(columns: int, most: int) -> int:
    """How many columns to take at a time: a multiple of 16 if ``most`` allows, and at least a sector."""
    return columns if columns <= max(most, 4) else most // 16 * 16 or max(most // 4 * 4, 4)


class Recipe:
    """What a core needs, which is known without the GPU, and how to build its stage."""

    def __init__(self, core: Core, shared_bytes: int) -> None:
        self.core, self.itemsize = core, core.itemsize
        self.direction = 1 if core.backward else -1
        self.bins = math.prod(core.lengths[:-1]) * (core.lengths[-1] // 2 + 1)
        self.parts: list[Dft | Chirp] = []  # the cuFFT plans and the tables
        self.geometries: tuple[Geometry, ...] = ()
        self.scratch = 0  # bytes, which come before cuFFT's work area
        # (src, dst, scratch, *parts). None if the core has only a stage.
        self.calls: Callable[..., list[Call]] | None = None
        if core.solver == rules.Transposed.name:
            self._plan_tiled()
        elif core.solver != rules.Direct.name:
            self._plan_kernel(rules.geometries(core, shared_bytes))
        elif core.op != "hermitian":
            self._plan_vendor()
        else:
            self.calls = self._hermitian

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

    def _plan_tiled(self) -> None:
        core = self.core
        line = core.lengths[0] * self.itemsize
        lines = max(TILE_BYTES // line, min(launches.TILE, MOST_SCRATCH // line))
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

    def _plan_kernel(self, geometries: tuple[Geometry, ...]) -> None:
        core = self.core
        self.geometries = geometries
        self.build = self._one_pass if len(self.geometries) == 1 else self._two_passes
        if geometries[0].mode == "chirp":
            self.parts = [
                Chirp(geometries[0].length + core.lengths[0], np.dtype(f"c{self.itemsize}"), core.lengths[0])
            ]
        if len(geometries) == 2:
            self.tile = core.outer, core.inner
            if core.in_place:  # the first pass cannot work in place
                line = core.lengths[0] * self.itemsize
                lines = MOST_SCRATCH // line
                self.tile = even_part(core.outer, lines // core.inner), _strip(core.inner, lines)
                self.scratch = aligned(math.prod(self.tile) * line)

    def _one_pass(self, table: DeviceTable | None = None) -> Stage:
        core, inner = self.core, self.core.inner
        line = core.lengths[0] // 2 if core.op == "rfilter" else core.lengths[0]
        fixed = [core.backward, core.outer * inner, 1, inner, line * inner, 0, inner, 0, inner]
        launch = launches.transform(
            self.geometries[0], self.itemsize, 1, [*fixed, *(core.response or (0, 0, 0))]
        )
        if table is None:
            return launch
        address = table.address
        return lambda src, dst, scale, response, scratch, stream: launch(src, dst, scale, address, 0, stream)

    def _two_passes(self) -> Stage:
        """With n = p q: transforms of length p at stride q, stored as rows, then of length q at stride p."""
        core, inner, aliased = self.core, self.core.inner, self.core.in_place
        (first, second), n = self.geometries, core.lengths[0]
        p, q = first.length, second.length
        tiles = []
        for o in range(0, core.outer, self.tile[0]):
            for i in range(0, inner, self.tile[1]):
                # A tile that is narrower than the array has one slab, so one stride serves for the slabs.
                outer, w = min(self.tile[0], core.outer - o), min(self.tile[1], inner - i)
                one = [core.backward, outer * q * w, q, w, n * inner, inner, q * inner, p * w, w]
                two = [core.backward, outer * p * w, p, w, n * inner, w, p * w, inner, p * inner]
                there = launches.transform(first, self.itemsize, n, [*one, 0, 0, 0])
                back = launches.transform(second, self.itemsize, 1, [*two, 0, 0, 0])
                tiles.append(((o * n * inner + i) * self.itemsize, there, back))

        def stage(src: int, dst: int, scale: float, response: int, scratch: int, stream: int) -> None:
            for offset, there, back in tiles:
                between = scratch if aliased else dst + offset
                there(src + offset, between, 1.0, 0, 0, stream)
                back(between, dst + offset, scale, 0, 0, stream)

        return stage
