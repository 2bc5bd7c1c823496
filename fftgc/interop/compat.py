"""The one implementation behind ``fftgc.numpy_fft`` and ``fftgc.scipy_fft``.

A call on a NumPy array that fftgc does not compute goes to the original library, which either computes it
(long double) or refuses it with the very exception that its callers expect. Other arrays never go there.
"""

import contextlib
import functools
import inspect
import operator
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import numpy.fft

from fftgc.arrays import adapt, native
from fftgc.arrays.adapter import Adapter, Array
from fftgc.interop.recipe import Function, Lengths, operator_for
from fftgc.registry import load
from fftgc.run import arguments
from fftgc.run.operator import Operator
from fftgc.run.shortcuts import Outcome, recalling
from fftgc.untraced import in_graph

Norm = Literal["backward", "ortho", "forward"] | None
Ints = Sequence[int] | None

REFUSALS = (TypeError, ValueError, IndexError, NotImplementedError)
# Taken now, in case a program goes on to put our functions in their place.
_NUMPY = {name: getattr(numpy.fft, name) for name in numpy.fft.__all__}
_function = functools.cache(Function.named)
_SMALL = 1 << 16  # bytes


@recalling
def numpy_transform(name: str, x: Any, lengths: Any, axes: Any, norm: Norm, out: Any) -> Outcome:
    function = _function("numpy", name)
    adapter = native.get(type(x))
    if adapter is None:
        adapter, x = _adapt(x)
    try:
        sizes, dims = (_one_axis if function.one_axis else _numpy_axes)(lengths, axes)
        found = operator_for(function, adapter, x, sizes, dims, norm, None)
        direct = out is None or found is None or _check_out(found, adapter, x, out)
    except REFUSALS:
        if type(x) is not np.ndarray:
            raise
    else:
        if found is None:
            return x, None
        given = _in_order(found, x)
        is_strided = type(out) is np.ndarray and not out.flags.c_contiguous
        if not direct or (is_strided and out.nbytes < _SMALL):
            with adapter.queue(x).current():
                out[...] = found(given)
            return out, None
        result = found(given, out)
        # NumPy's complex-to-real transform along one axis answers half precision in kind.
        if (
            function.real_output
            and out is None
            and isinstance(x.dtype, np.dtype)
            and x.dtype.char == "e"
            and _is_one_pass(found)
        ):
            with adapter.queue(x).current():
                return result.astype(np.float16), None
        is_retiring = sizes is not None and (dims is None or None in sizes)  # so each call must warn
        return result, found if _is_in_order(found, x) and not (is_strided or is_retiring) else None
    return _NUMPY[name](x, lengths, axes, norm, out), None


@in_graph
def scipy_transform(
    name: str, x: Any, lengths: Any, axes: Any, norm: Norm, overwrite_x: bool, workers: int | None, plan: Any
) -> Any:
    adapter = native.get(type(x))
    if adapter is None:
        adapter, x = _adapt(x)
    try:
        if plan is not None:
            raise NotImplementedError("plan must be None; to use an fftgc plan p, write p * x")
        found = _for_scipy(name, adapter, x, lengths, axes, norm, workers, None)
    except REFUSALS:
        if type(x) is not np.ndarray:
            raise
    else:
        return _scipy_result(found, adapter, x, overwrite_x)
    return in_scipy(name, x, lengths, axes, norm, overwrite_x, workers, plan=plan)


@in_graph
def scipy_cosine(
    name: str,
    x: Any,
    kind: int,
    lengths: Any,
    axes: Any,
    norm: Norm,
    overwrite_x: bool,
    workers: int | None,
    orthogonalize: bool | None,
) -> Any:
    adapter, x = _adapt(x)
    try:
        cosine = operator.index(kind), None if orthogonalize is None else bool(orthogonalize)
        found = _for_scipy(name, adapter, x, lengths, axes, norm, workers, cosine)
    except REFUSALS:
        if type(x) is not np.ndarray:
            raise
    else:
        return _scipy_result(found, adapter, x, overwrite_x)
    return in_scipy(name, x, kind, lengths, axes, norm, overwrite_x, workers, orthogonalize=orthogonalize)


def _for_scipy(
    name: str, adapter: Adapter, x: Array, lengths: Any, axes: Any, norm: Norm, workers: Any, cosine: Any
) -> Operator | None:
    function = _function("scipy", name)
    if function.one_axis:
        lengths, axes = _one_axis(lengths, axes)
    else:
        lengths, axes = _scipy_ints(lengths, "s", arguments.index), _scipy_ints(axes, "axes", operator.index)
    return operator_for(function, adapter, x, lengths, axes, norm, _threads(workers), cosine)


