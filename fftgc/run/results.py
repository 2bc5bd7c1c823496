"""Allocates results, and counts the large ones."""

import math
from typing import Any

import numpy as np

from fftgc.arrays.adapter import Adapter, Array, Make
from fftgc.contract import Queue
from fftgc.layout import Shape
from fftgc.lifetime.allocator import Allocator
from fftgc.lifetime.budget import Budget


def _announce(budget: Budget, adapter: Adapter, nbytes: int) -> None:
    """Before a large array is allocated. Looks for garbage if that is due."""
    arrays = budget.arrays
    arrays.unchecked += nbytes
    if arrays.unchecked >= adapter.check_every and arrays.unchecked >= arrays.allowance:
        arrays.unchecked = 0
        if nbytes > budget.device.capacity():
            raise budget.refusal(nbytes, "for its result alone")
        budget.collect_for(nbytes)


def maker(allocator: Allocator, adapter: Adapter, shape: Shape, dtype: np.dtype, device: str) -> Make | None:
    """A quicker ``allocate``, with the terms of ``Adapter.maker``."""
    make, nbytes = adapter.maker(shape, dtype, device), math.prod(shape) * dtype.itemsize
    if make is None or nbytes < adapter.large:
        return make
    budget, owner_of = allocator.budget, adapter.owner

    def make_and_count() -> Array | None:
        _announce(budget, adapter, nbytes)
        if (array := make()) is not None and (owner := owner_of(array)) is not None:
            budget.arrays.add(owner, nbytes)
        return array

    return make_and_count


def allocate(
    allocator: Allocator,
    adapter: Adapter,
    shape: Shape,
    dtype: np.dtype,
    queue: Queue,
    like: Any = None,
    order: Shape | None = None,
) -> Array:
    """An array that may outlive the call. It hastens collection, and the limit never refuses it.

    ``order`` lists its axes from the slowest in memory to the fastest, if that is not C order.
    """
    if order is not None:
        array = allocate(allocator, adapter, tuple([shape[axis] for axis in order]), dtype, queue, like)
        return adapter.permute(array, tuple(map(order.index, range(len(order)))))
    nbytes, budget = math.prod(shape) * dtype.itemsize, allocator.budget
    if queue.capture:
        return adapter.empty(shape, dtype, queue, like)
    if nbytes < adapter.large:
        return allocator.retry(adapter.empty, shape, dtype, queue, like)
    _announce(budget, adapter, nbytes)
    array = allocator.retry(adapter.empty, shape, dtype, queue, like)
    if (owner := adapter.owner(array)) is not None:
        budget.arrays.add(owner, nbytes)
    return array
