"""From the arguments of a public function to an operator."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from fftgc.arrays import adapt, native
from fftgc.arrays.adapter import Adapter, Array
from fftgc.layout import Layout
from fftgc.plans.plan import Plan, plan_of
from fftgc.run import arguments
from fftgc.run.batches import batch_operator, may_be_batched
from fftgc.run.operands import Operand
from fftgc.run.operation import Spec, operation, recalled
from fftgc.run.operator import Operator
from fftgc.run.ragged import ragged_operator
from fftgc.run.shortcuts import Outcome, recalling
from fftgc.transform.recipes import Recipe
from fftgc.untraced import planned_in_graph, untraced

# (signal, dims, *settings) -> Recipe. Its settings are hashable, and integers among them are exactly of type
# int.
Builder = Callable[..., Recipe]
Options = tuple[Any, Any, Any]  # threads, backend and effort

# Operators without descriptor or operands, by their arguments. They hold no handle, only the pure part of
# planning.
_templates: dict[Hashable, Operator] = {}


@untraced
def template(
    builder: Builder,
    settings: tuple[Any, ...],
    adapter: Adapter,
    x: Array,
    dims: Any,
    options: Options,
    once: bool,
    keeps_half: bool = False,
) -> Operator:
    # 1.0 and True would find the entry made for 1, so only true integers go into the key.
    if dims is not None and type(dims) is not int:
        dims = arguments.integers(dims, "dims")
    if options[0] is not None and type(options[0]) is not int:
        options = arguments.integer(options[0], "threads"), *options[1:]
    key: Hashable = builder, settings, adapter, adapter.signature(x), dims, options, once, keeps_half
    if found := recalled(_templates, key):
        return found
    threads, backend, effort = options
    device = adapter.device(x)
    threads = arguments.check_options(device, threads, backend, effort)
    signal = arguments.signal_of(adapter, x)
    transform, scale, inplace = builder(signal, arguments.normalise_dims(dims, len(signal.shape)), *settings)
    op = operation(
        Spec(
            transform,
            device,
            backend,
            threads,
            "once" if once and effort == "estimate" else effort,
            keeps_half,
        )
    )
    op.backend  # noqa: B018  (a missing backend is reported now, even for an empty array)
    return op.remember(_templates, key, Operator(op, scale, (), inplace))


def one_shot(
    builder: Builder, settings: tuple[Any, ...], adapter: Adapter, x: Array, dims: Any, options: Options
) -> Operator:
    """An operator that serves many numbers of rows, if the array suits one. Otherwise the template."""
    on_host = type(x) is np.ndarray
    if dims is not None and (x.ndim > 1 and x.flags.c_contiguous if on_host else may_be_batched(adapter, x)):
        dims, threads = arguments.integers(dims, "dims"), options[0]

        def exact(x: Array) -> Operator:
            return template(builder, settings, adapter, x, dims, options, True)

        key: Any = builder, settings, dims, options, type(threads)
        axes = (dims,) if type(dims) is int else dims
        if (
            found := ragged_operator(key, x, axes, exact)
            if on_host
            else batch_operator(key, adapter, x, exact)
        ):
            return found
    return template(builder, settings, adapter, x, dims, options, True)


@recalling
def once(
    builder: Builder, settings: tuple[Any, ...], x: Any, dims: Any, out: Any, options: Options
) -> Outcome:
    """Transform once, on a handle that stays in the cache."""
    adapter, array = native.get(type(x)), x
    if adapter is None:
        adapter, array = adapt(x)
    if type(out) is np.ndarray and not out.flags.c_contiguous:
        operator = template(builder, settings, adapter, array, dims, options, True)
    else:
        operator = one_shot(builder, settings, adapter, array, dims, options)
    if operator.inplace:
        out = x
    return operator(x if out is x else array, out), operator


@planned_in_graph
def plan(builder: Builder, settings: tuple[Any, ...], x: Any, dims: Any, options: Options) -> Plan:
    adapter, x = planning_array(x)
    return committed(template(builder, settings, adapter, x, dims, options, False), (), adapter, x)


def committed(found: Operator, operands: tuple[Operand, ...], adapter: Adapter, x: Array) -> Plan:
    op = found.op
    operator = Operator(
        op, found.scale, operands, found.inplace, op.allocator.descriptor(), planned_layout(found, adapter, x)
    )
    operator.prepare(adapter, x)
    return plan_of(operator)


def planned_layout(found: Operator, adapter: Adapter, x: Array) -> Layout | None:
    """See ``Operator.planned``. An in-place plan takes no other dtype than its own."""
    dtype = found.op.input.dtype
    if (
        adapter.lazy
        or adapter.is_abstract(x)
        or (
            adapter.is_c_ordered(x) and (found.inplace or adapter.dtype(x) == dtype) and adapter.is_aligned(x)
        )
    ):
        return None
    layout = arguments.layout_of(adapter, x)
    return (
        Layout.dense(layout.shape, dtype, layout.order())
        if found.inplace and layout.dtype != dtype
        else layout
    )


def planning_array(x: Any) -> tuple[Adapter, Array]:
    if (adapter := native.get(type(x))) is not None:
        return adapter, x
    if isinstance(x, tuple | list):
        raise TypeError(
            f"a planner takes an array, not a {type(x).__name__}. To plan for a shape without any data, "
            "pass np.broadcast_to(np.complex64(0), shape)"
        )
    return adapt(x)
