"""All that decides how a fused pass is laid out on the chip."""

import math
from typing import NamedTuple

from fftgc.contract import Factor, Framing, Fusion, Pass, Side, View
from fftgc.layout import Shape, dense_strides
from fftgc.transform.legs import Leg, after
from fftgc.transform.maps import Gather
from fftgc.transform.step import Signal

SECTOR = 32  # bytes: the least that memory delivers
MANY_POINTS = 1 << 23  # more than this fill any card, so that the number of lines no longer matters


class Ends(NamedTuple):
    """The signal on one side of the legs, as it lies in memory."""

    signal: Signal
    strides: Shape
    itemsize: int
    scatters: Shape = ()  # the axes along which neighbours in the signal are not neighbours in memory


class LineAxis(NamedTuple):
    """An axis that tells lines apart. That of a divided leg counts its ``others``."""

    axis: int
    length: int
    strides: tuple[int, int, int]  # in the source, in the destination and in the spectrum


class Walk(NamedTuple):
    """The bytes from one point to the next, on one side."""

    legs: Shape
    near: int  # along the axis of lines that is the fastest in memory
    far: int  # along the next
    element: int  # the bytes of one point that lie together
    aligned: bool  # its rows start at whole sectors
    scatters: bool  # its fastest leg is read or written in pieces

    @property
    def is_columns(self) -> bool:
        """Whether neighbouring lines lie closer together than the points of one."""
        return 0 < self.near < min(self.legs)


class Task(NamedTuple):
    legs: tuple[Leg, ...]
    turns: bool  # it is a filter, which undoes its legs
    itemsize: int
    src: Walk
    dst: Walk
    spectrum: Walk  # of a filter's response
    inner: int  # how many lines lie along the ``near`` stride
    lines: int  # rounded, like ``inner`` where that is long, so that many batch sizes have one task
    bins: int  # as in ``Fusion``
    read: float  # bytes for each point, rounded to a power of two
    written: float
    maps: int

    @property
    def is_mirrored(self) -> bool:
        return is_mirrored(self.legs)

    @property
    def points(self) -> int:
        """That one line of the tile has."""
        return math.prod([leg.length for leg in self.legs]) * (1 + self.is_mirrored)


def is_mirrored(legs: tuple[Leg, ...]) -> bool:
    """Whether bins ``k`` and ``-k`` lie in different transforms of a divided leg. A line then has both."""
    return legs[0].has_half_spectrum and not legs[0].is_whole


def result_of(fusion: Fusion) -> Signal:
    return fusion.signal if fusion.middle is not None else after(fusion.legs, fusion.signal)


def dense_ends(signal: Signal, order: Shape) -> Ends:
    itemsize = signal.dtype.itemsize
    return Ends(signal, dense_strides(signal.shape, order, itemsize), itemsize)


def can_pair(side: Side, axis: int, is_load: bool) -> bool:
    """Whether samples ``2 j`` and ``2 j + 1`` along an axis of the core always make one aligned access."""
    for step in reversed(side.maps) if is_load else side.maps:
        if isinstance(step, Framing):
            if axis == step.axis or (axis == step.axis + 1 and (step.hop % 2 or step.length % 2)):
                return False
            axis -= axis > step.axis
        elif isinstance(step, Gather):
            along = [each for run in step.runs for each in run[:2]] if step.axis == axis else []
            if any(each.step != 1 or each.start % 2 or len(each) % 2 for each in along):
                return False
            if any(run.gain.imag for run in step.runs):
                return False
        elif isinstance(step, Factor) and step.view.dtype.kind == "c":
            return False
    view = side.view
    others = [stride for each, stride in enumerate(view.strides) if each != axis]
    size = view.dtype.itemsize
    return (
        view.aligned
        and view.dtype.kind != "c"
        and view.strides[axis] == size
        and not any(stride % (2 * size) for stride in (view.offset, *others))
    )


def side_ends(side: Side, signal: Signal, legs: tuple[Leg, ...], is_load: bool) -> Ends:
    strides, scatters = list(side.view.strides), set[int]()
    for step in side.maps if is_load else reversed(side.maps):
        if isinstance(step, Framing):
            strides.insert(step.axis, step.hop * strides[step.axis])
            scatters = {axis + (axis >= step.axis) for axis in scatters}
        elif isinstance(step, Gather):
            in_memory = [run.source if is_load else run.target for run in step.runs]
            scatters |= {step.axis for each in in_memory if abs(each.step) > 1}
    if not signal.is_complex:
        scatters |= {leg.axis for leg in legs if leg.op != "c2c" and not can_pair(side, leg.axis, is_load)}
    return Ends(signal, tuple(map(abs, strides)), side.view.dtype.itemsize, tuple(sorted(scatters)))


