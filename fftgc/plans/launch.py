"""Runs an operation on dense arrays. This is the hot path."""

import math
from collections.abc import Callable, Hashable
from threading import get_ident
from time import monotonic
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from fftgc.arrays.adapter import Adapter, Array, Shape
from fftgc.backend import Queue
from fftgc.lifetime.allocator import Allocator
from fftgc.lifetime.descriptor import Lease
from fftgc.lifetime.handle import Ticket
from fftgc.plans import shortcuts

if TYPE_CHECKING:
    from fftgc.plans.operation import Operation
    from fftgc.plans.response import Placed

_BYTE = np.dtype(np.uint8)
_in_graphs: WeakValueDictionary[Hashable, Array] = (
    WeakValueDictionary()
)  # the graphs' tickets keep these alive


def direct(
    op: "Operation",
    lease: Lease | None,
    adapter: Adapter,
    x: Array,
    out: Array | None,
    scale: float,
    response: "Placed | None" = None,
) -> Array | None:
    """The result, or None if the arrays need a closer look; then nothing has been written."""
    queue = adapter.match(op, x, out)
    if queue is None or queue.capture:
        return None
    if out is None:
        try:
            out = adapter.result(op, queue, x) if op.output_bytes < adapter.large else None
        except MemoryError:
            out = None
        if out is None:
            out = allocate(op.allocator, adapter, op.output_shape, op.output_dtype, queue, x)
    inplace = out is x
    handle = op.recent[inplace]
    known = handle.scope == queue.scope and (lease is None or lease in handle.owners)
    if known and not handle.loans[op.backward]:
        backward, pins, me = op.backward, handle.pins, get_ident()
        try:
            pins.append(me)
            execute = handle.execute
            if execute is not None:
                handle.used = monotonic()
                if op.shortcut is shortcuts.none and response is None:
                    op.shortcut = shortcuts.make(op, adapter, x)
                if lease is None:
                    op.store.cache_hits += 1
                view, factors = adapter.view, response and response.view
                if view is None:
                    execute(x, out, backward, scale, factors, None, queue)
                else:
                    execute(view(x), view(out), backward, scale, factors, None, queue)
                return out
        except MemoryError as error:
            if inplace:
                raise op.half_done(error) from error
        finally:
            pins.remove(me)
    if not op.output_bytes:
        return out

    def action(ticket: Ticket) -> None:
        op.recent[inplace] = ticket.handle
        run(ticket, adapter, queue, x, out, op.backward, scale, response, op.half_done if inplace else None)

    if known and op.allocator.use_again(handle, queue, op.backward, action):
        op.store.cache_hits += lease is None
    elif op.needs_slabs(op.c_order):
        return None
    else:
        op.allocator.use(op.request(adapter, queue, lease, op.c_order, inplace), action)
    return out


def run(
    ticket: Ticket,
    adapter: Adapter,
    queue: Queue,
    src: Array,
    dst: Array,
    backward: bool,
    scale: float,
    response: "Placed | None",
    no_retry: Callable[[MemoryError], MemoryError] | None = None,
) -> None:
    """Execute the ticket's handle. ``no_retry`` makes the error of a call that cannot be tried again."""
    program = ticket.handle.program
    nbytes = program.work[backward]
    arrays = [src, dst, scratch(ticket, "work", adapter, (nbytes,), _BYTE, queue) if nbytes else None]
    if adapter.view is not None:
        arrays = [array if array is None else adapter.view(array) for array in arrays]
    if queue.capture:
        ticket.buffers[id(response)] = response  # the graph may outlive the plan
    try:
        program.execute(arrays[0], arrays[1], backward, scale, response and response.view, arrays[2], queue)
    except MemoryError as error:
        if no_retry:
            raise no_retry(error) from error
        raise


def scratch(
    ticket: Ticket, name: str, adapter: Adapter, shape: Shape, dtype: np.dtype, queue: Queue
) -> Array:
    """An array that the ticket's loan pays for, and that lives as long as the ticket."""
    key = name, shape, dtype, adapter
    if key not in ticket.buffers:
        ticket.buffers[key] = adapter.scratch(shape, dtype, queue)
    return ticket.buffers[key]


def temporary(
    allocator: Allocator, adapter: Adapter, shape: Shape, dtype: np.dtype, queue: Queue, like: Array
) -> Array:
    """An array that a call needs before it has a ticket. The calls of one graph capture share it."""
    if not queue.capture:
        return allocate(allocator, adapter, shape, dtype, queue, like)
    key = queue.capture, adapter, shape, dtype
    if (array := _in_graphs.get(key)) is None:
        array = _in_graphs[key] = adapter.scratch(shape, dtype, queue, like)
    return array


def allocate(
    allocator: Allocator, adapter: Adapter, shape: Shape, dtype: np.dtype, queue: Queue, like: Any = None
) -> Array:
    """An array that may outlive the call. It hastens collection, and the limit never refuses it."""
    nbytes, budget = math.prod(shape) * dtype.itemsize, allocator.budget
    if queue.capture:
        return adapter.empty(shape, dtype, queue, like)
    if nbytes < adapter.large:
        return allocator.persist(adapter.empty, shape, dtype, queue, like)
    if nbytes > budget.device.capacity():
        raise budget.refusal(nbytes, "for its result alone")
    budget.expect(nbytes)
    array = allocator.persist(adapter.empty, shape, dtype, queue, like)
    if (owner := adapter.owner(array)) is not None:
        budget.arrays.add(owner, nbytes)
    return array
