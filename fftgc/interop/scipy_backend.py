"""Decides which of the calls that SciPy hands to its backend are fftgc's, and declines the others.

A call that is declined goes to the next backend, usually SciPy's own, just as if fftgc had not been set.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from fftgc.arrays import library_of
from fftgc.errors import BackendUnavailableError
from fftgc.interop import compat

_REFUSALS = (*compat.REFUSALS, BackendUnavailableError)
_PROBE = np.zeros((2, 2))  # an argument that is always declined


def dispatch(
    function: Callable[..., Any], computes: bool, method: Any, args: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Answer a call of SciPy's ``method``.

    ``function`` is its namesake in ``fftgc.scipy_fft``, which ``computes`` it or else leaves it to SciPy.
    """
    x = args[0] if args else next((options[name] for name in ("x", "a", "A") if name in options), None)
    if computes and type(x) is np.ndarray and x is not _PROBE:
        return function(*args, **options)  # whose errors are SciPy's own
    # SciPy alone computes the cosine transforms of a Dask array at once, and its callers count on that.
    ours = computes and ("fft" in method.__name__ or library_of(x) != "dask")
    if x is _PROBE or (not ours and _has_successor(method)):
        return NotImplemented
    if ours == computes and (library_of(x) or not hasattr(x, "__array_namespace__")):  # not one like JAX's
        with contextlib.suppress(*_REFUSALS):
            return function(*args, **options)
    return NotImplemented if _has_successor(method) else compat.in_scipy(method.__name__, *args, **options)


def _has_successor(method: Any) -> bool:
    """Whether another backend would take a call that fftgc declines.

    None does with ``only=True``, nor after ``set_global_backend``, which puts fftgc in SciPy's own place.
    """
    spacing_and_order = (1.0, 0.0) if method.__name__.endswith("fht") else ()
    try:
        method(_PROBE, *spacing_and_order)
    except NotImplementedError:
        return False
    return True
