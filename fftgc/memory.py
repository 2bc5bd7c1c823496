"""What fftgc holds on each device, and the limits on it."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, Never

from fftgc.api.documentation import Dims, documented
from fftgc.api.keywords import unexpected
from fftgc.arrays import adapt
from fftgc.lifetime import sizes
from fftgc.lifetime.allocator import Allocator, all_allocators, allocator_for
from fftgc.plans import build
from fftgc.plans import estimate as estimates
from fftgc.plans.plan import Plan, operator_of
from fftgc.registry import find_device, kind_of

__all__ = ["Stats", "drain", "estimate", "limit", "reclaim", "set_cache_limit", "set_limit", "stats"]

_documented = documented.but(
    device="""None for the host, an array, a plan, or a device's name such as "cuda:0".""",
    limit="""Bytes, a string such as "512MiB" or "2 GB", or a share of the device's memory such as "50%".
    None is the default: FFTGC_MEMORY_LIMIT, or else all the memory that the process may use.""",
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stats:
    """One device's accounts at one moment. A handle holds the tables and kernels of one transform.

    ``limit``
        The bound on the workspace, in bytes.
    ``allocated_bytes``
        The workspace plus the counted arrays. This is what starts a garbage collection.
    ``workspace_bytes``
        What handles hold and running calls have reserved.
    ``peak_workspace_bytes``
        Its highest value. It starts again when the limit is set below it.
    ``cached_bytes``
        The part of the workspace that no plan owns.
    ``descriptors``
        How many are alive. A plan shares one with its inverse, adjoint and multiples.
    ``pending``
        The descriptors that are dead, and whose handles are not yet released.
    ``handles``
        How many exist now: commits - destroyed.
    ``commits``
        The handles made since the process started.
    ``destroyed``
        The handles destroyed since then.
    ``cache_hits``
        How often a new plan or a one-shot found its handle already made.
    ``evictions``
        The handles destroyed to make room, or for being idle in the cache.
    ``collections``
        The garbage collections that fftgc started.
    ``rooted_queues``
        The SYCL queues and CUDA contexts that are kept alive for their handles.
    """

    limit: int
    allocated_bytes: int
    workspace_bytes: int
    peak_workspace_bytes: int
    cached_bytes: int
    descriptors: int
    pending: int
    handles: int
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


@_documented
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


@_documented
def set_limit(limit: sizes.Size, device: Any = None) -> None:
    """Bound the device's workspace, evicting at once what is over.

    >>> fftgc.memory.set_limit("512MiB")
    >>> fftgc.memory.stats().limit
    536870912
    >>> fftgc.memory.set_limit(None)
    """
    _allocator(device).set_limit(None if limit is None else sizes.parse(limit, "the memory limit"))


@_documented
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


@_documented
def set_cache_limit(limit: sizes.Size, device: Any = None) -> None:
    """Bound the bytes kept for reuse after their plans are gone.

    ``limit``
        Bytes, a string such as "64MiB", or a share of the memory limit such as "25%". 0 turns the cache off.
        None is the default: 10% of the memory limit, or the newest handle if that is larger.

    >>> fftgc.memory.set_cache_limit(0)
    >>> fftgc.memory.stats().cached_bytes
    0
    >>> fftgc.memory.set_cache_limit(None)
    """
    allocator = _allocator(device)
    allocator.store.cache.limit = None if limit is None else sizes.parse(limit, "the cache limit", zero=True)
    allocator.drain_fully()


def drain() -> None:
    """Return once the handles of all dead plans, on any device, have been cached or destroyed.

    >>> fftgc.memory.drain()
    >>> fftgc.memory.stats().pending
    0
    """
    for allocator in all_allocators():
        allocator.drain_fully()


@_documented
def reclaim(device: Any = None) -> int:
    """Collect, destroy every idle handle, trim the pools, and return the bytes released.

    Live plans commit again at their next use. A CUDA graph that captured a transform must not be replayed
    afterwards.

    >>> released = fftgc.memory.reclaim()
    >>> fftgc.memory.stats().handles
    0
    """
    return _allocator(device).reclaim()


@_documented
def estimate(x: Any, dims: Dims = None, *, real: bool = False, **unknown: Never) -> int:
    """An upper bound on the workspace bytes of a transform. With the limit set to it, the call runs.

    No memory is kept.

    ``x``
        An array, for fft and plan_fft on that very dtype and layout. Or a plan, for a call on an array like
        the one that it was made for; then give neither dims nor real.
    ``real``
        Whether the transform of the array is rfft instead.

    >>> fftgc.memory.estimate(np.broadcast_to(np.complex64(0), (1_000_003,))) > 8_000_000
    True
    >>> p = fftgc.plan_dct(np.empty((64, 1000)), 1)
    >>> fftgc.memory.estimate(p) >= p.workspace_bytes
    True
    """
    if unknown:
        raise unexpected(estimate, unknown)
    if not isinstance(x, Plan):
        return estimates.of_array(*build.planning_array(x), dims, real)
    if dims is not None or real:
        raise TypeError("a plan has its own dims and kind, so estimate takes neither dims nor real with one")
    return estimates.of_plan(operator_of(x))
