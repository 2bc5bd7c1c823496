"""What the core of one slab prefetches for the next. Its maps then find their arrays in the cache."""

import math
from collections.abc import Iterator

from fftgc.contract import Factor, Pass, View


def _as_runs(view: View) -> tuple[View, int, int, int] | None:
    """The view from its lowest address, and the number, bytes and distance of its runs, if they are even."""
    offset, runs, width, distance = view.offset, 1, view.dtype.itemsize, 0
    for stride, n in sorted(zip(view.strides, view.shape, strict=True), key=lambda axis: abs(axis[0])):
        offset, stride = offset + (n - 1) * min(stride, 0), abs(stride)
        if n == 1 or (runs == 1 and stride <= width + 64):
            width += (n - 1) * stride
        elif runs == 1 or stride == runs * distance:
            runs, distance = runs * n, distance or stride
        else:
            return None
    return view._replace(offset=offset), runs, width, distance


def upcoming(step: Pass, cache_bytes: int) -> Iterator[tuple[View, int, int, int]]:
    """The parts of arrays that change from slab to slab, as long as they leave room in the cache."""
    if not (step.counts and step.core and step.load):
        return
    factors = [each.view for each in step.maps() if isinstance(each, Factor)]
    moving = [view for view in (step.load.view, step.store.view, step.response, *factors) if view]
    found = {(view.buffer, view.offset): _as_runs(view) for view in moving if any(view.hops)}
    regions = list(filter(None, found.values()))
    nbytes = sum(runs * width for _, runs, width, _ in regions)
    if nbytes <= cache_bytes // 2 < nbytes * math.prod(step.counts) // 2:
        yield from regions
