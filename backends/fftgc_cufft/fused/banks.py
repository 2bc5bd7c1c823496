"""Puts gaps between the digits of a tile, so that a warp's threads use different banks of shared memory."""

import numpy as np

from fftgc_cufft.fused.stages import Layout, Stage

_BANK_BYTES = 128  # all the banks together, which one step can read
_SAMPLE = 128  # threads that are looked at in each stage


def _digits(layout: Layout, stage: Stage, order: list[str]) -> np.ndarray:
    """For each of the first threads, the digits of its first point."""
    item = np.arange(_SAMPLE) % stage.items
    found = np.zeros((_SAMPLE, len(order)), np.int64)
    for lane in stage.lanes:
        item, value = np.divmod(item, lane.size)
        for name, weight in lane.digits.items():
            digit = value // weight
            found[:, order.index(name)] = (
                digit if name == list(lane.digits)[-1] else digit % layout.sizes[name]
            )
    return found


def _steps(slots: np.ndarray, width: int) -> np.ndarray:
    """For each row of slots, the mean number of steps in which ``width`` threads can reach theirs."""
    groups = np.sort(slots.reshape(len(slots), -1, width), axis=2)
    is_new = np.diff(groups, axis=2, prepend=-1) != 0  # threads that read one slot share a step
    bins = np.arange(groups.size // width).reshape(*groups.shape[:2], 1) * width + groups % width
    counts = np.bincount(bins[is_new], minlength=groups.size).reshape(groups.shape)
    return np.asarray(counts.max(axis=2).mean(axis=1))


def strides(layout: Layout, stages: list[Stage], order: list[str], room: int) -> tuple[dict[str, int], int]:
    """The slots from one value of each digit to the next, and the bytes of the tile, at most ``room``."""
    itemsize = layout.task.itemsize
    width = _BANK_BYTES // itemsize
    sizes = {name: layout.local_size(name) + (layout.has_bins and name == layout.paired) for name in order}
    order = [name for name in order if sizes[name] > 1] or order[:1]
    threads = np.concatenate([_digits(layout, stage, list(sizes)) for stage in stages])
    threads = threads[:, [list(sizes).index(name) for name in order]]

    def with_gaps(gaps: np.ndarray) -> np.ndarray:
        """For each row of gaps, the strides and then the total."""
        found = np.ones((len(gaps), len(order) + 1), np.int64)
        for k, name in enumerate(order):
            found[:, k + 1] = found[:, k] * sizes[name] + gaps[:, k]
        return found

    gaps = np.zeros(len(order), np.int64)
    least = with_gaps(gaps[None])[0, -1]
    for k in [*range(len(order) - 1)] * 2:
        trials = np.tile(gaps, (width, 1))
        trials[:, k] = np.arange(width)
        found = with_gaps(trials)
        badness = _steps(found[:, :-1] @ threads.T, width) + found[:, -1] / least
        gaps = trials[np.where(found[:, -1] * itemsize <= room, badness, np.inf).argmin()]
    *best, total = with_gaps(gaps[None])[0].tolist()
    return dict(zip(order, best, strict=True)), total * itemsize
