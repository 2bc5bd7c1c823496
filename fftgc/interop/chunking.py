"""Chooses the chunks for each pass of a transform of a chunked array. Pure."""

import itertools
import math
from collections.abc import Collection, Sequence

from fftgc.layout import Shape

Chunks = tuple[Shape, ...]  # as in Dask: for each dimension, the lengths of its pieces


def largest(chunks: Chunks) -> int:
    """The number of elements in the largest chunk."""
    return math.prod(map(max, chunks))


def replaced(chunks: Chunks, axis: int, pieces: Shape) -> Chunks:
    return *chunks[:axis], pieces, *chunks[axis + 1 :]


def spans(pieces: Shape) -> list[tuple[int, int]]:
    """Where each piece starts and stops."""
    return list(itertools.pairwise(itertools.accumulate(pieces, initial=0)))


def next_dims(chunks: Chunks, pending: Shape, first: int | None, last: int | None, room: int) -> Shape:
    """Those of ``pending`` to transform next, in the order given, in chunks of ``room`` elements.

    ``first`` must be in the first pass and ``last`` in the last one.
    """
    lengths = {axis: sum(chunks[axis]) for axis in pending}
    whole = [axis for axis in pending if max(chunks[axis]) == lengths[axis]]
    if len(whole) == len(pending) or len(pending) == 1 or math.prod(lengths.values()) <= room:
        return pending
    chosen = [axis for axis in whole if axis != last]
    if not chosen or (first in pending and first not in chosen):
        # The data has to move, so have it arrive with as many dimensions whole as there is room for.
        chosen = []
        for axis in sorted(pending, key=lambda axis: (axis != first, axis not in whole, -axis)):
            if axis != last and (not chosen or math.prod(lengths[a] for a in [*chosen, axis]) <= room):
                chosen.append(axis)
    return tuple(axis for axis in pending if axis in chosen)


def with_whole(chunks: Chunks, dims: Collection[int], later: Collection[int], room: int) -> Chunks:
    """Chunks in which ``dims`` are whole, and that hold at most ``room`` elements if ``dims`` alone do.

    Other dimensions are only ever divided further, which keeps the exchange between few chunks, and those
    that ``later`` passes need whole are divided last.
    """
    result = [(sum(pieces),) if axis in dims else pieces for axis, pieces in enumerate(chunks)]
    others = [axis for axis in range(len(chunks)) if axis not in dims]
    for axis in sorted(others, key=lambda axis: (axis in later, -max(chunks[axis]))):
        size = largest(tuple(result))
        if size <= room:
            break
        result[axis] = divided(result[axis], max(1, max(result[axis]) * room // size))
    return tuple(result)


def divided(pieces: Sequence[int], most: int) -> Shape:
    """Each piece in nearly equal parts of at most ``most``."""
    parts: list[int] = []
    for piece in pieces:
        count = -(-piece // most)
        parts += [(piece + i) // count for i in reversed(range(count))]
    return tuple(parts)


def resized(pieces: Shape, length: int, most: int) -> Shape:
    """Pieces for an axis that is cut or padded to ``length``. They first grow, up to ``most``."""
    if length == sum(pieces):
        return pieces
    return divided((length,), max(*pieces, min(-(-length // len(pieces)), most)))


def stretched(chunks: Chunks, shape: Shape, room: int) -> Chunks:
    """Chunks of at most ``room`` elements for an array that is broadcast to ``shape``."""
    for axis in reversed(range(len(shape))):
        if sum(chunks[axis]) != shape[axis]:
            chunks = replaced(chunks, axis, divided((shape[axis],), max(1, room // largest(chunks))))
    return chunks


def matrix_rows(n: int, room: int) -> int:
    """The rows of the squarest matrix of ``n`` elements, or 0 if a row would not fit in ``room``.

    A matrix that is nearly square is always taken, and every length without a prime factor above 7 has one.
    """
    rows = next(rows for rows in range(math.isqrt(n), 0, -1) if n % rows == 0)
    return rows if n // rows <= max(room, 7 * rows) else 0
