"""Frames, the overlap-add and short kernels on Dask arrays. A chunk needs only its neighbour's edge."""

import functools

import numpy as np

from fftgc.arrays.adapter import Array
from fftgc.interop.dask_chunks import Chunked, in_chunks
from fftgc.interop.dask_lines import multiply_by_table
from fftgc.transform.frames import Coverage, Frames, WindowedFrames
from fftgc.transform.moving import Resize
from fftgc.transform.overlap_save import OverlapSave
from fftgc.transform.products import Multiply


def windowed(chunked: Chunked, step: WindowedFrames, window: Array) -> None:
    frames = Frames(step.axis, step.samples, step.length, step.hop, step.backward)
    window = window.astype(chunked.signal.as_complex(False).dtype)

    def normalise() -> None:
        if step.normalised:
            values = functools.partial(_coverage, step.samples, step.hop)
            multiply_by_table(chunked, step.axis, values, in_chunks(window, (window.shape,)))

    def weigh() -> None:
        factors = window[:, *[None] * (chunked.x.ndim - step.axis - 2)]
        chunked.run(Multiply(chunked.signal.along(step.axis + 1, step.length)), factors=factors)

    if step.backward:
        weigh()
        _overlap_add(chunked, frames)
        normalise()
    else:
        normalise()
        _cut(chunked, frames)
        weigh()


def _cut(chunked: Chunked, step: Frames) -> None:
    axis, hop, length = step.axis, step.hop, step.length
    count, depth = step.output(chunked.signal).shape[axis], max(0, length - hop)
    chunked.make_room(axis, min(count, -(-length // hop)) * length)
    hops = chunked.overlap(axis, count, hop, 0, depth, chunked.most_along(axis) // max(length, hop))
    chunked.run(step.but(samples=hops * hop + depth), extra_axis=axis + 1)
    chunked.resize(axis, count)


def _overlap_add(chunked: Chunked, step: Frames) -> None:
    """A chunk also takes the frames before its own that reach into its samples."""
    axis, hop, earlier = step.axis, step.hop, (step.length - 1) // step.hop
    chunked.make_whole((axis + 1,))
    hops = chunked.overlap(
        axis, chunked.x.shape[axis] + earlier, 1, earlier, earlier, chunked.most_along(axis)
    )
    added = step.but(samples=(hops + earlier - 1) * hop + step.length)
    chunked.run(added, Resize(axis, hops * hop, -earlier * hop), extra_axis=axis + 1)
    chunked.resize(axis, step.samples)


def _coverage(samples: int, hop: int, start: int, stop: int, window: np.ndarray) -> np.ndarray:
    """A part of ``Coverage``. It repeats between its ends, so that of a short signal has every value."""
    frames = (samples - len(window)) // hop + 1
    few = min(frames, -(-len(window) // hop))
    short = np.pad(Coverage(samples - (frames - few) * hop, hop)(window), (0, hop))
    places = np.arange(start, stop)
    return short[places - hop * np.clip(places // hop - (few - 1), 0, frames - few)]


def overlap_save(chunked: Chunked, step: OverlapSave, response: Array) -> None:
    """Each chunk is filtered with the samples that reach it from both sides."""
    kept, cuts = [], []
    for axis, behind, ahead, count in zip(step.dims, step.behind, step.ahead, step.kept, strict=True):
        own = chunked.overlap(axis, count, 1, behind, behind + ahead, chunked.most_along(axis))
        kept.append(behind + own)
        cuts.append(Resize(axis, own, -behind))
    chunked.run(step.but(kept=tuple(kept)), *cuts, factors=response)
    for axis, count in zip(step.dims, step.kept, strict=True):
        chunked.resize(axis, count)
