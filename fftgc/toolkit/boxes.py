"""Turns the maps of a load or a store into boxes, the one thing besides cores that a backend has to run."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from fftgc.contract import Factor, Map, Pass, View
from fftgc.layout import Shape, offset_of
from fftgc.transform.maps import CallScale, Conjugate, Gather, Run, Square, common

_SHORT = 8  # a box is walked along a longer axis than this if it has one


class Box(NamedTuple):
    """An elementwise operation on strided arrays of one shape.

    The value is the source times, or over, each factor, times ``gain``, and times the call's scale if
    ``scaled``; with ``square`` it is the squared magnitude of that. It is summed over the first ``summed``
    axes, and stored, or with ``add`` added, in the dtype and the precision of the destination. A real
    destination takes the real part. Without a source, the value is zero.

    The destination may be the source, element upon element, and otherwise overlaps no other array.
    """

    shape: Shape  # at least one axis is not summed. The last is the best to walk along.
    summed: int
    arrays: tuple[Factor, ...]  # the destination, the source, and at most two factors
    gain: complex = 1.0
    scaled: bool = False
    square: bool = False
    add: bool = False


@functools.lru_cache(16)  # a commit asks several times
def boxes_of(step: Pass) -> tuple[tuple[Box, ...], tuple[Box, ...]]:
    """Those to run before the core, and those after it."""
    load, core, store = step[:3]
    if load is None:
        return (_box([Factor(store.view)]),), ()
    if core is None:
        boxes = _boxes(load.view, load.maps, store.view)
        return tuple([box._replace(add=True) if store.adds else box for box in boxes]), ()
    before = tuple(_boxes(load.view, load.maps, load.tile)) if load.tile else ()
    return before, tuple(_boxes(store.tile, store.maps, store.view)) if store.tile else ()


class _Piece(NamedTuple):
    """A part of the data that the maps so far have treated alike."""

    places: tuple[range, ...]  # where it now is along each axis
    terms: tuple[Factor, ...]  # the arrays whose product it is
    gain: complex = 1.0

    def gathered(self, axis: int, run: Run) -> "_Piece | None":
        place = self.places[axis]
        taken = common(place, run.source)
        if not taken:
            return None

        def positions(within: range) -> range:
            first, step = within.index(taken[0]), taken.step // within.step
            return range(first, first + step * len(taken), step)

        ours, theirs = positions(place), positions(run.source)
        start, step = run.target[theirs.start], run.target.step * theirs.step
        places = (
            *self.places[:axis],
            range(start, start + step * len(taken), step),
            *self.places[axis + 1 :],
        )
        kept = tuple([ours if each == axis else range(len(r)) for each, r in enumerate(self.places)])
        terms = tuple([term._replace(view=_part(term.view, kept)) for term in self.terms])
        return _Piece(places, terms, self.gain * run.gain)


def _part(view: View, places: tuple[range, ...]) -> View:
    return view._replace(
        offset=view.offset + offset_of([place.start for place in places], view.strides),
        shape=tuple(map(len, places)),
        strides=tuple([place.step * stride for place, stride in zip(places, view.strides, strict=True)]),
    )


def _boxes(src: View, maps: tuple[Map, ...], dst: View) -> Iterator[Box]:
    pieces = [_Piece(tuple(map(range, src.shape)), (Factor(src),))]
    add = False
    for step in maps:
        if isinstance(step, Gather):
            pieces = [new for piece in pieces for run in step.runs if (new := piece.gathered(step.axis, run))]
            add |= step.adds()
        elif isinstance(step, Factor):
            pieces = [
                p._replace(terms=(*p.terms, step._replace(view=_part(step.view, p.places)))) for p in pieces
            ]
        elif isinstance(step, Conjugate):
            pieces = [
                _Piece(
                    p.places,
                    tuple([t._replace(conjugate=not t.conjugate) for t in p.terms]),
                    p.gain.conjugate(),
                )
                for p in pieces
            ]
    covered = sum(math.prod(map(len, piece.places)) for piece in pieces)
    sums = any(n > 1 and not stride for n, stride in zip(dst.shape, dst.strides, strict=True))
    add |= sums and (len(pieces) > 1 or covered < math.prod(dst.shape))
    if add or covered < math.prod(dst.shape):
        for places in [tuple(map(range, dst.shape))] if add else _around(pieces, covered, dst.shape):
            yield _box([Factor(_part(dst, places))])
    for piece in pieces:
        box = _box([Factor(_part(dst, piece.places)), *piece.terms])
        yield box._replace(gain=piece.gain, scaled=CallScale() in maps, square=Square() in maps, add=add)


def _around(pieces: list[_Piece], covered: int, shape: Shape) -> Iterator[tuple[range, ...]]:
    """What has to be zeroed: the margins if the pieces fill one block, and otherwise everything."""
    ends = [
        [end for piece in pieces for end in (piece.places[axis][0], piece.places[axis][-1])]
        for axis in range(len(shape))
    ]
    block = [range(min(each, default=0), max(each, default=-1) + 1) for each in ends]
    if not covered or covered < math.prod(map(len, block)):
        yield tuple(map(range, shape))
        return
    for axis, n in enumerate(shape):
        for margin in range(block[axis].start), range(block[axis].stop, n):
            if margin:
                yield (*block[:axis], margin, *map(range, shape[axis + 1 :]))


def _box(arrays: list[Factor]) -> Box:
    """With as few axes as can be, in the order of the destination's memory."""
    dst = arrays[0].view
    offsets = [each.view.offset for each in arrays]
    axes: list[tuple[int, list[int]]] = []  # a length, and each array's stride
    for axis, n in enumerate(dst.shape):
        strides = [each.view.strides[axis] for each in arrays]
        if strides[0] < 0:
            offsets = [offset + (n - 1) * stride for offset, stride in zip(offsets, strides, strict=True)]
            strides = [-stride for stride in strides]
        if n > 1 and (strides[0] or len(arrays) > 1):
            axes.append((n, strides))
    axes.sort(key=lambda axis: (axis[1][0] > 0, -axis[1][0]))
    merged: list[tuple[int, list[int]]] = []
    for n, strides in axes:
        if merged and merged[-1][1] == [n * stride for stride in strides]:
            n *= merged.pop()[0]
        merged.append((n, strides))
    summed = sum(not strides[0] for _, strides in merged)
    kept = merged[summed:] or [(1, [each.view.dtype.itemsize for each in arrays])]
    if len(kept) > 1 and kept[-1][0] < _SHORT < kept[-2][0]:
        kept[-2:] = kept[-1], kept[-2]
    elif len(kept) > 2 and len(arrays) > 1:  # the source's fastest axis goes next to the destination's
        fastest = min(range(len(kept)), key=lambda axis: abs(kept[axis][1][1]) or math.inf)
        if fastest < len(kept) - 2:
            kept.insert(-1, kept.pop(fastest))
    shape, columns = zip(*merged[:summed], *kept, strict=True)
    views = [
        each._replace(view=each.view._replace(offset=offset, shape=shape, strides=strides))
        for each, offset, strides in zip(arrays, offsets, zip(*columns, strict=True), strict=True)
    ]
    return Box(shape, summed, tuple(views))
