"""A Dask array that is being transformed: the tasks on its chunks, and the ways to move data between them."""

import dataclasses
import functools
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize

from fftgc.arrays import adapt
from fftgc.arrays.adapter import Array
from fftgc.interop import chunking
from fftgc.interop.chunking import Chunks
from fftgc.layout import Shape
from fftgc.run.operands import Constant, Held, Operand, Placed
from fftgc.run.operation import Spec, operation
from fftgc.run.operator import Operator
from fftgc.transform.chain import Transform
from fftgc.transform.maps import Gather, Run, common
from fftgc.transform.step import Signal, Step

# A chunk may always grow to this many bytes. On a much smaller one, Dask's overhead outweighs the work.
SMALL_CHUNK = 4 << 20
_LONG_LINE = 2  # chunks. A line of more is never put into one.


@dataclasses.dataclass(frozen=True)
class _Pass:
    """Steps for a chunk. Where they run, they borrow a handle from that process's cache."""

    steps: tuple[Step, ...]  # only the first may take an operand
    dtype: np.dtype  # of the signal that goes into them
    options: tuple[Any, ...]  # the backend, threads and effort
    scale: complex

    def __dask_tokenize__(self) -> str:
        return repr(self)

    def __call__(self, chunk: Array, factors: Array | None = None) -> Array:
        adapter, chunk = adapt(chunk)
        first, *others = self.steps
        operands: tuple[Operand, ...] = ()
        if factors is not None:
            source, factors = adapt(factors)
            if vars(first)["conjugate"] and factors.dtype.kind == "c":
                source, factors = adapt(factors.conj())
            first = first.but(shape=factors.shape, conjugate=False)
            operands = (Held(Placed(factors, source)) if source is adapter else Constant.of_host(factors),)
        transform = Transform(Signal(tuple(chunk.shape), self.dtype), (first, *others))
        op = operation(Spec(transform, adapter.device(chunk), *self.options))
        return Operator(op, self.scale, operands)(chunk)


