"""What fftgc holds, and the limits on it.

``device`` is None for the host, an array, or a plan's ``.device``. A size is a number of bytes, or a
string such as ``"512MiB"``, ``"2 GB"`` or ``"50%"``.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from fftgc.api.documentation import Dims
from fftgc.arrays import adapt
from fftgc.lifetime import sizes
from fftgc.lifetime.allocator import Allocator, all_allocators, allocator_for
from fftgc.plans import build
from fftgc.plans import estimate as estimates
from fftgc.plans.plan import Plan
from fftgc.registry import find_device, kind_of

__all__ = ["Stats", "drain", "estimate", "limit", "reclaim", "set_cache_limit", "set_limit", "stats"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stats:
    """One device's accounts at one moment. Always ``commits - destroyed == handles``."""

    limit: int
    allocated_bytes: int  # what the thresholds see: workspace plus arrays
    workspace_bytes: int  # held by handles, or reserved by running calls
    peak_workspace_bytes: int  # starts again when the limit is set below it
    cached_bytes: int  # the part of the workspace that no plan owns
    descriptors: int  # alive
    pending: int  # dead, and waiting for the reaper
    handles: int  # native, and not yet destroyed
    commits: int
    destroyed: int
    cache_hits: int
    evictions: int
    collections: int
    rooted_queues: int

    def __str__(self) -> str:
        return "\n".join(
            f"{name:<21}{sizes.show(value) if name.endswith(('bytes', 'limit')) else value:>11}"
            for name, value in dataclasses.asdict(self).items()
        )


def _allocator(device: Any) -> Allocator:
    if device is None:
        return allocator_for("cpu")
    if isinstance(device, str):
        return allocator_for("cpu" if kind_of(device) == "cpu" else find_device(device).name)
    if not hasattr(device, "dtype") or not hasattr(device, "shape"):
        raise TypeError(f"device must be None, an array or a plan's .device; got {type(device).__name__}")
    if isinstance(device, Plan):
        return _allocator(device.device)
    adapter, x = adapt(device)
    return allocator_for(adapter.device(x))


def stats(device: Any = None) -> Stats:
    """A snapshot of the device's accounts, which prints as a small table.

    >>> p = fftgc.plan_fft(np.empty(1000, complex))
    >>> fftgc.memory.stats().workspace_bytes >= p.workspace_bytes > 0
    True
    """
    allocator = _allocator(device)
    store, budget = allocator.store, allocator.budget
    most, arrays = budget.limit, budget.array_bytes()
    with store.lock:
        workspace, pending = budget.workspace_bytes(), len(store.pending)
        commits, destroyed = store.commits, store.destroyed
        return Stats(
            limit=most,
            allocated_bytes=workspace + arrays,
            workspace_bytes=workspace,
            peak_workspace_bytes=budget.peak,
            cached_bytes=store.cache.nbytes,
            descriptors=max(0, len(store.owners) - pending),
            pending=pending,
            handles=commits - destroyed,
            commits=commits,
            destroyed=destroyed,
            cache_hits=store.cache_hits,
            evictions=store.evictions,
            collections=budget.collector.collections,
            rooted_queues=len(store.registry),
        )


def set_limit(limit: sizes.Size, device: Any = None) -> None:
    """Bound the device's workspace, evicting at once what is over. A percentage is of its memory.

    None restores the default: ``FFTGC_MEMORY_LIMIT``, or else all the memory that the process may use.

    >>> fftgc.memory.set_limit("512MiB")
    >>> fftgc.memory.stats().limit
    536870912
    >>> fftgc.memory.set_limit(None)
    """
    _allocator(device).set_limit(None if limit is None else sizes.parse(limit, "the memory limit"))


@contextlib.contextmanager
def limit(limit: sizes.Size, device: Any = None) -> Iterator[None]:
    """``set_limit`` for the length of a ``with`` block. It binds every thread.

    >>> with fftgc.memory.limit("2 GB"):
    ...     fftgc.memory.stats().limit
    2000000000
    """
    allocator = _allocator(device)
    previous = allocator.budget.setting
    set_limit(limit, device)
    try:
        yield
    finally:
        allocator.set_limit(previous)


def set_cache_limit(limit: sizes.Size, device: Any = None) -> None:
    """Bound the bytes kept for reuse after their plans are gone. A percentage is of the memory limit.

    0 turns the cache off. None restores the default: 10% of the limit, or the newest handle if it is larger.

    >>> fftgc.memory.set_cache_limit(0)
    >>> fftgc.memory.stats().cached_bytes
    0
    >>> fftgc.memory.set_cache_limit(None)
    """
    allocator = _allocator(device)
    allocator.store.cache.limit = None if limit is None else sizes.parse(limit, "the cache limit", zero=True)
    allocator.drain_fully()


def drain() -> None:
    """Return once everything finalized so far, on any device, has been cached or destroyed.

    >>> fftgc.memory.drain()
    >>> fftgc.memory.stats().pending
    0
    """
    for allocator in all_allocators():
        allocator.drain_fully()


def reclaim(device: Any = None) -> int:
    """Collect, destroy every idle handle, trim the pools, and return the bytes released.

    Live plans commit again at their next use. A CUDA graph that captured a transform must not be replayed
    afterwards.

    >>> released = fftgc.memory.reclaim()
    >>> fftgc.memory.stats().handles
    0
    """
    return _allocator(device).reclaim()


def estimate(x: Any, dims: Dims = None, *, real: bool = False) -> int:
    """An upper bound on the workspace bytes of a transform. With the limit set to it, the call runs.

    For an array it covers ``fft`` and ``plan_fft``, or with ``real`` ``rfft`` and ``plan_rfft``, on that very
    dtype and layout. For a plan it covers a call on an array like the one that the plan was made for. No
    memory is kept.

    >>> fftgc.memory.estimate(np.broadcast_to(np.complex64(0), (1_000_003,))) > 8_000_000
    True
    >>> p = fftgc.plan_dct(np.empty((64, 1000)), 1)
    >>> fftgc.memory.estimate(p) >= p.workspace_bytes
    True
    """
    if not isinstance(x, Plan):
        return estimates.of_array(*build.planning_array(x), dims, real)
    if dims is not None or real:
        raise TypeError("a plan has its own dims and kind, so estimate takes neither dims nor real with one")
    return estimates.of_plan(x._open())