def _steps(leg: Leg, ends: Ends, is_output: bool) -> tuple[int, int]:
    """``Leg.steps`` in bytes."""
    stride = ends.strides[leg.axis] * (2 if leg.op != "c2c" and not ends.signal.is_complex else 1)
    point, other = leg.steps()[is_output]
    return point * stride, other * stride


def _sides(fusion: Fusion, src: Ends, dst: Ends) -> list[tuple[Ends, bool]]:
    """The source, the destination and the spectrum, each with whether it is the output of the legs."""
    order = tuple(sorted(range(len(dst.strides)), key=lambda axis: -dst.strides[axis]))
    spectrum = dense_ends(after(fusion.legs, fusion.signal), order)
    return [(src, False), (dst, fusion.middle is None), (spectrum, True)]


def line_axes(fusion: Fusion, src: Ends, dst: Ends) -> list[LineAxis]:
    """From the fastest in memory to the slowest."""
    sides, legs = _sides(fusion, src, dst), {leg.axis: leg for leg in fusion.legs}
    found = []
    for axis, n in enumerate(fusion.signal.shape):
        if leg := legs.get(axis):
            n = leg.others // 2 + 1 if is_mirrored(fusion.legs) else leg.others
        if n > 1:
            a, b, c = (_steps(leg, *side)[1] if leg else side[0].strides[axis] for side in sides)
            found.append(LineAxis(axis, n, (a, b, c)))
    return sorted(found, key=lambda each: min(filter(None, each.strides[:2]), default=0))


def task_of(fusion: Fusion, src: Ends, dst: Ends, nbytes: tuple[int, int], maps: int = 0) -> Task:
    """The pass reads and writes ``nbytes``."""
    axes = line_axes(fusion, src, dst)
    lines, inner, near = math.prod([each.length for each in axes]), 1, axes[0].strides if axes else (0, 0, 0)
    while axes and axes[0].strides[:2] == (inner * near[0], inner * near[1]):
        inner *= axes.pop(0).length
    far = axes[0].strides if axes else (0, 0, 0)

    def walk(place: int, ends: Ends, is_output: bool) -> Walk:
        legs = tuple([_steps(leg, ends, is_output)[0] for leg in fusion.legs])
        fastest = min(fusion.legs, key=lambda leg: legs[fusion.legs.index(leg)])
        is_row = not 0 < near[place] < min(legs)
        is_packed = (
            fastest.op != "c2c" and not ends.signal.is_complex and ends.strides[fastest.axis] == ends.itemsize
        )
        element = ends.itemsize * (2 if is_packed else 1)
        strides = [each for each in (*legs, near[place], far[place]) if each > element]
        scatters = is_row and fastest.axis in ends.scatters
        return Walk(
            legs, near[place], far[place], element, not any(each % SECTOR for each in strides), scatters
        )

    src_walk, dst_walk, spectrum = (walk(place, *side) for place, side in enumerate(_sides(fusion, src, dst)))
    itemsize, points = 16 if fusion.signal.double else 8, math.prod([leg.length for leg in fusion.legs])
    total = lines * points * (1 + is_mirrored(fusion.legs))
    traffic = [2.0 ** round(math.log2(max(1.0, each / total))) for each in nbytes]
    lines = min(lines if lines < 8 else 1 << (lines - 1).bit_length(), max(8, MANY_POINTS // points))
    inner = inner if inner <= 64 else 1 << 30
    head = fusion.legs, fusion.middle is not None, itemsize, src_walk, dst_walk, spectrum, inner, lines
    return Task(*head, fusion.bins, traffic[0], traffic[1], maps)


def bytes_of(step: Pass) -> tuple[int, int]:
    """That it reads, with the factors of its load and its store, and that it writes."""
    assert step.load is not None
    factors = [each.view for each in (*step.load.maps, *step.store.maps) if isinstance(each, Factor)]
    return sum(map(stored_bytes, [step.load.view, *factors])), stored_bytes(step.store.view)


def stored_bytes(view: View) -> int:
    lengths = [n for n, stride in zip(view.shape, view.strides, strict=True) if stride]
    return math.prod(lengths) * view.dtype.itemsize


def ends_of(step: Pass) -> tuple[Ends, Ends]:
    fusion = step.fusion
    assert fusion is not None and step.load is not None
    return (
        side_ends(step.load, fusion.signal, fusion.legs, is_load=True),
        side_ends(step.store, result_of(fusion), fusion.legs, is_load=False),
    )


def task_for(step: Pass) -> Task:
    assert step.fusion is not None
    return task_of(step.fusion, *ends_of(step), bytes_of(step), len(step.maps()))
