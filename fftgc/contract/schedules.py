"""What a backend is given to run, as plain data."""

import itertools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from fftgc.layout import Layout, Shape
from fftgc.transform.legs import Leg
from fftgc.transform.maps import CallScale, Conjugate, Gather, Square, Table
from fftgc.transform.step import Signal

Op = Literal["c2c", "r2c", "c2r", "filter", "rfilter", "hermitian", "dct", "dst"]

# The memories of a call. WORK holds what lies between passes, and TILE one slab within a pass. The call's
# operands follow, from OPERANDS on.
INPUT, OUTPUT, WORK, TILE, OPERANDS = range(5)
AREA_ALIGNMENT = 256  # of the parts of a work area, from its start


def aligned(nbytes: int) -> int:
    return -(-nbytes // AREA_ALIGNMENT) * AREA_ALIGNMENT


class Placement(NamedTuple):
    """An ``(outer, length, inner)`` array that a core over one length takes in the place of a dense one.

    Along its middle axis lie the points of ``runs``, one run after the other. A source's other points are
    zero, and a destination's are dropped. The last axis is contiguous. The slabs of a source may overlap.
    """

    slab_stride: int  # of the first axis, in elements
    point_stride: int  # of the second
    runs: tuple[range, ...]


class Core(NamedTuple):
    """A transform of aligned data that is seen as a C-contiguous ``(outer, *lengths, inner)`` array.

    A side with a ``Placement`` is laid out as that says instead.

    ============  ==========================================================================================
    ``c2c``       complex transform over ``lengths``
    ``r2c``       real to half spectrum; ``lengths`` are the real ones, and the last is halved
    ``c2r``       its unnormalised inverse; see ``Rules.fragile_c2r``
    ``filter``    ``c2c`` over one length, times the response, and ``c2c`` backward
    ``rfilter``   ``r2c`` over one length, times the response, and ``c2r``
    ``hermitian`` copies the half spectrum of the real ``lengths``; in the planes of bin 0 and of the Nyquist
                  bin, ``X[k]`` becomes ``(X[k] + conj(X[-k])) / 2``
    ``dct``       SciPy's cosine transform of real data: type 2, or backward type 3; see ``Rules.cosines``
    ``dst``       likewise its sine transform
    ============  ==========================================================================================
    """

    op: Op
    outer: int
    lengths: Shape
    inner: int
    double: bool
    backward: bool = False  # the exponent is positive; always so for "c2r"
    in_place: bool = False  # never so for "r2c" and "c2r"
    threads: int = 1
    scaled: bool = False  # it applies the call's scale, which is then real
    response: Shape = ()  # of a filter: its strides in elements, for (outer, bin, inner)
    solver: str = ""
    ragged: bool = False  # a call may take fewer than ``outer``; see ``Piece``
    edge: float = 1.0  # of "dct" and "dst"; see ``Cosine.edge``
    src: Placement | None = None  # it stands for the maps of the load, which then has no tile
    dst: Placement | None = None  # likewise for the store
    fusion: "Fusion | None" = None  # then that is what it computes, and the fields above only sum it up
    whole: "Whole | None" = None  # likewise

    @property
    def size(self) -> int:
        return self.outer * math.prod(self.lengths) * self.inner

    @property
    def itemsize(self) -> int:
        """Bytes in one complex element."""
        return 16 if self.double else 8

    @property
    def is_placed(self) -> bool:
        return bool(self.src or self.dst)

    def undirected(self) -> "Core":
        """Equal for a core and the one that undoes it, unless it has placements."""
        if self.is_placed:
            return self._replace(scaled=False)
        op, outer, lengths, inner, double, _, in_place, threads, _, response, solver, ragged, edge, *_ = self
        op = "r2c" if op == "c2r" else op
        return Core(
            op, outer, lengths, inner, double, False, in_place, threads, False, response, solver, ragged, edge
        )


class View(NamedTuple):
    """Where an array lies, in bytes. In a pass of many slabs it is the first slab."""

    buffer: int | Table
    offset: int
    shape: Shape
    strides: Shape
    dtype: np.dtype
    hops: Shape = ()  # from one slab to the next, along each of the pass's ``counts``; none if it stays
    aligned: bool = True  # its buffer starts where a complex number may; only a fused pass gets another


class Factor(NamedTuple):
    """Multiplies by an array, or divides by it."""

    view: View
    conjugate: bool = False
    divide: bool = False


class Framing(NamedTuple):
    """Element ``(f, i)`` of the axes from ``axis`` on is element ``f * hop + i`` of the one axis ``axis``.

    A load cuts that axis into frames. A store joins frames, which then do not overlap.
    """

    axis: int
    frames: int
    length: int
    hop: int


Map = Gather | Factor | Conjugate | Square | CallScale | Framing  # the last only in a fused pass


class Fusion(NamedTuple):
    """What a fused pass computes between the maps of its load and those of its store.

    Such a pass has no tiles in memory. It applies its maps as it reads and writes the views themselves.
    """

    signal: Signal  # that the load gives
    legs: tuple[Leg, ...]  # along different axes. An "r2c" is the first, and a "c2r" the last.
    # If not None, these maps follow the legs and leave each element in its place. Then the legs are undone.
    middle: tuple[Map, ...] | None = None
    bins: int = 0  # if not 0, the store takes no more of the half spectrum, so the later legs need not either


class Whole(NamedTuple):
    """A core that is the call's whole transform, from the input to the result as they lie.

    A "c2r" of this kind leaves its input alone, and ignores the imaginary parts that NumPy ignores.
    """

    src: Layout
    dst: Layout
    dims: Shape  # a real transform halves the last
    weight: int = 0  # as in ``RealFourier``; it is small


class Side(NamedTuple):
    """The load or the store of a pass: its memory, and the maps between that and the core.

    Data changes to the dtype of where it is put, and a real dtype takes the real part. Along an axis of
    stride 0, a store sums.
    """

    view: View
    maps: tuple[Map, ...] = ()
    tile: View | None = None  # the dense array that the core works on; None if that is ``view`` itself
    adds: bool = False  # to what the view holds; only the store of a pass without a core or maps does


COUNTERS = 8  # of 32 bits, that a pipeline has for each slab


class Pipeline(NamedTuple):
    """Consecutive fused passes that run as one launch, each a few slabs behind the one before.

    That only saves time: they give the same if each runs whole. See fftgc/planner/fused/pipelines.py.
    """

    axes: Shape  # along which they are cut, the slowest first
    lengths: Shape  # of those axes
    width: int  # of a slab along the last. Along the others it has one index.
    counters: int = 0  # the offset in WORK of its counts of finished work

    @property
    def slabs(self) -> int:
        return math.prod(self.lengths[:-1]) * -(-self.lengths[-1] // self.width)

    @property
    def counter_bytes(self) -> int:
        return 4 * COUNTERS * self.slabs


class Pass(NamedTuple):
    """One trip through memory: load, core, store, a slab at a time.

    Without a core, the maps of the load lead straight to the store's view. Without a load, that is zeroed.
    """

    load: Side | None
    core: Core | None
    store: Side
    response: View | None = None  # of a filter
    counts: Shape = ()  # of slabs along each axis that is cut
    threads: int = 1  # they take a slab each if the core has only one
    tile_bytes: int = 0
    pipeline: Pipeline | None = None

    @property
    def fusion(self) -> Fusion | None:
        return self.core.fusion if self.core else None

    def maps(self) -> tuple[Map, ...]:
        middle = self.fusion.middle if self.fusion else None
        return (*(self.load.maps if self.load else ()), *(middle or ()), *self.store.maps)


class Piece(NamedTuple):
    """What the passes of a ragged schedule take at a time. See fftgc/planner/ragged.py."""

    rows: int
    src_bytes: int
    dst_bytes: int


class Schedule(NamedTuple):
    """All that a call runs, as plain data."""

    passes: tuple[Pass, ...]
    work_bytes: int = 0  # of the buffer WORK, which starts the call's work area
    piece: Piece | None = None  # only for a backend that has ``compile_call``, or if all are fused

    def cores(self) -> list[Core]:
        return [each.core for each in self.passes if each.core]

    def launches(self) -> list[tuple[Pass, ...]]:
        """The passes of each pipeline together, and the others by themselves."""
        runs = itertools.groupby(enumerate(self.passes), lambda each: each[1].pipeline or each[0])
        return [tuple([step for _, step in run]) for _, run in runs]

    def tables(self) -> Iterator[Table]:
        for each in self.passes:
            for step in each.maps():
                if isinstance(step, Factor) and isinstance(step.view.buffer, Table):
                    yield step.view.buffer
