"""Multiplication, filters and convolution."""

import functools
import math
from typing import Any, Literal, Never

import numpy as np

from fftgc.api.documentation import DIMS, Dims, Effort, documented
from fftgc.api.keywords import unexpected
from fftgc.arrays import adapt
from fftgc.arrays.adapter import Adapter, Array
from fftgc.errors import OutOfMemoryError
from fftgc.layout import Layout, Shape
from fftgc.planner.problem import Problem
from fftgc.planner.schedule import best_rows
from fftgc.plans import build
from fftgc.plans.plan import Plan, plan_of
from fftgc.run import arguments
from fftgc.run.operands import Constant, Held, Operand, Placed, Striped, brought
from fftgc.run.operation import Spec, backend_for, operation, recalled
from fftgc.run.operator import Operator
from fftgc.transform import convolution, recipes
from fftgc.transform.step import Signal
from fftgc.untraced import copying_in_graph, in_graph, planned_in_graph

Mode = Literal["full", "same", "valid", "causal"]
_convolution = functools.lru_cache(maxsize=256)(convolution.convolution)
_documented = documented.but(
    kernel="An array with x.ndim dimensions, or fewer if dims are the trailing ones. The other axes "
    "broadcast both ways.",
    dims=f"The dimensions to convolve along: {DIMS}",
    mode='"full", "same" or "valid", as in scipy.signal.fftconvolve, or "causal" for the first len(x) '
    'values of "full".',
)


