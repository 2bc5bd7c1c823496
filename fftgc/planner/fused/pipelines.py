"""Joins consecutive fused passes into pipelines, so that the data between them stays in the cache.

Passes can be joined along the *free* axes, which none of them transforms or moves anything along. A slab of
those then depends on no other slab, so a later pass can take it while an earlier one is still busy.
"""

import functools
import itertools
from collections.abc import Sequence

from fftgc.contract import INPUT, OUTPUT, WORK, Framing, Fuser, Pass, Pipeline, Schedule, View, aligned
from fftgc.layout import Overlap, Shape
from fftgc.transform.maps import Gather

_MOST_PASSES = 4  # which make one kernel, and so are compiled one after the other
_Choice = tuple[float, tuple[tuple[int, int, Pipeline], ...]]  # a saving, and the runs of passes that make it


def free_axes(passes: Sequence[Pass], overlap: Overlap) -> Shape:
    """From the slowest in memory. There are none unless the passes that share a memory see it alike."""
    views: dict[object, View] = {}
    busy: set[int] = set()
    for step in passes:
        if step.load is None or step.fusion is None or Framing in map(type, step.maps()):
            return ()
        busy |= {leg.axis for leg in step.fusion.legs}
        busy |= {each.axis for each in step.maps() if isinstance(each, Gather)}
        for view in step.load.view, step.store.view:
            buffer = OUTPUT if view.buffer == INPUT and overlap != "none" else view.buffer
            view = view._replace(buffer=buffer)
            if views.setdefault((buffer, view.offset if buffer == WORK else 0), view) != view:
                return ()
    if len({step.core.double for step in passes if step.core}) > 1:
        return ()
    if overlap not in ("none", "same") or len({len(view.shape) for view in views.values()}) > 1:
        return ()
    if any(b.load is None or a.store.view != b.load.view for a, b in itertools.pairwise(passes)):
        return ()
    between = passes[0].store.view
    free = [axis for axis, n in enumerate(between.shape) if n > 1 and axis not in busy]
    return tuple(sorted(free, key=lambda axis: -abs(between.strides[axis])))


def pipelined(
    schedule: Schedule, costs: Sequence[float], overlap: Overlap, fuser: Fuser, launch: float
) -> tuple[Schedule, float]:
    """With the pipelines that save most, and what they save. ``costs`` are those of the separate passes."""
    passes = schedule.passes

    @functools.cache
    def best_from(start: int) -> _Choice:
        options: list[_Choice] = [best_from(start + 1)] if start + 1 < len(passes) else [(0.0, ())]
        for end in range(start + 2, min(start + _MOST_PASSES, len(passes)) + 1):
            axes = free_axes(passes[start:end], overlap)
            if offer := axes and fuser.pipeline(passes[start:end], axes):
                saved, later = best_from(end)
                saved += sum(costs[start:end]) - offer[0] - 2 * launch  # one launch clears its counters
                options.append((saved, ((start, end, offer[1]), *later)))
        return max(options, key=lambda option: option[0])

    (saved, runs), found, work_bytes = best_from(0), list(passes), schedule.work_bytes
    for start, end, pipeline in runs:
        pipeline = pipeline._replace(counters=aligned(work_bytes))
        found[start:end] = [step._replace(pipeline=pipeline) for step in passes[start:end]]
        work_bytes = pipeline.counters + pipeline.counter_bytes
    return Schedule(tuple(found), work_bytes), saved
