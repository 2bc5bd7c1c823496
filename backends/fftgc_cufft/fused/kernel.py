"""Puts together the source of a fused pass's kernel, and what a launch of it needs."""

import functools
import itertools
import math
from typing import NamedTuple

from fftgc.contract import Factor, Framing, Fusion, Pass, Side, View
from fftgc.layout import Shape
from fftgc.transform.legs import Leg, after
from fftgc.transform.maps import CallScale, Gather
from fftgc.transform.step import Signal
from fftgc_cufft.fused import banks, cost, rader
from fftgc_cufft.fused.core import Core, End
from fftgc_cufft.fused.geometry import Chip, Geometry, least_shared, shared_room, tile_points
from fftgc_cufft.fused.maps import Maps
from fftgc_cufft.fused.source import AnyGrid, Arguments, Grid, block, divisor
from fftgc_cufft.fused.stages import Layout, Stage
from fftgc_cufft.fused.task import (
    SECTOR,
    LineAxis,
    Task,
    Walk,
    can_pair,
    ends_of,
    line_axes,
    result_of,
    stored_bytes,
    task_for,
)

HEADERS = tuple(
    f"{name}.cuh"
    for name in ("complex", "butterfly", "real", "machine", "index", "narrow", "formats", "tile")
)
_TILE_OF = block(
    "INLINE unsigned tile_of(const Arguments& a, unsigned turn)",
    [
        "const unsigned repeat = take(turn, a.repeats, a.reciprocal, a.shift);",
        "return a.first + repeat * a.hop + turn * a.step;",
    ],
)


class Kernel(NamedTuple):
    macros: tuple[tuple[str, object], ...]
    source: str  # which follows the headers
    grid: AnyGrid
    threads: int
    cluster: int
    shared: int
    arguments: bytes
    views: tuple[tuple[int, View], ...]  # with the place of each one's address in the arguments

    @property
    def blocks(self) -> int:
        return self.grid.tiles * self.cluster


class Part(NamedTuple):
    """What a kernel has of one pass."""

    source: str  # its load, its store and its stages
    body: list[str]  # the statements that run those on a tile
    shared: int
    lines: int
    width: int  # the lines of one tile


def taken(arguments: Arguments, rest: str, length: int) -> str:
    """A call of ``take``, which divides by multiplying."""
    numbers = dict(zip(("length", "reciprocal", "shift"), divisor(length), strict=True))
    return f"take({rest}, {', '.join(arguments.number(*each, 'unsigned') for each in numbers.items())})"


