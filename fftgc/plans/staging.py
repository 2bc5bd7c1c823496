"""Runs an operation on arrays of any layout and dtype, by permuting their axes or copying slabs."""

from typing import NamedTuple

from fftgc.arrays.adapter import Adapter, Array, Shape
from fftgc.backend import Queue
from fftgc.lifetime.descriptor import Lease
from fftgc.lifetime.handle import Ticket
from fftgc.planner.layout import slab_shape, slabs
from fftgc.plans import launch
from fftgc.plans.arguments import layout_of
from fftgc.plans.operation import Operation, operation
from fftgc.plans.response import Placed

SMALL = 1 << 14  # bytes. Copying such an array takes less time than looking at its layout.


class Call(NamedTuple):
    lease: Lease | None
    adapter: Adapter
    queue: Queue
    scale: float
    response: Placed | None
    temporary: Array = None  # the input, if fftgc made it; a captured graph must then keep it


class _Route(NamedTuple):
    copy_in: bool  # the input is copied first,
    into_out: bool  # to ``out`` rather than to scratch
    copy_out: bool  # the result is made in scratch
    inplace: bool
    overlap: bool
    tangled: bool  # writing a part of ``out`` may change another part of the input

    def scratch_bytes(self, op: Operation) -> int:
        src = op.input_bytes if self.copy_in and not self.into_out else 0
        return src + (op.output_bytes if self.copy_out and not self.inplace else 0)


def memory_order(op: Operation, adapter: Adapter, x: Array) -> Shape:
    """The order of axes in which to run on ``x``. A filter's response is laid out in C order."""
    if op.spec.response is not None or op.input_bytes < SMALL:
        return op.c_order
    return layout_of(adapter, x).order()


def staged(op: Operation, call: Call, x: Array, out: Array | None) -> Array:
    """``x`` and ``out`` have been checked, and the queue's context is current."""
    adapter = call.adapter
    if out is None and 0 < op.input_bytes < SMALL and not call.queue.capture:
        dense = launch.allocate(op.allocator, adapter, op.shape, op.dtype, call.queue, x)
        adapter.copy(dense, x)
        if (
            result := launch.direct(op, call.lease, adapter, dense, None, call.scale, call.response)
        ) is not None:
            return result
    order = memory_order(op, adapter, x if out is None else out)
    if out is None:
        shape = tuple(op.output_shape[axis] for axis in order)
        out = launch.allocate(op.allocator, adapter, shape, op.output_dtype, call.queue, x)
        if order != op.c_order:
            out = adapter.permute(out, tuple(order.index(axis) for axis in op.c_order))
    if not op.output_bytes:
        return out
    route = _route(op, adapter, x, out, order)
    if route.tangled or (route.scratch_bytes(op) <= _room(op, adapter) and not op.needs_slabs(order)):
        _whole(op, call, x, out, order, route)
        return out
    for index, shape in slabs(op.spec.shape, first_slab(op, adapter, order)):
        part, source = operation(op.spec._replace(shape=shape)), x[index]
        target = source if out is x else out[index]
        _whole(part, call, source, target, order, _route(part, adapter, source, target, order))
    return out


def _room(op: Operation, adapter: Adapter) -> int:
    return min(adapter.slab, op.allocator.budget.limit // 8)


def first_slab(op: Operation, adapter: Adapter, order: Shape) -> Shape:
    return slab_shape(op.spec.shape, op.divisible(order), _room(op, adapter) // op.complex_dtype.itemsize)


def _route(op: Operation, adapter: Adapter, x: Array, out: Array, order: Shape) -> _Route:
    source, target = layout_of(adapter, x), layout_of(adapter, out)
    src_fits = (
        adapter.dtype(x) == op.dtype
        and source.is_dense(order)
        and source.address % adapter.alignment(op.dtype) == 0
    )
    dst_fits = (
        adapter.dtype(out) == op.output_dtype
        and target.is_dense(order)
        and target.address % adapter.alignment(op.output_dtype) == 0
    )
    overlap = source.may_overlap(target)
    same = op.same_sides and source.coincides(target)
    if same and src_fits and dst_fits:
        return _Route(False, False, False, inplace=True, overlap=True, tangled=False)
    copy_in = overlap or not src_fits
    into_out = copy_in and op.same_sides and dst_fits and not overlap
    inplace = into_out or (copy_in and op.same_sides and not dst_fits)
    return _Route(copy_in, into_out, not dst_fits, inplace, overlap, tangled=overlap and not same)


def _whole(op: Operation, call: Call, x: Array, out: Array, order: Shape, route: _Route) -> None:
    adapter, queue = call.adapter, call.queue
    if order != op.c_order:
        x, out = adapter.permute(x, order), adapter.permute(out, order)
    no_retry = op.half_done if route.overlap and not route.copy_out else None

    def action(ticket: Ticket) -> None:
        src, dst = x, out
        ticket.buffers[id(call.temporary)] = call.temporary
        if route.copy_in:
            src = out if route.into_out else launch.scratch(ticket, "in", adapter, x.shape, op.dtype, queue)
            adapter.copy(src, x)
        if route.inplace:
            dst = src
        elif route.copy_out:
            dst = launch.scratch(ticket, "out", adapter, out.shape, op.output_dtype, queue)
        launch.run(ticket, adapter, queue, src, dst, op.backward, call.scale, call.response, no_retry)
        if route.copy_out:
            adapter.copy(out, dst)

    op.allocator.use(
        op.request(adapter, queue, call.lease, order, route.inplace, route.scratch_bytes(op)), action
    )