@documented
@planned_in_graph
def plan_multiply(
    x: Any,
    w: Any,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan ``m`` for which ``m * x`` is ``w * x``, to compose with others by ``@``.

    The result has the precision of ``x``.

    ``w``
        An array on the device of x, of any numeric or boolean dtype. It broadcasts as in NumPy. If it adds or
        stretches axes, m.H sums over them, and there is no m.inv. It is held and not copied: the next call
        sees a change to it, and torch's gradients reach it.

    >>> x, w = np.array([1.0, 2.0]), np.array([1, -1])
    >>> (fftgc.plan_fft(x) @ fftgc.plan_multiply(x, w) * x).real
    array([-1.,  3.])
    """
    (adapter, x), (source, factors) = build.planning_array(x), adapt(w)
    dtype = source.dtype(factors)
    if dtype.kind not in "biufc":
        raise TypeError(f"w must be numeric or boolean; got {dtype}")
    settings = tuple(factors.shape), dtype.kind == "c"
    found = build.template(recipes.multiply, settings, adapter, x, None, (threads, backend, effort), False)
    op = found.op
    if source.device(factors) != op.device or source.lazy > adapter.lazy:
        where = "is lazy" if source.lazy else f"is on {source.device(factors)}"
        raise TypeError(
            f"w must be an array on {op.device}, like x, and it {where}; fftgc never moves an array "
            "between devices"
        )
    operands, planned = (Held(Placed(factors, source)),), build.planned_layout(found, adapter, x)
    return plan_of(Operator(op, 1.0, operands, False, op.allocator.descriptor(), planned))


@documented
@copying_in_graph
def plan_filter(
    x: Any,
    response: Any,
    dims: Dims = None,
    *,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan ``f`` for which ``f * x`` is ``ifft(response * fft(x))``, fused where that is faster.

    For real ``x`` the spectrum is the half spectrum, as from ``rfft``, and the result is real.

    ``response``
        The factor for each frequency, which is copied. It has x.ndim dimensions, each 1 or the spectrum's
        length, or fewer if dims are the trailing ones.

    >>> x = np.array([1.0, 3.0])
    >>> fftgc.plan_filter(x, [1, 0]) * x
    array([2., 2.])
    """
    if unknown:
        raise unexpected(plan_filter, unknown)
    (adapter, x), (source, factors) = build.planning_array(x), adapt(response)
    arguments.is_double(source.dtype(factors))
    source.check_constant(factors, "a filter's response")
    found = build.template(
        convolution.filtering, (tuple(factors.shape),), adapter, x, dims, (threads, backend, effort), False
    )
    return _with_response(found, factors, found.op.input.as_complex().dtype, adapter, x)


@_documented
@in_graph
def convolve(
    x: Any,
    kernel: Any,
    dims: Dims = None,
    *,
    mode: Mode = "full",
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Any:
    """The linear convolution of ``x`` with ``kernel`` along ``dims``. torch's gradients reach both.

    The result has the precision of ``x``, and is real if both are.

    >>> fftgc.convolve([1, 2, 3], [1, 1]).round(12)
    array([1., 3., 5., 3.])
    """
    if unknown:
        raise unexpected(convolve, unknown)
    (adapter, array), (source, taps) = adapt(x), adapt(kernel)
    found, spectrum = _convolving(adapter, array, source, taps, dims, mode, (threads, backend, effort), True)
    if out is None and (result := adapter.with_learned_operand(found, array, spectrum, taps)) is not None:
        return result
    response = _response(found, spectrum, adapter, array, source, taps, True)
    operand = Held(Placed(response, adapt(response)[0]))
    return Operator(found.op, found.scale, (operand,))(x if out is x else array, out)


@_documented
@copying_in_graph
def plan_convolve(
    x: Any,
    kernel: Any,
    dims: Dims = None,
    *,
    mode: Mode = "full",
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``convolve`` of arrays like ``x``.

    It takes the kernel's values now. Its adjoint correlates, and it has no inverse.

    >>> x = np.array([1.0, 2.0, 3.0])
    >>> (fftgc.plan_convolve(x, [1, 1], mode="causal") * x).round(12)
    array([1., 3., 5.])
    """
    if unknown:
        raise unexpected(plan_convolve, unknown)
    (adapter, x), (source, taps) = build.planning_array(x), adapt(kernel)
    source.check_constant(taps, "the kernel of a planned convolution")
    taps = source.detached(taps)
    found, spectrum = _convolving(adapter, x, source, taps, dims, mode, (threads, backend, effort), False)
    response = _response(found, spectrum, adapter, x, source, taps, False)
    return _with_response(found, response, adapt(response)[0].dtype(response), adapter, x)


def _rows(found: Operator, dtype: np.dtype, adapter: Adapter, x: Array) -> int:
    """To stripe the response into, or 0."""
    op, rules = found.op, found.op.backend.rules
    if not rules.fuser or adapter.lazy or adapter.is_abstract(x):
        return 0
    if not op.output.nbytes or adapter.queue(x).capture:
        return 0
    layouts = tuple([Layout.dense(shape, dtype) for shape in op.transform.sources.values()])
    planned = build.planned_layout(found, adapter, x)
    return best_rows(Problem.dense(op.transform, planned and planned.order(), operands=layouts), rules)


def _with_response(found: Operator, response: Array, dtype: np.dtype, adapter: Adapter, x: Array) -> Plan:
    """With a copy of it, in the order in which the plan will read it."""
    source = adapt(response)[0]
    copy: Operand
    if rows := _rows(found, dtype, adapter, x):
        copy = Striped.of(
            brought(source, response, dtype, adapter, x), rows, dtype, adapter, adapter.queue(x)
        )
    else:
        copy = Constant.copy_of(source, response, dtype, adapter, x)
    return build.committed(found, (copy,), adapter, x)


_operators: dict[Any, tuple[Operator, Operator]] = {}  # of convolutions, by their arguments


def _chains(x: Signal, dims: Shape, kernel: Signal, *settings: Any) -> convolution.Convolution:
    if all(type(n) is int for n in (*x.shape, *kernel.shape)):
        return _convolution(x, dims, kernel, *settings)

    def fixed(signal: Signal) -> Signal:
        """The padding is chosen for the very lengths, so only a tracer's other sizes can stay symbolic."""
        axes = enumerate(signal.shape, len(x.shape) - len(signal.shape))
        return Signal(tuple([int(n) if axis in dims else n for axis, n in axes]), signal.dtype)

    return convolution.convolution(fixed(x), dims, fixed(kernel), *settings)


def _recipe(x: Signal, dims: Shape, *settings: Any) -> recipes.Recipe:
    return _chains(x, dims, *settings).recipe


def _both_operators(
    adapter: Adapter,
    x: Array,
    taps: Signal,
    dims: Any,
    mode: str,
    options: build.Options,
    once: bool,
    learns: bool,
) -> tuple[Operator, Operator]:
    """The convolution, and the operator from the kernel to its response."""
    device = adapter.device(x)
    arguments.check_options(device, *options)
    signal, fuser = arguments.signal_of(adapter, x), backend_for(device, options[1]).rules.fuser
    size = math.prod(signal.shape)  # which is taken to be large if it is symbolic
    is_fused = fuser and (type(size) is not int or fuser.is_worthwhile(size, is_bare=False, once=once))
    settings = taps, mode, not adapter.lazy, fuser.plane_bytes if fuser and is_fused else 0
    found = build.template(_recipe, settings, adapter, x, dims, options, once, keeps_half=True)
    transform = _chains(signal, arguments.normalise_dims(dims, len(signal.shape)), *settings).kernel
    spec = Spec(transform, "cpu") if adapter.lazy and not once else found.op.spec
    # A kernel that is being learned comes often enough to be worth a plan's compiles.
    effort: Any = "estimate" if learns and is_fused else "once"
    return found, Operator(operation(Spec(transform, spec.device, spec.backend, spec.threads, effort)))


def _convolving(
    adapter: Adapter,
    x: Array,
    source: Adapter,
    kernel: Array,
    dims: Any,
    mode: Any,
    options: build.Options,
    once: bool,
) -> tuple[Operator, Operator]:
    """``_both_operators``, memoised."""
    if not isinstance(mode, str):
        raise TypeError(f"mode must be a string; got {mode!r}")
    dims = arguments.integers(dims, "dims")
    arrays = adapter, adapter.signature(x), source, source.signature(kernel)
    learns = getattr(kernel, "requires_grad", False)
    key: Any = arrays, dims, mode, options, type(options[0]), once, learns
    if (known := recalled(_operators, key)) is None:
        if source is adapter:
            adapter.device(kernel)  # which refuses a tensor that is not dense
        taps = arguments.signal_of(source, kernel)
        known = _both_operators(adapter, x, taps, dims, mode, options, once, learns)
        known[0].op.remember(_operators, key, known)
    return known


def _response(
    found: Operator,
    spectrum: Operator,
    adapter: Adapter,
    x: Array,
    source: Adapter,
    kernel: Array,
    once: bool,
) -> Array:
    """The kernel's spectrum, where the convolution will need it."""
    transform = spectrum.op.transform
    if adapter.lazy and not once:
        kernel = np.asarray(source.to_host(kernel))
    elif source is not adapter or not adapter.share_scope(x, kernel):
        arguments.check_learned(adapter, x, source, kernel, "kernel")
        kernel = brought(source, kernel, transform.input.dtype, adapter, x)
    if missing := len(transform.input.shape) - kernel.ndim:
        kernel = kernel[(None,) * missing]
    try:
        response = spectrum(kernel)
    except OutOfMemoryError as error:
        if adapter.lazy:
            raise
        op, planned = found.op, build.planned_layout(found, adapter, x)
        responses = tuple(
            [Layout.dense(shape, transform.output.dtype) for shape in op.transform.sources.values()]
        )
        job = Operator(op, planned=planned).planned_job(responses)
        raise job.with_its_need(error, adapter.queue(x)) from None
    # A call in memory does without the leading axes, since a view would be one more node for autograd.
    is_kept = adapter.lazy or not once
    return response[(None,) * (x.ndim - response.ndim)] if is_kept else response