def _counted(task: Task, shape: Geometry, axes: list[LineAxis]) -> list[int]:
    """The lengths of the axes of lines. If rows are padded, so is the first, to keep every tile aligned."""
    lengths, unit = [each.length for each in axes], min(shape.near, 2 * SECTOR // task.itemsize)
    if (
        axes[1:]
        and task.src.aligned
        and task.dst.aligned
        and axes[0].strides[:2] == (task.itemsize, task.itemsize)
        and axes[0].axis not in [leg.axis for leg in task.legs]
        and lengths[0] > 16 * unit
        and lengths[0] * task.itemsize % SECTOR
    ):
        lengths[0] += -lengths[0] % unit
    return lengths


def _line_of(arguments: Arguments, task: Task, shape: Geometry, axes: list[LineAxis], rank: int) -> list[str]:
    """Lines past the end repeat the last, so that their threads run like the others. They store nothing."""
    fields = f"int {', '.join(f'i{axis}' for axis in range(rank))};"
    comment = "int other, stored;  // which transform of a divided leg it is, and which one holds its data"
    counted = _counted(task, shape, axes)
    lines = [
        "const Arguments& a = p.arguments;",
        f"const unsigned number = p.number * {shape.near * shape.far} + far * {shape.near} + near;",
        "Line line = {};",
        *(["line.exists = number < a.lines;"] if shape.near * shape.far > 1 else ["line.exists = true;"]),
        "unsigned rest = line.exists ? number : a.lines - 1;",
    ]
    divided = {leg.axis: leg.others for leg in task.legs if not leg.is_whole}
    for each, length in zip(axes, counted, strict=True):
        if each is axes[-1]:
            value = "rest"
        elif each.axis in divided:
            value = f"take<{each.length}>(rest)"
        else:
            value = taken(arguments, "rest", length)
        lines.append(f"line.{'other = line.stored' if each.axis in divided else f'i{each.axis}'} = {value};")
        if length > each.length:
            index, last = f"line.i{each.axis}", arguments.number("last", each.length - 1)
            lines.append(f"if ({index} > {last}) line.exists = false, {index} = {last};")
    if task.is_mirrored:
        (others,) = divided.values()
        lines += [
            f"line.distinct = !side || (line.other > 0 && 2 * line.other != {others});",
            f"if (side) line.other = {others} - line.other, line.stored = line.stored ? line.other : 0;",
        ]
    return [
        block("struct Line", [fields, comment, "bool exists, distinct;"], ";"),
        block("INLINE Line line_of(const Place& p, int near, int far, int side)", [*lines, "return line;"]),
    ]


def _end(fusion: Fusion, side: Side, signal: Signal, walk: Walk, is_load: bool) -> End:
    packed = None if signal.is_complex else next(k for k, leg in enumerate(fusion.legs) if leg.op != "c2c")
    takes_pairs = packed is not None and can_pair(side, fusion.legs[packed].axis, is_load)
    fastest = fusion.legs[walk.legs.index(min(walk.legs))]
    gathers = [step for step in side.maps if isinstance(step, Gather) and step.axis == fastest.axis]
    skips = any(
        abs((run.source if is_load else run.target).step) == 2 for step in gathers for run in step.runs
    )
    return End(packed, takes_pairs, walk.scatters and skips and fastest.is_whole and packed is not None)


def _moving(task: Task, stage: Stage, axes: list[LineAxis]) -> Shape:
    """The axes along which the points of one thread differ."""
    leg = stage.lanes[-1].leg if stage.leg is None else stage.leg
    return tuple([each.axis for each in axes]) if leg is None else (task.legs[leg].axis,)


def _body(layout: Layout, stages: list[Stage]) -> list[str]:
    """No block may reach into another's memory before that one has started, or after it has ended."""
    lines = []
    if sending := next((stage for stage in stages[:-1] if stage.is_remote), None):
        sent = sending.items * sending.held // layout.shape.cluster
        count = tile_points(layout.task, layout.shape) if sending.is_paired else sent
        lines += ["expect_points();", "arrive();" * sending.loads]
    for k, stage in enumerate(stages):
        if k and stages[k - 1].is_remote:
            lines.append(f"wait_for_points({count});")
        elif k:
            lines.append("meet_cluster();" if stage.is_remote else "meet();")
        lines.append(f"run<Stage{k}>(p);")
        lines += ["arrive();"] * (k > 0 and stage.is_remote)
    return lines + ["wait_for_cluster();"] * any(stage.is_remote for stage in stages[1:])


@functools.lru_cache(64)
def _core(
    task: Task, shape: Geometry, chip: Chip, rank: int, ends: tuple[End, End], signed: bool
) -> tuple[str, list[str], int]:
    """The stages, the statements that run them, and their bytes of shared memory."""
    layout = Layout(task, shape)
    stages, order = layout.stages()
    slots, nbytes = banks.strides(layout, stages, order, shared_room(chip, shape.blocks))
    core = Core(layout, slots, rank, ends, signed)
    primes = dict.fromkeys(layout.sizes[stage.digit] for stage in stages if stage.part)
    parts = [rader.tables(prime, task.itemsize) for prime in primes]
    parts += [core.stage(f"Stage{k}", stage) for k, stage in enumerate(stages)]
    return "\n\n".join(parts), _body(layout, stages), nbytes if least_shared(task, shape) else 0


def _axes_of(step: Pass) -> list[LineAxis]:
    """Of the lines. Neighbours that every array walks as one axis become one, which saves a division."""
    assert step.load is not None and step.fusion is not None
    axes, maps = line_axes(step.fusion, *ends_of(step)), step.maps()
    if any(isinstance(each, Framing) for each in maps):  # the arrays then have other axes than the signal
        return axes
    views = [step.load.view, step.store.view, *(each.view for each in maps if isinstance(each, Factor))]
    apart = {each.axis for each in (*step.fusion.legs, *maps) if isinstance(each, Leg | Gather)}
    found = axes[:1]
    for each in axes[1:]:
        last = found[-1]
        if apart.isdisjoint((last.axis, each.axis)) and all(
            view.strides[each.axis] == last.length * view.strides[last.axis] for view in views
        ):
            found[-1] = last._replace(length=last.length * each.length)
        else:
            found.append(each)
    return found


def _repeats(step: Pass, axes: list[LineAxis], chip: Chip) -> int:
    """How many times the lines go through a factor that is too large to stay in the cache meanwhile."""
    assert step.fusion is not None
    divided = [leg.axis for leg in step.fusion.legs]
    for view in [each.view for each in step.maps() if isinstance(each, Factor)]:
        if len(view.shape) == len(step.fusion.signal.shape) and stored_bytes(view) > chip.cache / 16:
            slowest = itertools.takewhile(
                lambda each, view=view: not view.strides[each.axis] and each.axis not in divided,  # type: ignore[misc]
                axes[:0:-1] if len(axes) > 1 else axes,
            )
            return math.prod([each.length for each in slowest])
    return 1


def part_for(
    step: Pass,
    shape: Geometry,
    chip: Chip,
    arguments: Arguments,
    streamed: tuple[bool, bool] = (False, False),
) -> Part:
    """``streamed`` says of its load and its store whether the cache need not keep their data."""
    fusion, load, store = step.fusion, step.load, step.store
    assert fusion is not None and load is not None
    task, axes = task_for(step), _axes_of(step)
    x, y, rank = fusion.signal, result_of(fusion), len(fusion.signal.shape)

    maps = Maps(arguments, step.maps(), tuple([leg.signal_length for leg in fusion.legs]))
    ends = _end(fusion, load, x, task.src, is_load=True), _end(fusion, store, y, task.dst, is_load=False)
    pairs = [fusion.legs[end.packed or 0].axis if end.takes_pairs else None for end in ends]
    layout, (reads, writes) = Layout(task, shape), ["STREAMED" if each else "PLAIN" for each in streamed]
    parts = ["// The load", maps.load(load, x.shape, _moving(task, layout.first(), axes), pairs[0], reads)]
    if fusion.middle is not None:
        moving = _moving(task, layout.stage(len(shape.order) - 1), axes)
        parts += ["// The filter", maps.response(fusion.middle, after(fusion.legs, x).shape, moving)]
    moving = _moving(task, layout.last(), axes)
    parts += ["// The store", maps.store(store, y.shape, moving, pairs[1], not y.is_complex, writes)]

    # One kernel serves both directions, since a backward transform is a forward one between two conjugations.
    signed = fusion.middle is None and all(leg.op == "c2c" for leg in fusion.legs)
    sign = arguments.number("sign", -1 if fusion.legs[0].backward else 1) if signed else "1"
    gain = 0.5 if fusion.legs[0].op == "r2c" and fusion.legs[0].has_half_spectrum else 1  # see ``untangle``
    scale = f"Real(a.scale_re) * Real({gain})" if not _has_own_scale(step) else f"Real({gain})"
    parts += [
        f"INLINE Real sign_of(const Arguments& a) {{ return {sign}; }}",
        block(
            "INLINE Complex scaled(const Arguments& a, Complex z)",
            [f"const Real scale = {scale};", "return {z.re * scale, z.im * (scale * sign_of(a))};"],
        ),
        "// The core",
        *_line_of(arguments, task, shape, axes, rank),
    ]
    core, body, nbytes = _core(task, shape, chip, rank, ends, signed)
    lines = math.prod(_counted(task, shape, axes))
    return Part("\n\n".join([*parts, core]), body, nbytes, lines, shape.near * shape.far)


def assembled(
    step: Pass, shape: Geometry, arguments: Arguments, sources: list[str], grid: AnyGrid, shared: int
) -> Kernel:
    assert step.core is not None
    macros = {
        "REAL": "double" if step.core.double else "float",
        "THREADS": shape.threads,
        "BLOCKS": shape.blocks,
        "CLUSTER": shape.cluster,
    }
    return Kernel(
        tuple(macros.items()),
        "\n\n".join([arguments.declaration(grid), *sources]),
        grid,
        shape.threads,
        shape.cluster,
        shared,
        arguments.packed(grid),
        tuple([(arguments.position(k), view) for k, view in enumerate(arguments.views)]),
    )


def kernel_for(step: Pass, shape: Geometry, chip: Chip, backwards: bool = False) -> Kernel:
    """With ``backwards``, it starts at the end of the array, where the pass before has left the cache."""
    part = part_for(step, shape, chip, arguments := Arguments())
    grid = Grid(part.lines, part.width, _repeats(step, _axes_of(step), chip), backwards)
    sources = [part.source, _TILE_OF, block("KERNEL(fused, p)", part.body)]
    return assembled(step, shape, arguments, sources, grid, part.shared)


def best_kernel(step: Pass, chip: Chip, backwards: bool = False) -> Kernel:
    found = cost.best(task_for(step), chip)
    assert found is not None, "the planner has seen these legs fit"
    return kernel_for(step, found[1], chip, backwards)


def _has_own_scale(step: Pass) -> bool:
    """Whether one of its maps applies the call's scale, which may then be complex."""
    return CallScale() in step.maps()


def takes_scale(step: Pass) -> bool:
    return bool(step.core and step.core.scaled) or _has_own_scale(step)
