"""The Fourier transform of a line that is too long for one chunk.

With ``n = a * b``, the line is folded into ``a`` rows of ``b``. The columns are transformed, element
``(k, j)`` is multiplied by the twiddle ``exp(-2 pi i k j / n)``, and the rows are transformed. Element
``(k, l)`` is then bin ``k + a * l``, so the result is read column by column. Each of the three turns between
rows and columns is a rechunk. A real line keeps only half of its matrix, since the other half mirrors that.

A length with no such factors is a convolution with a chirp (Bluestein's algorithm), over a length that has.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from fftgc.arrays import adapt
from fftgc.arrays.adapter import Array
from fftgc.factors import next_smooth
from fftgc.interop import chunking
from fftgc.interop.dask_chunks import Chunked, along, spans_of
from fftgc.transform.fourier import Fourier, RealFourier
from fftgc.transform.maps import Convert, Run
from fftgc.transform.products import Multiply

# (start, stop, *arrays). Those values of a table that is as long as a line, in a NumPy array.
Values = Callable[..., np.ndarray]


def transform(line: Chunked, step: Fourier | RealFourier) -> None:
    """Along the step's one dimension."""
    (axis,), backward, is_real = step.dims, step.backward, isinstance(step, RealFourier)
    n = step.length if isinstance(step, RealFourier) else line.x.shape[axis]
    bins = n // 2 + 1
    if is_real and backward:
        line.join(axis, n, _with_mirror_image(line.x, line.x.conj(), n, bins))
    if rows := chunking.matrix_rows(n, line.most()):
        _as_matrix(line, axis, rows, backward, is_real)
    else:
        _as_convolution(line, axis, backward)
        if is_real and backward:
            line.run(Convert(False, line.signal.double))
    if is_real and not backward:
        line.resize(axis, bins)


def _with_mirror_image(half: Array, mirrored: Array, n: int, bins: int) -> list[tuple[Array, Run]]:
    return [(half, Run(range(bins), range(bins))), (mirrored, Run(range(n - bins, 0, -1), range(bins, n)))]


