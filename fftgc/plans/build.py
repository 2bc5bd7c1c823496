"""From the arguments of a transform or a planner to a plan."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from fftgc.arrays import adapt, native
from fftgc.arrays.adapter import Adapter, Array
from fftgc.lifetime.handle import Ticket
from fftgc.plans import arguments, response, staging
from fftgc.plans.operation import Operation, Spec, operation
from fftgc.plans.plan import Form, Plan


class Kind(NamedTuple):
    real: bool = False
    backward: bool = False
    normalised: bool = False
    inplace: bool = False


# Plans without a descriptor, by their arguments. They hold no handle, only the pure part of planning.
_templates: dict[Hashable, Plan] = {}
_MAX_TEMPLATES = 2048


def transform(
    kind: Kind, x: Any, d: Any, dims: Any, out: Any, threads: Any, backend: Any, effort: Any
) -> Any:
    """Transform once, on a handle borrowed from the cache."""
    adapter, array = native.get(type(x)), x
    if adapter is None:
        adapter, array = adapt(x)
    plan = _template(kind, adapter, array, d, dims, threads, backend, effort, True)
    if plan._inplace:
        out = x
    elif out is x:
        return plan(x, out)
    result = plan._op.shortcut(x, out, plan._scale, None)
    return plan(x if out is x else array, out) if result is None else result


def plan(kind: Kind, x: Any, d: Any, dims: Any, threads: Any, backend: Any, effort: Any) -> Plan:
    adapter, x = _planning_array(x)
    template = _template(kind, adapter, x, d, dims, threads, backend, effort, False)
    return _committed(template._op, template._form, adapter, x)


def plan_filter(x: Any, given: Any, dims: Any, threads: Any, backend: Any, effort: Any) -> Plan:
    adapter, x = _planning_array(x)
    kind = Kind(real=adapter.dtype(x).kind != "c")
    spec = _template(kind, adapter, x, None, dims, threads, backend, effort, False)._op.spec
    source, factors = response.checked(given)
    shape = response.full_shape(tuple(factors.shape), spec.spectrum, spec.dims)
    op = operation(spec._replace(response=shape))
    if adapter.lazy:
        copy = response.Response.of_host(np.array(source.to_host(factors), op.complex_dtype, order="C"))
    else:
        queue = adapter.queue(x)
        with queue.current():
            copy = response.Response.copy_of(source, factors, op.complex_dtype, op.allocator, adapter, queue)
    return _committed(op, Form(1 / op.length, response=copy), adapter, x)


def estimate(x: Any, dims: Any, real: bool) -> int:
    adapter, x = _planning_array(x)
    op = _template(Kind(real=real), adapter, x, None, dims, None, None, "estimate", False)._op
    if not op.output_bytes:
        return 0
    queue = adapter.queue(x)
    order = op.c_order if adapter.lazy else staging.memory_order(op, adapter, x)
    with queue.current():
        return op.programs(op.problem(order, False), queue)[0].estimate()


def _planning_array(x: Any) -> tuple[Adapter, Array]:
    if isinstance(x, tuple | list):
        raise TypeError(
            f"a planner takes an array, not a {type(x).__name__}. To plan for a shape without any data, "
            "pass np.broadcast_to(np.complex64(0), shape)"
        )
    return adapt(x)


def _committed(op: Operation, form: Form, adapter: Adapter, x: Array) -> Plan:
    allocator, store = op.allocator, op.store
    if adapter.lazy or not op.output_bytes:
        return Plan._make(op, form, allocator.descriptor())
    queue, order = adapter.match(op, x, None), op.c_order
    if queue is None:
        queue, order = adapter.queue(x), staging.memory_order(op, adapter, x)
    if store.pending and not queue.capture:
        allocator.drain()
    descriptor = allocator.descriptor()
    lease, handle = descriptor._lease, op.recent[form.inplace]
    if order == op.c_order and handle.scope == queue.scope and store.own(handle, lease):
        store.cache_hits += 1
        return Plan._make(op, form, descriptor)

    part = op
    if op.needs_slabs(order):
        op.check_size()
        part = operation(op.spec._replace(shape=staging.first_slab(op, adapter, order)))

    def remember(ticket: Ticket) -> None:
        if order == op.c_order:
            part.recent[form.inplace] = ticket.handle

    with queue.current():
        allocator.use(part.request(adapter, queue, lease, order, form.inplace, planning=True), remember)
    return Plan._make(op, form, descriptor)


def _template(
    kind: Kind,
    adapter: Adapter,
    x: Array,
    d: Any,
    dims: Any,
    threads: Any,
    backend: Any,
    effort: Any,
    once: bool,
) -> Plan:
    # 1.0 and True would find the entry made for 1, so only true integers go into the key.
    if dims is not None and type(dims) is not int:
        dims = arguments.as_tuple(dims)
    if threads is not None and type(threads) is not int:
        threads = arguments.integer(threads, "threads")
    key = kind, adapter, adapter.signature(x), d, dims, threads, backend, effort, once
    try:
        return _templates[key]
    except (KeyError, TypeError):
        pass
    device = adapter.device(x)
    threads = arguments.check_options(device, threads, backend, effort)
    spec = _spec(kind, tuple(x.shape), adapter.dtype(x), d, dims, device)
    op = operation(spec._replace(backend=backend, threads=threads, effort=effort))
    if once and effort == "estimate":
        op = operation(op.spec._replace(effort="once"))
    op.backend  # noqa: B018  (a missing backend is reported now, even for an empty array)
    if len(_templates) >= _MAX_TEMPLATES:
        _templates.clear()
    made = _templates[key] = Plan._make(
        op, Form(1 / op.length if kind.normalised else 1.0, kind.inplace), None
    )
    return made


def _spec(kind: Kind, shape: tuple[int, ...], dtype: np.dtype, d: int | None, dims: Any, device: str) -> Spec:
    double = arguments.is_double(dtype)
    axes = arguments.normalise_dims(dims, len(shape))
    if kind.inplace and dtype.kind != "c":
        raise TypeError(f"an in-place transform needs a complex array to hold its result; got {dtype}")
    if kind.real and not kind.backward and dtype.kind == "c":
        raise TypeError(f"a real transform needs real input; got {dtype}. Use fft, or pass x.real")
    if kind.real and not axes:
        raise ValueError("a real transform needs at least one dimension to halve")
    for axis in axes:
        if not shape[axis]:
            raise ValueError(f"cannot transform dimension {axis} of shape {shape}: its length is 0")
    if d is not None:
        halved = axes[-1]
        if d < 1 or d // 2 + 1 != shape[halved]:
            lengths = " or ".join(str(n) for n in (2 * shape[halved] - 2, 2 * shape[halved] - 1) if n)
            raise ValueError(f"d must be {lengths}, as dimension {halved} has {shape[halved]} bins; got {d}")
        shape = (*shape[:halved], d, *shape[halved + 1 :])
    return Spec(shape, axes, kind.real, double, kind.backward, device)
