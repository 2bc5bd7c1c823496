"""From the arguments of a public function to an operator."""

from collections.abc import Callable, Hashable
from typing import Any

from fftgc.arrays import adapt, native
from fftgc.arrays.adapter import Adapter, Array
from fftgc.plans.plan import Plan, plan_of
from fftgc.run import arguments
from fftgc.run.operands import Operand
from fftgc.run.operation import Spec, operation
from fftgc.run.operator import Operator
from fftgc.transform.recipes import Recipe

# (signal, dims, *settings) -> Recipe. Its settings are hashable, and integers among them are exactly of type
# int.
Builder = Callable[..., Recipe]
Options = tuple[Any, Any, Any]  # threads, backend and effort

# Operators without descriptor or operands, by their arguments. They hold no handle, only the pure part of
# planning.
_templates: dict[Hashable, Operator] = {}
_latest: dict[tuple[Any, ...], tuple[Operator, Any]] = {}
_MAX_TEMPLATES = 2048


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
    key = builder, settings, adapter, adapter.signature(x), dims, options, once
    try:
        return _templates[key]
    except (KeyError, TypeError):
        pass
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
    if len(_templates) >= _MAX_TEMPLATES:
        _templates.clear()
    made = _templates[key] = Operator(op, scale, (), inplace)
    return made


def once(builder: Builder, settings: tuple[Any, ...], x: Any, dims: Any, out: Any, options: Options) -> Any:
    """Transform once, on a handle borrowed from the cache."""
    # A bound call checks the array itself, so the operator that these arguments last led to can be tried
    # unseen. Only the dtype must be the same, since a plan may have taught that call to widen others.
    key = builder, settings, dims, type(dims), options, type(options[0])
    try:
        last, dtype = _latest[key]
        is_alike = x.dtype is dtype
    except (KeyError, TypeError, AttributeError):
        is_alike = False
    if is_alike:
        for call in last.calls:  # ``last.quickly``, without the cost of calling it
            if (result := call(x, x if last.inplace else out, last.scale, None, ())) is not None:
                return result
    adapter, array = native.get(type(x)), x
    if adapter is None:
        adapter, array = adapt(x)
    operator = template(builder, settings, adapter, array, dims, options, True)
    if (dims is None or type(dims) is int) and (options[0] is None or type(options[0]) is int):
        if len(_latest) >= _MAX_TEMPLATES:
            _latest.clear()
        _latest[key] = operator, array.dtype
    if operator.inplace:
        out = x
    return operator(x if out is x else array, out)


def plan(builder: Builder, settings: tuple[Any, ...], x: Any, dims: Any, options: Options) -> Plan:
    adapter, x = planning_array(x)
    return committed(template(builder, settings, adapter, x, dims, options, False), (), adapter, x)


def committed(found: Operator, operands: tuple[Operand, ...], adapter: Adapter, x: Array) -> Plan:
    operator = Operator(found.op, found.scale, operands, found.inplace, found.op.allocator.descriptor())
    operator.prepare(adapter, x)
    return plan_of(operator)


def planning_array(x: Any) -> tuple[Adapter, Array]:
    if (adapter := native.get(type(x))) is not None:
        return adapter, x
    if isinstance(x, tuple | list):
        raise TypeError(
            f"a planner takes an array, not a {type(x).__name__}. To plan for a shape without any data, "
            "pass np.broadcast_to(np.complex64(0), shape)"
        )
    return adapt(x)