@in_graph
def shift(x: Any, axes: Any, sign: int) -> Any:
    """``fftshift`` or its inverse. An axis that is repeated is shifted again."""
    adapter, x = _adapt(x)
    ndim = len(x.shape)
    given = range(ndim) if axes is None else axes if np.iterable(axes) else [axes]
    dims = [np.lib.array_utils.normalize_axis_index(axis, ndim) for axis in given]
    shifts = {axis: sign * dims.count(axis) * (x.shape[axis] // 2) for axis in dims}
    with adapter.queue(x).current():
        return adapter.roll(x, tuple(shifts.values()), tuple(shifts))


def from_scipy(name: str) -> Any:
    return load(f"scipy.fft:{name}", "scipy")


def left_to_scipy(name: str, module: str) -> Callable[..., Any]:
    """A function for ``module`` with the signature of a transform that SciPy has and fftgc lacks."""
    signature = inspect.signature(from_scipy(name))
    first = next(iter(signature.parameters))

    def transform(*args: Any, **options: Any) -> Any:
        if not args:
            signature.bind(**options)
            args = (options.pop(first),)
        return _on_host(name, *args, **options)

    transform.__module__, transform.__name__, transform.__qualname__ = module, name, name
    transform.__doc__ = f"``scipy.fft.{name}``, computed by SciPy. The array must be in the host's memory."
    transform.__signature__ = signature  # type: ignore[attr-defined]
    return transform


def _on_host(name: str, x: Any, /, *args: Any, **options: Any) -> Any:
    adapter, x = _adapt(x)
    if type(x) is np.ndarray:
        return in_scipy(name, x, *args, **options)
    if adapter.lazy or adapter.device(x) != "cpu" or adapter.has_derivative(x):
        raise TypeError(
            f"{name} is computed by SciPy, which takes no lazy array, no array on a device and no tensor "
            "that needs gradients; convert this one to a NumPy array yourself"
        )
    result = in_scipy(name, adapter.to_host(x), *args, **options)
    return adapter.from_host(np.ascontiguousarray(result), adapter.queue(x))


def in_scipy(name: str, *args: Any, **options: Any) -> Any:
    """SciPy's own implementation, even while fftgc is its backend."""
    original: Callable[..., Any] = from_scipy(name)
    set_backend = getattr(sys.modules["scipy.fft"], "set_backend", None)
    with set_backend("scipy", only=True) if set_backend else contextlib.nullcontext():
        return original(*args, **options)


def _adapt(x: Any) -> tuple[Adapter, Array]:
    """Both libraries take a masked array's data and ignore its mask."""
    return adapt(np.asarray(x) if isinstance(x, np.ndarray) else x)


def _one_axis(n: Any, axis: Any) -> tuple[Lengths | None, tuple[int]]:
    return None if n is None else (arguments.index(n),), (operator.index(axis),)


def _numpy_axes(s: Any, axes: Any) -> tuple[Lengths | None, tuple[int, ...] | None]:
    dims = None if axes is None else tuple(map(operator.index, axes))
    if s is None:
        return None, dims
    lengths = tuple([None if n is None else arguments.index(n) for n in s])
    # NumPy is retiring these two forms. A tiny call of its own gives the installed version's verdict.
    if dims is None:
        _NUMPY["fftn"](np.zeros(1), (1,))
    if None in lengths:
        _NUMPY["fftn"](np.zeros(1), (None,), (0,))
    return lengths, dims


def _scipy_ints(given: Any, name: str, index: Callable[[Any], int]) -> tuple[int, ...] | None:
    if given is None:
        return None
    try:
        return tuple(map(index, given if np.iterable(given) else [given]))
    except TypeError:
        raise ValueError(f"{name} must be an integer or a sequence of integers; got {given!r}") from None


def _threads(workers: Any) -> int:
    if workers is None:
        # Nobody can have called ``set_workers`` before SciPy was imported.
        get_workers = getattr(sys.modules.get("scipy.fft"), "get_workers", None)
        return get_workers() if get_workers else 1
    if (count := operator.index(workers)) > 0:
        return count
    processors = os.cpu_count() or 1
    if not -processors <= count < 0:
        raise ValueError(f"workers must be positive, or from -{processors} to -1; got {count}")
    return processors + 1 + count


def _is_one_pass(found: Operator) -> bool:
    return sum(len(getattr(step, "dims", ())) for step in found.op.transform.steps) == 1


def _check_out(found: Operator, adapter: Adapter, x: Array, given: Any) -> bool:
    """Refuse an ``out`` that cannot take the result. Returns whether the operator can write to it."""
    if adapter.lazy:
        raise TypeError("a lazy result cannot be written to out; store or compute it instead")
    (shape, wanted), (other, out) = found.output_for(x), adapt(given)
    dtype = other.dtype(out)
    if dtype == wanted and type(given) is type(x) and given.shape == shape:
        return True  # the operator checks the rest
    arguments.checked_out(adapter, x, given, shape, dtype, "out")
    if not np.can_cast(wanted, dtype, "same_kind"):
        raise TypeError(f"out has dtype {dtype}, which cannot hold a {wanted} result")
    return dtype == wanted


def _in_order(found: Operator, x: Array) -> Array:
    """The libraries' results do not depend on an array's layout to the last bit, and their tests rely on it.

    Ours would, since the layout decides which algorithm runs. Copying a small array costs next to nothing.
    """
    small = type(x) is np.ndarray and x.nbytes < _SMALL
    return np.ascontiguousarray(x, found.op.input.dtype) if small else x


def _is_in_order(found: Operator, x: Array) -> bool:
    """Whether ``_in_order`` leaves such an array as it is, whatever its size."""
    return type(x) is not np.ndarray or (x.flags.c_contiguous and x.dtype == found.op.input.dtype)


def _scipy_result(found: Operator | None, adapter: Adapter, x: Array, overwrite: bool) -> Any:
    """With ``overwrite``, it is in the memory of ``x`` if that suits it."""
    if found is None:
        return x
    if (
        overwrite
        and adapter.intercept is None
        and (x.shape, x.dtype) == found.output_for(x)
        and adapter.writable(x)
        and adapter.is_c_ordered(x)
    ):
        return found(x, x)
    return found(_in_order(found, x))
