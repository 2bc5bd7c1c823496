"""Checks on what the user passes. All of them run before anything is written."""

import functools
import operator
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from fftgc.arrays import adapt
from fftgc.arrays.adapter import Adapter, Array
from fftgc.layout import Layout, Shape
from fftgc.registry import BACKENDS, kind_of
from fftgc.transform.step import Signal


def index(value: Any) -> int:
    """``operator.index``, but a size that torch is tracing stays symbolic."""
    return value if type(value) is int or type(value).__name__ == "SymInt" else operator.index(value)


def integer(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer; got {value!r}")
    return index(value)


def integers(given: Any, name: str) -> int | Shape | None:
    """An integer as it is, and an iterable of them as a tuple."""
    if given is None or type(given) is int:
        return given
    if isinstance(given, Iterable) and getattr(given, "ndim", None) != 0:
        return tuple([each if type(each) is int else integer(each, f"each of {name}") for each in given])
    return integer(given, name)


def normalise_dims(dims: Any, ndim: int) -> Shape:
    given = integers(dims, "dims")
    if given is None:
        return tuple(range(ndim))
    given = tuple(map(int, given if isinstance(given, tuple) else (given,)))
    for axis in given:
        if not -ndim <= axis < ndim:
            raise np.exceptions.AxisError(axis, ndim, "dims")
    axes = tuple(axis % ndim for axis in given)
    if len(set(axes)) < len(axes):
        raise ValueError(f"dims {given} names a dimension twice")
    return axes


def is_double(dtype: np.dtype) -> bool:
    """The precision in which ``dtype`` is transformed."""
    if dtype.kind not in "biufc":
        raise TypeError(f"cannot transform an array of dtype {dtype}; it must be numeric")
    if dtype.char in "gG":
        raise TypeError(f"cannot transform long double ({dtype}); convert it to double precision first")
    return dtype.char not in "efF"


def signal_of(adapter: Adapter, x: Array) -> Signal:
    dtype = adapter.dtype(x)
    return Signal.of(tuple(x.shape), dtype.kind == "c", is_double(dtype))


def check_options(device: str, threads: Any, backend: Any, effort: Any) -> int | None:
    """Returns the number of threads, if the user chose it."""
    if effort not in ("estimate", "measure"):
        raise ValueError(f'effort must be "estimate" or "measure"; got {effort!r}')
    if backend is not None:
        if not isinstance(backend, str) or backend not in BACKENDS:
            raise ValueError(f"backend must be one of {', '.join(map(repr, BACKENDS))}; got {backend!r}")
        if BACKENDS[backend][0] != kind_of(device):
            raise TypeError(
                f"backend {backend!r} takes {BACKENDS[backend][0]} arrays, and this one is on {device}; "
                "fftgc never moves an array between devices"
            )
    if threads is None:
        return None
    if (count := int(integer(threads, "threads"))) < 1:
        raise ValueError(f"threads must be at least 1; got {count}")
    return count


@functools.lru_cache(maxsize=64)
def usable_threads(threads: int) -> int:
    return min(threads, max(2, os.cpu_count() or 1))


def layout_of(adapter: Adapter, x: Array) -> Layout:
    return adapter.layout(x, 0 if adapter.is_askew(x) else adapter.address(x))


def check_input(expected: Signal, device: str, adapter: Adapter, x: Array) -> None:
    if (actual := adapter.device(x)) != device and not adapter.is_nowhere(x):
        raise TypeError(f"the plan is for arrays on {device}, and this one is on {actual}")
    if tuple(x.shape) != expected.shape:
        raise ValueError(f"the plan is for shape {expected.shape}; got {tuple(x.shape)}")
    dtype = adapter.dtype(x)
    is_double(dtype)
    if np.promote_types(dtype, expected.dtype) != expected.dtype:
        raise TypeError(f"the plan is for {expected.dtype}, and converting {dtype} to that would lose data")


def check_overwritable(expected: Signal, adapter: Adapter, given: Any, x: Array) -> None:
    """``given`` is the input of an in-place transform, and ``x`` what the adapter made of it."""
    _check_is_array(given, x, "the input of an in-place transform")
    if adapter.dtype(x).newbyteorder("=") != expected.dtype:
        raise TypeError(f"this in-place transform needs a {expected.dtype} array; got {adapter.dtype(x)}")
    check_writable(adapter, x, "the input of an in-place transform")


def checked_out(adapter: Adapter, x: Array, given: Any, shape: Shape, dtype: np.dtype, name: str) -> Array:
    """``given`` as the adapter takes it, if the result of a call on ``x`` can be written there."""
    other, out = adapt(given)
    _check_is_array(given, out, name)
    if other is not adapter or adapter.device(out) != adapter.device(x):
        raise TypeError(
            f"{name} must be a {_library(x)} array on {adapter.device(x)}, like the input; "
            f"got a {_library(out)} array on {other.device(out)}"
        )
    adapter.check_together(x, out, name)
    if adapter.dtype(out) != dtype:
        raise TypeError(f"{name} must have dtype {dtype}; got {adapter.dtype(out)}")
    if tuple(out.shape) != shape:
        raise ValueError(f"{name} must have shape {shape}; got {tuple(out.shape)}")
    check_writable(adapter, out, name)
    return out


def check_learned(adapter: Adapter, x: Array, source: Adapter, array: Array, name: str) -> None:
    """Refuse an array that would lose its derivative in a copy to the device of ``x``."""
    if source is adapter and source.has_derivative(array) and source.device(array) != adapter.device(x):
        raise TypeError(
            f"the {name} needs a gradient, so it must be on {adapter.device(x)} like the input; "
            f"it is on {source.device(array)}"
        )


def check_writable(adapter: Adapter, x: Array, name: str) -> None:
    if not adapter.writable(x):
        raise ValueError(f"{name} is read-only")
    if layout_of(adapter, x).overlaps_itself():
        raise ValueError(f"{name} overlaps itself, as a broadcast array does")


def _check_is_array(given: Any, array: Array, name: str) -> None:
    """Refuse an array-like, of which the adapter may have made a copy."""
    if not isinstance(given, type(array)):
        raise TypeError(f"{name} must be an array; got {type(given).__name__}")


def _library(x: Array) -> str:
    return type(x).__module__.partition(".")[0]