class Chunked:
    """Each method replaces ``x``, and computes nothing. ``dtype`` is that in which it is to be computed."""

    def __init__(self, x: Array, dtype: np.dtype, options: tuple[Any, ...], scale: complex = 1.0) -> None:
        self.x, self.dtype, self.options = x, dtype, options
        self.scale = scale  # which the next pass applies
        self._room = 0  # bytes in the largest chunk so far

    @property
    def signal(self) -> Signal:
        return Signal(self.x.shape, self.dtype)

    def result(self) -> Array:
        """``x``, with any conversion or scale that no pass has applied yet."""
        x = self.x.astype(self.dtype)
        return x if self.scale == 1 else x * self.dtype.type(self.scale)

    def room(self) -> int:
        """The elements that fit into the largest chunk so far."""
        self._room = max(self._room, chunking.largest(self.x.chunks) * self.x.dtype.itemsize)
        return int(self._room // self.x.dtype.itemsize)

    def most(self) -> int:
        """The elements that a chunk may have, where a step adds to the data or cuts a line anew."""
        return max(self.room(), SMALL_CHUNK // self.x.dtype.itemsize)

    def most_along(self, axis: int) -> int:
        """How long such a chunk is along one axis, if the others stay as they are."""
        chunks = self.x.chunks
        return max(1, self.most() * max(chunks[axis]) // chunking.largest(chunks))

    def is_long(self, length: int) -> bool:
        return length > _LONG_LINE * self.most()

    def rechunk(self, chunks: Chunks) -> None:
        self.x = rechunked(self.x, chunks)

    def make_whole(self, dims: Shape, later: Shape = ()) -> None:
        if dims:
            self.rechunk(chunking.with_whole(self.x.chunks, dims, later, self.room()))

    def make_room(self, axis: int, length: int) -> None:
        """Divide the other axes, so that a chunk can grow to ``length`` along this one."""
        chunks = self.x.chunks
        grown = chunking.with_whole(chunking.replaced(chunks, axis, (length,)), (axis,), (), self.most())
        self.rechunk(chunking.replaced(grown, axis, chunks[axis]))

    def map(
        self,
        name: str,
        function: Callable[..., Array],
        chunks: Chunks,
        *others: tuple[Array, Shape],
        extra_axis: int | None = None,
    ) -> None:
        """``function`` takes each chunk, with the parts of the ``others``, which lie along the axes given.

        It gives ``chunks``, in ``dtype``. ``extra_axis`` is a whole axis that it adds or removes.
        """
        axes = labels = tuple(range(self.x.ndim))
        new_axes = {}
        if extra_axis is not None and len(chunks) > len(axes):
            labels = *axes[:extra_axis], len(axes), *axes[extra_axis:]
            new_axes[len(axes)] = chunks[extra_axis][0]
        elif extra_axis is not None:
            labels = *axes[:extra_axis], *axes[extra_axis + 1 :]
            function = functools.partial(_on_only_chunk, function)
        self.x = da.blockwise(
            function,
            labels,
            self.x,
            axes,
            *itertools.chain(*others),
            token=f"fftgc-{name}",  # with a whole name given, Dask's query planner overlooks the inputs
            new_axes=new_axes,
            adjust_chunks=dict(zip(labels, chunks, strict=True)),
            align_arrays=False,
            meta=np.empty_like(self.x._meta, self.dtype, shape=(0,) * len(chunks)),
        )

    def run(self, *steps: Step, factors: Array | None = None, extra_axis: int | None = None) -> None:
        """One pass on every chunk. Along an axis whose length it changes, all chunks must be equal.

        ``factors`` is the operand, in a Dask or a NumPy array. ``extra_axis`` is that of ``map``.
        """
        x, chunks = self.x, list(self.x.chunks)
        output = Transform(Signal(tuple(map(max, chunks)), self.dtype), steps).output
        if extra_axis is not None and len(output.shape) > x.ndim:
            chunks.insert(extra_axis, (output.shape[extra_axis],))
        elif extra_axis is not None:
            del chunks[extra_axis]
        chunks = [c if n == max(c) else (n,) * len(c) for n, c in zip(output.shape, chunks, strict=True)]
        others = []
        if factors is not None:
            # Each task receives only its own part of them.
            factors, whole = _with_rank(factors, x.ndim), set(steps[0].touches(self.signal))
            parts = [(n,) if n == 1 or a in whole else x.chunks[a] for a, n in enumerate(factors.shape)]
            others.append((in_chunks(factors, tuple(parts)), tuple(range(x.ndim))))
        name = steps[0].label(False).rpartition(" ")[2] or type(steps[0]).__name__.lower()
        task = _Pass(steps, self.dtype, self.options, self.scale)
        self.dtype, self.scale = output.dtype, 1.0
        self.map(name, task, tuple(chunks), *others, extra_axis=extra_axis)

    def stretch(self, shape: Shape) -> None:
        self.x = _with_rank(self.x, len(shape))
        chunks = chunking.stretched(self.x.chunks, shape, self.most())
        spans = [(spans_of(pieces), (axis,)) for axis, pieces in enumerate(chunks)]
        self.map("stretch", functools.partial(_stretched, self.dtype), chunks, *spans)

    def gather(self, step: Gather) -> None:
        """Pad, cut or reorder along an axis. One that is split stays so, and one that grows long is split."""
        if self.x.numblocks[step.axis] > 1 or self.is_long(step.length):
            self.join(step.axis, step.length, [(self.x, run) for run in step.runs])
        else:
            self.make_room(step.axis, step.length)
            self.run(step)

    def resize(self, axis: int, length: int) -> None:
        """Cut or pad at the end."""
        if length <= (n := self.x.shape[axis]):
            self.x = along(self.x, axis, range(length))
        else:
            self.gather(Gather(axis, length, (Run(range(n), range(n)),)))

    def join(
        self, axis: int, length: int, sources: Sequence[tuple[Array, Run]], pieces: Shape | None = None
    ) -> None:
        """The sum of these runs, each from its own array, in chunks of ``pieces`` along ``axis``."""
        pieces = pieces or chunking.resized(self.x.chunks[axis], length, self.most_along(axis))
        chunks = chunking.replaced(self.x.chunks, axis, pieces)
        spans = [range(*span) for span in chunking.spans(pieces)]
        parts, places = [], []
        for array, (source, target, gain) in sources:
            if source:
                if target.step < 0:
                    source, target = source[::-1], target[::-1]
                # Each chunk gets a part of every run, which may be empty.
                counts = tuple([len(common(target, span)) for span in spans])
                parts.append(rechunked(along(array, axis, source), chunking.replaced(chunks, axis, counts)))
                places.append((target, gain))
        self.x, axes = parts[0], tuple(range(self.x.ndim))
        task = functools.partial(_joined, axis, tuple(places), self.dtype)
        self.map("gather", task, chunks, (spans_of(pieces), (axis,)), *[(part, axes) for part in parts[1:]])

    def overlap(self, axis: int, count: int, hop: int, lead: int, depth: int, most: int) -> int:
        """Make equal chunks that cover ``count`` hops, each followed by the next ``depth`` elements.

        ``lead`` zeros come first. Returns the hops in a chunk: up to ``most``, unless ``depth`` needs more.
        """
        hops = count
        if self.x.numblocks[axis] > 1 or count > _LONG_LINE * most:
            wanted = max(1, min(math.ceil(max(self.x.chunks[axis]) / hop), most))
            hops = max(*chunking.divided((count,), wanted), math.ceil(depth / hop))
        pieces = *[hops * hop] * (math.ceil(count / hops) - 1), hops * hop + depth
        kept = range(min(self.x.shape[axis], sum(pieces) - lead))
        self.join(axis, sum(pieces), [(self.x, Run(kept, range(lead, lead + len(kept))))], pieces)
        if depth and len(pieces) > 1:
            self.x = da.overlap.overlap(self.x, {axis: (0, depth)}, "none")
        return hops


def along(x: Array, axis: int, indices: range) -> Array:
    return x[_index(axis, indices)]


def _index(axis: int, indices: range) -> tuple[slice, ...]:
    stop = indices.stop if indices.stop >= 0 else None  # a slice would count it from the end
    return *[slice(None)] * axis, slice(indices.start, stop, indices.step)


def spans_of(pieces: Shape) -> Array:
    """An array with a chunk for each piece, whose ``item()`` is where that starts and stops."""
    return in_chunks(np.array(chunking.spans(pieces), "i8,i8"), ((1,) * len(pieces),))


def in_chunks(array: Array, chunks: Chunks) -> Array:
    """A NumPy array is copied, so the graph has the values that it holds now."""
    if isinstance(array, da.Array):
        return rechunked(array, chunks)
    array = np.array(array, order="C")  # Dask's token has no strides, and so is the same for a transpose
    return da.from_array(array, chunks, name=f"fftgc-array-{tokenize(array, chunks)}")


def rechunked(x: Array, chunks: Chunks) -> Array:
    if dask.config.get("array.query-planning", None):
        # That planner has no peer-to-peer method yet, and its graphs of several stages fail.
        return x.rechunk(chunks, threshold=sys.maxsize, method="tasks")
    # To keep its graph small, Dask would merge chunks up to 128 MiB on the way, even into a single one.
    # Only where there are many may it merge a few.
    merged = min(max(math.prod(x.numblocks) // 64, 1), 4)
    limit = merged * max(chunking.largest(x.chunks), 1) * x.dtype.itemsize
    return x.rechunk(chunks, block_size_limit=limit)


def _with_rank(x: Array, ndim: int) -> Array:
    """Dask's query planner has no ``reshape``."""
    return x[(None,) * (ndim - x.ndim)] if ndim > x.ndim else x


def _stretched(dtype: np.dtype, chunk: Array, *spans: Array) -> Array:
    return np.broadcast_to(
        chunk.astype(dtype, copy=False), tuple([len(range(*span.item())) for span in spans])
    )


def _on_only_chunk(function: Callable[..., Array], chunks: list[Array], *others: Array) -> Array:
    """Dask passes a list of the chunks along an axis that the result lacks."""
    return function(*chunks, *others)


def _joined(
    axis: int,
    places: Sequence[tuple[range, complex]],
    dtype: np.dtype,
    first: Array,
    span: Array,
    *others: Array,
) -> Array:
    start, stop = span.item()
    result = np.zeros_like(first, dtype, shape=(*first.shape[:axis], stop - start, *first.shape[axis + 1 :]))
    for part, (target, gain) in zip((first, *others), places, strict=True):
        if own := common(target, range(start, stop)):
            index = _index(axis, range(own.start - start, own.stop - start, own.step))
            result[index] += part if gain == 1 else gain * part.astype(dtype, copy=False)
    return result