def _as_matrix(line: Chunked, axis: int, rows: int, backward: bool, is_real: bool) -> None:
    n, across = line.x.shape[axis], axis + 1
    columns = n // rows
    half = range(columns // 2 + 1)
    _fold(line, axis, columns)
    if is_real and backward:
        line.x = along(line.x, across, half)

    line.make_whole((axis,))
    line.run(RealFourier((axis,), rows) if is_real and not backward else Fourier((axis,), backward))
    twiddle = functools.partial(_twiddled, axis, n, backward)
    line.map("twiddle", twiddle, line.x.chunks, (spans_of(line.x.chunks[across]), (across,)))

    line.make_whole((across,))
    line.run(RealFourier((across,), columns, True) if is_real and backward else Fourier((across,), backward))
    if is_real and not backward:  # row ``a - k`` is row ``k``, reversed and conjugated
        mirrored = along(line.x, across, range(columns)[::-1][: len(half)]).conj()
        line.x = along(line.x, across, half)
        line.join(axis, rows, _with_mirror_image(line.x, mirrored, rows, line.x.shape[axis]))

    line.make_whole((axis,))
    chunks = line.x.chunks
    unfolded = *chunks[:axis], tuple([rows * each for each in chunks[across]]), *chunks[across + 1 :]
    line.map("unfold", functools.partial(_by_columns, axis), unfolded, extra_axis=axis)


def _fold(line: Chunked, axis: int, columns: int) -> None:
    line.make_room(axis, columns)
    rows = chunking.divided((line.x.shape[axis] // columns,), max(1, line.most_along(axis) // columns))
    line.rechunk(chunking.replaced(line.x.chunks, axis, tuple([each * columns for each in rows])))
    folded = *line.x.chunks[:axis], rows, (columns,), *line.x.chunks[axis + 1 :]
    line.map("fold", functools.partial(_in_rows, axis, columns, line.dtype), folded, extra_axis=axis + 1)


def _in_rows(axis: int, columns: int, dtype: np.dtype, chunk: Array) -> Array:
    shape = *chunk.shape[:axis], chunk.shape[axis] // columns, columns, *chunk.shape[axis + 1 :]
    return chunk.astype(dtype, copy=False).reshape(shape)


def _by_columns(axis: int, chunk: Array) -> Array:
    shape = *chunk.shape[:axis], math.prod(chunk.shape[axis : axis + 2]), *chunk.shape[axis + 2 :]
    return chunk.swapaxes(axis, axis + 1).reshape(shape)


def roots(a: np.ndarray, b: np.ndarray, n: int, backward: bool) -> np.ndarray:
    """``exp(-2 pi i a b / n)`` for integers, or its conjugate, accurate for any ``n`` below 2 ** 50.

    Whole turns are taken out of ``a * b`` exactly. The product may overflow, but what is left of it does not.
    """
    turns = np.rint(a * (b / n)).astype(np.int64)
    return np.exp((a * b - turns * n) * ((2j if backward else -2j) * np.pi / n))


def _twiddled(axis: int, n: int, backward: bool, chunk: Array, span: Array) -> Array:
    """Each twiddle is the product of two from small tables, in double precision."""
    adapter, chunk = adapt(chunk)
    rows, columns = chunk.shape[axis], np.arange(*span.item(), dtype=np.int64)
    group = math.isqrt(rows)
    queue = adapter.queue(chunk)
    with queue.current():
        coarse, fine = (
            adapter.from_host(roots(k[:, None], columns, n, backward), queue)
            for k in (np.arange(0, rows, group), np.arange(group))
        )
    result, later_axes = np.empty_like(chunk), (1,) * (chunk.ndim - axis - 2)
    for first, factors in zip(range(0, rows, group), coarse, strict=True):
        part = range(first, min(first + group, rows))
        twiddles = (fine[: len(part)] * factors).reshape(len(part), len(columns), *later_axes)
        along(result, axis, part)[...] = along(chunk, axis, part) * twiddles
    return result


def _as_convolution(line: Chunked, axis: int, backward: bool) -> None:
    """``j k`` is ``(j ** 2 + k ** 2 - (k - j) ** 2) / 2``, so the sum over ``j`` is a convolution."""
    n, dtype = line.x.shape[axis], line.signal.as_complex().dtype
    padded = next_smooth(2 * n - 1)
    line.dtype = dtype
    multiply_by_table(line, axis, functools.partial(_chirp, n, backward, dtype))
    line.resize(axis, padded)

    values = functools.partial(_kernel, n, padded, backward, dtype)
    # The table's chunks may be NumPy's while the line's are not, so its backend is left to the default.
    kernel = Chunked(_table(line, axis, values), dtype, (None, *line.options[1:]), 1 / padded)
    for each in kernel, line:
        transform(each, Fourier((axis,)))
    line.run(Multiply(kernel.x.shape), factors=kernel.x)
    transform(line, Fourier((axis,), backward=True))

    line.resize(axis, n)
    multiply_by_table(line, axis, functools.partial(_chirp, n, backward, dtype))


def _chirp(n: int, backward: bool, dtype: np.dtype, start: int, stop: int) -> np.ndarray:
    j = np.arange(start, stop, dtype=np.int64)
    return roots(j, j, 2 * n, backward).astype(dtype)


def _kernel(n: int, padded: int, backward: bool, dtype: np.dtype, start: int, stop: int) -> np.ndarray:
    """The conjugate chirp, from ``1 - n`` to ``n - 1`` round the end."""
    j = np.arange(start, stop, dtype=np.int64)
    j = np.minimum(j, padded - j)
    return (roots(j, j, 2 * n, not backward) * (j < n)).astype(dtype)


def multiply_by_table(line: Chunked, axis: int, values: Values, *arrays: Array) -> None:
    """Each task computes its own part of the table, from the whole of these 1-D Dask arrays."""
    table = _table(line, axis, values, *arrays)
    line.run(Multiply(table.shape), factors=table)


def _table(line: Chunked, axis: int, values: Values, *arrays: Array) -> Array:
    pieces, axes = line.x.chunks[axis], tuple(range(line.x.ndim))
    # The spans bring the other axes. With ``new_axes``, Dask can lose chunks when it fuses tasks.
    spans = spans_of(pieces)[*[slice(None) if each == axis else None for each in axes]]
    return da.blockwise(
        functools.partial(_part_of_table, values, line.signal.along(axis, -1)),
        axes,
        spans,
        axes,
        *[each for array in arrays for each in (array, (len(axes),))],
        token="fftgc-table",
        adjust_chunks={axis: pieces},
        concatenate=True,
        meta=np.empty((0,) * len(axes), line.dtype),
    )


def _part_of_table(values: Values, shape: tuple[int, ...], span: Array, *arrays: Any) -> np.ndarray:
    return values(*span.item(), *[adapt(array)[0].to_host(array) for array in arrays]).reshape(shape)
