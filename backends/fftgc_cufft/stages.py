"""Turns each pass into a stage: a function that enqueues the pass's launches on a stream."""

import math
from collections.abc import Callable

from fftgc.backend import Pass, Problem, even_part
from fftgc_cufft import launches
from fftgc_cufft.chirp import Chirp, ChirpTable
from fftgc_cufft.geometry import Geometry
from fftgc_cufft.rules import CufftRules
from fftgc_cufft.vendor import Shape, VendorPlan

# (src, dst, scale, response, scratch, stream), all addresses but the scale
Stage = Callable[[int, int, float, int, int, int], None]
TILE_BYTES = 24 << 20  # a tile stays in a large L2 cache from one transpose to the other
MOST_SCRATCH = (
    128 << 20
)  # for wider tiles of long lines, and between two passes; but at least one line or slab
ALIGNMENT = 256


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def _strip(columns: int, most: int) -> int:
    """How many columns to take at a time: a multiple of 16 if ``most`` allows, and at least a sector."""
    return columns if columns <= max(most, 4) else most // 16 * 16 or max(most // 4 * 4, 4)


class Recipe:
    """What a pass needs, which is known without the GPU, and how to build it."""

    def __init__(self, step: Pass, problem: Problem, rules: CufftRules) -> None:
        self.step, self.itemsize = step, problem.itemsize
        self.direction = 1 if step.backward else -1
        self.aliased = step.src == step.dst or (problem.inplace and (step.src, step.dst) == ("src", "dst"))
        self.bins = math.prod(step.lengths[:-1]) * (step.lengths[-1] // 2 + 1)
        self.shapes: list[Shape | Chirp] = []  # of the cuFFT plans and the tables
        self.one_call = False
        self.scratch = 0  # bytes, which come before cuFFT's work area
        self.build: Callable[..., Stage] = self._sweep
        if step.route == "kernel":
            self._plan_kernel(rules.geometries(step, self.itemsize))
        elif step.route == "tiled":
            self._plan_tiled()
        elif step.op in ("c2c", "r2c", "c2r"):
            self._plan_vendor()

    def _sweep(self) -> Stage:
        step, itemsize = self.step, self.itemsize
        if step.op == "multiply":
            return launches.multiply(itemsize, step.lengths, step.response)
        count = step.size if step.op == "copy" else step.outer * self.bins * step.inner
        copy, aliased = launches.scale(itemsize, 2 * count), self.aliased
        planes = step.op == "hermitian" and launches.hermitian(itemsize, step.outer, step.lengths, step.inner)

        def stage(src: int, dst: int, scale: float, response: int, scratch: int, stream: int) -> None:
            if scale != 1 or not aliased:
                copy(src, dst, scale, 0, 0, stream)
            if planes:
                planes(dst, dst, 1.0, 0, 0, stream)

        return stage

    def _plan_vendor(self) -> None:
        step = self.step
        batch = step.inner if step.inner > 1 else step.outer
        self.shapes = [Shape(step.op, self.itemsize, step.lengths, batch, step.inner)]
        self.one_call = 1 in (step.outer, step.inner)
        self.build = self._vendor

    def _vendor(self, plan: VendorPlan) -> Stage:
        step, direction, execute = self.step, self.direction, plan.execute
        reals = {"c2c": 2 * step.size, "r2c": 2 * step.outer * self.bins, "c2r": step.size}[step.op]
        sweep = launches.scale(self.itemsize, reals) if step.scaled else None
        nbytes = step.size * self.itemsize
        offsets = tuple(range(0, nbytes, nbytes // step.outer if step.inner > 1 else nbytes))

        def stage(src: int, dst: int, scale: float, response: int, scratch: int, stream: int) -> None:
            for offset in offsets:
                execute(src + offset, dst + offset, direction, scratch, stream)
            if scale != 1 and sweep:
                sweep(dst, dst, scale, 0, 0, stream)

        return stage

    def _sides(self) -> list[tuple[int, int]]:
        """The length of a line and the size of an element, in the source and in the destination."""
        n = self.step.lengths[0]
        if self.step.op == "c2c":
            return [(n, self.itemsize)] * 2
        sides = [(n, self.itemsize // 2), (self.bins, self.itemsize)]
        return sides if self.step.op == "r2c" else sides[::-1]

    def _plan_tiled(self) -> None:
        step = self.step
        line = step.lengths[0] * self.itemsize
        lines = max(TILE_BYTES // line, min(launches.TILE, MOST_SCRATCH // line))
        inner = even_part(step.inner, lines)
        self.tile = even_part(step.outer, lines // inner), inner
        rows = math.prod(self.tile)
        self.shapes = [Shape(step.op, self.itemsize, step.lengths, rows)]
        sizes = [aligned(rows * n * size) for n, size in self._sides()]
        self.result_at = 0 if step.op == "c2c" else sizes[0]
        self.scratch = self.result_at + sizes[1]
        self.build = self._tiled

    def _tiled(self, plan: VendorPlan) -> Stage:
        """A last, smaller tile is transformed whole; the rows past its end are never copied back."""
        step, itemsize, direction = self.step, self.itemsize, self.direction
        (n, src_size), (m, dst_size) = self._sides()
        tiles = []
        for o in range(0, step.outer, self.tile[0]):
            for i in range(0, step.inner, self.tile[1]):
                outer, inner = min(self.tile[0], step.outer - o), min(self.tile[1], step.inner - i)
                gather = launches.transpose(
                    itemsize,
                    src_size < itemsize,
                    (outer, n, inner),
                    (n * step.inner, step.inner),
                    (inner * n, n),
                )
                scatter = launches.transpose(
                    itemsize,
                    dst_size < itemsize,
                    (outer, inner, m),
                    (inner * m, m),
                    (m * step.inner, step.inner),
                )
                offsets = (o * n * step.inner + i) * src_size, (o * m * step.inner + i) * dst_size
                tiles.append((gather, scatter, *offsets))
        result_at, work_at = self.result_at, self.scratch

        def stage(src: int, dst: int, scale: float, response: int, scratch: int, stream: int) -> None:
            for gather, scatter, src_offset, dst_offset in tiles:
                gather(src + src_offset, scratch, 1.0, 0, 0, stream)
                plan.execute(scratch, scratch + result_at, direction, scratch + work_at, stream)
                scatter(scratch + result_at, dst + dst_offset, scale, 0, 0, stream)

        return stage

    def _plan_kernel(self, geometries: tuple[Geometry, ...]) -> None:
        step = self.step
        self.geometries = geometries
        self.build = self._one_pass if len(self.geometries) == 1 else self._two_passes
        if geometries[0].mode == "chirp":
            self.shapes = [Chirp(self.itemsize, step.lengths[0], geometries[0].length)]
        if len(geometries) == 2:
            self.tile = step.outer, step.inner
            if self.aliased:  # the first pass cannot work in place
                line = step.lengths[0] * self.itemsize
                lines = MOST_SCRATCH // line
                self.tile = even_part(step.outer, lines // step.inner), _strip(step.inner, lines)
                self.scratch = aligned(math.prod(self.tile) * line)

    def _one_pass(self, table: ChirpTable | None = None) -> Stage:
        step, inner = self.step, self.step.inner
        line = step.lengths[0] // 2 if step.op == "rfilter" else step.lengths[0]
        fixed = [step.backward, step.outer * inner, 1, inner, line * inner, 0, inner, 0, inner]
        launch = launches.transform(
            self.geometries[0], self.itemsize, 1, [*fixed, *(step.response or (0, 0, 0))]
        )
        if table is None:
            return launch
        address = table.address
        return lambda src, dst, scale, response, scratch, stream: launch(src, dst, scale, address, 0, stream)

    def _two_passes(self) -> Stage:
        """With n = p q: transforms of length p at stride q, stored as rows, then of length q at stride p."""
        step, inner, aliased = self.step, self.step.inner, self.aliased
        (first, second), n = self.geometries, step.lengths[0]
        p, q = first.length, second.length
        tiles = []
        for o in range(0, step.outer, self.tile[0]):
            for i in range(0, inner, self.tile[1]):
                # A tile that is narrower than the array has one slab, so one stride serves for the slabs.
                outer, w = min(self.tile[0], step.outer - o), min(self.tile[1], inner - i)
                one = [step.backward, outer * q * w, q, w, n * inner, inner, q * inner, p * w, w]
                two = [step.backward, outer * p * w, p, w, n * inner, w, p * w, inner, p * inner]
                there = launches.transform(first, self.itemsize, n, [*one, 0, 0, 0])
                back = launches.transform(second, self.itemsize, 1, [*two, 0, 0, 0])
                tiles.append(((o * n * inner + i) * self.itemsize, there, back))

        def stage(src: int, dst: int, scale: float, response: int, scratch: int, stream: int) -> None:
            for offset, there, back in tiles:
                between = scratch if aliased else dst + offset
                there(src + offset, between, 1.0, 0, 0, stream)
                back(between, dst + offset, scale, 0, 0, stream)

        return stage
