"""The kernel of a pipeline: the source of each pass for one slab, and what gives the slabs to the passes.

Each pass counts the tiles that it has finished of each slab, and a block of the next pass waits for that
count. It waits only for blocks with lower numbers, which the GPU has started before it, so it cannot hang.
"""

import dataclasses
import math
import struct
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fftgc.contract import COUNTERS, WORK, Pass, Pipeline, View
from fftgc_cufft.fused import kernel, slabs
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.fused.source import Arguments, block


@dataclasses.dataclass(frozen=True)
class Steps:
    """What ``Grid`` is to a single pass."""

    pipeline: Pipeline
    behind: int  # the steps by which the last pass follows the first
    each: int  # the tiles of one step

    FIELDS: ClassVar[str] = "unsigned lines, slabs, length, unused[4];"

    @property
    def tiles(self) -> int:
        return (self.pipeline.slabs + self.behind) * self.each

    def with_rows(self, rows: int, planned: int) -> "Steps":
        return dataclasses.replace(
            self, pipeline=self.pipeline._replace(lengths=(rows, *self.pipeline.lengths[1:]))
        )

    def packed(self) -> bytes:
        return struct.pack("3I20x", 0, self.pipeline.slabs, self.pipeline.lengths[-1])


def _indices(arguments: Arguments, pipeline: Pipeline) -> list[str]:
    """Of the slab's first line, along the axes that are cut."""
    counts = [*pipeline.lengths[:-1], -(-pipeline.lengths[-1] // pipeline.width)]
    values = [kernel.taken(arguments, "slab", count) for count in counts[:0:-1]] + ["slab"]
    values[0] += f" * {arguments.number('width', pipeline.width, 'unsigned')}"
    return [
        f"const unsigned i{axis} = {each};" for axis, each in zip(pipeline.axes[::-1], values, strict=True)
    ]


def _on_slab(
    arguments: Arguments, pipeline: Pipeline, part: kernel.Part, views: range, own: bool
) -> list[str]:
    """Runs one tile of a pass, with the arguments that it would have for this slab alone."""
    lines = _indices(arguments, pipeline)
    for k in views:
        strides = arguments.views[k].strides
        hops = [
            f"Index(i{axis}) * {arguments.number('hop', strides[axis])}"
            for axis in pipeline.axes
            if strides[axis]
        ]
        lines += [f"a.at[{k}] += {' + '.join(hops)};"] * bool(hops)
    width, left = arguments.number("width", pipeline.width, "unsigned"), f"a.length - i{pipeline.axes[-1]}"
    full, each = (
        arguments.number("lines", n, "unsigned") for n in (part.lines, part.lines // pipeline.width)
    )
    lines += [f"a.lines = {left} < {width} ? ({left}) * {each} : {full};"]
    lines += ["a.scale_re = 1, a.scale_im = 0;"] * (not own)
    return [*lines, f"if (tile * {part.width} < a.lines) stages({{a, p.tile, tile, 0}});"]


def _streamed(passes: Sequence[Pass], k: int, pipeline: Pipeline) -> tuple[bool, bool]:
    """L2 should keep only what a later pass reads, and an input that several slabs share."""
    load = passes[k].load
    assert load is not None
    return all(load.view.strides[axis] for axis in pipeline.axes), k + 1 == len(passes)


def kernel_for(passes: Sequence[Pass], way: slabs.Arrangement, chip: Chip) -> kernel.Kernel:
    pipeline, arguments = passes[0].pipeline, Arguments()
    assert pipeline is not None
    counters = arguments.array(
        View(WORK, pipeline.counters, (pipeline.slabs, COUNTERS), (4 * COUNTERS, 4), np.dtype("u4"))
    )
    sources, starts, tiles, counts, shared = [], [], [], list[str](), 0
    for k, (step, shape) in enumerate(zip(passes, way.shapes, strict=True)):
        first = len(arguments.views)
        slab, streamed = slabs.slab_of(step, pipeline.axes, pipeline.width), _streamed(passes, k, pipeline)
        part = kernel.part_for(slab, shape, chip, arguments, streamed)
        tiles.append(math.ceil(part.lines / part.width))
        counts.append(arguments.number("tiles", tiles[-1], "unsigned"))
        lines = [
            "Arguments a = p.arguments;",
            "if (slab >= a.slabs) return;",
            f"unsigned* const counters = (unsigned*){counters} + Index(slab) * {COUNTERS};",
            *([f"slab = once_counted(counters + {k - 1}, {counts[k - 1]}, slab);"] if k else []),
            *_on_slab(
                arguments, pipeline, part, range(first, len(arguments.views)), kernel.takes_scale(step)
            ),
            *([f"count_tile(counters + {k});"] if k + 1 < len(passes) else []),
        ]
        stages = block("INLINE void stages(const Place& p)", part.body)
        on_slab = block("INLINE void on_slab(const Place& p, unsigned slab, unsigned tile)", lines)
        sources.append(f"namespace pass{k} {{\n\n" + "\n\n".join([part.source, stages, on_slab]) + "\n\n}")
        lag = arguments.number("lag", k * way.lag, "unsigned")
        starts += [
            f"if (tile < {counts[k]}) return pass{k}::on_slab(p, step - {lag}, tile);",
            f"tile -= {counts[k]};",
        ]
        shared = max(shared, part.shared)
    grid = Steps(pipeline, (len(passes) - 1) * way.lag, sum(tiles))
    head = f"unsigned step = p.number, tile = {kernel.taken(arguments, 'step', grid.each)};"
    sources += [
        "INLINE unsigned tile_of(const Arguments&, unsigned turn) { return turn; }",
        block("KERNEL(fused, p)", ["const Arguments& a = p.arguments;", head, *starts[:-1]]),
        f"CLEARING(clear, a, (unsigned*){counters}, a.slabs * {COUNTERS})",
    ]
    return kernel.assembled(passes[0], way.shapes[0], arguments, sources, grid, shared)


def best_kernel(passes: Sequence[Pass], chip: Chip, backwards: bool = False) -> kernel.Kernel:
    """For any launch of fused passes."""
    if passes[0].pipeline is None:
        return kernel.best_kernel(passes[0], chip, backwards)
    way = slabs.best(passes, passes[0].pipeline, chip)
    assert way is not None, "the planner has seen these passes fit"
    return kernel_for(passes, way[1], chip)
