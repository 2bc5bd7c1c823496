"""Where the frequencies lie in a spectrum, and which lengths are fast."""

import itertools
from typing import Any, Never

import numpy as np

from fftgc.api.documentation import ARRAY, DIMS, Dims, documented
from fftgc.api.keywords import unexpected
from fftgc.arrays import adapt
from fftgc.factors import next_smooth
from fftgc.run.arguments import checked_out, integer, layout_of, normalise_dims
from fftgc.untraced import in_graph

_documented = documented.but(
    x=f"{ARRAY}. The result is a new one of the same kind.",
    dest="The array to write to, of the same kind, shape and dtype as src.",
    src="A NumPy, CuPy, dpnp or torch array.",
    dims=f"The dimensions to shift: {DIMS}",
    n="The signal's length.",
    fs="The sampling rate: samples per unit of time. NumPy's d is 1 / fs.",
)


@_documented
def fftshift(x: Any, dims: Dims = None, **unknown: Never) -> Any:
    """Move frequency 0 to the middle of each of ``dims``.

    >>> fftgc.fftshift([0, 1, 2, -2, -1])
    array([-2, -1,  0,  1,  2])
    """
    if unknown:
        raise unexpected(fftshift, unknown)
    return _shifted(x, dims, 1)


@_documented
def ifftshift(x: Any, dims: Dims = None, **unknown: Never) -> Any:
    """Undo ``fftshift``.

    >>> fftgc.ifftshift([-2, -1, 0, 1, 2])
    array([ 0,  1,  2, -2, -1])
    """
    if unknown:
        raise unexpected(ifftshift, unknown)
    return _shifted(x, dims, -1)


@_documented
def fftshift_(dest: Any, src: Any, dims: Dims = None, **unknown: Never) -> Any:
    """Write ``fftshift(src)`` to ``dest``, which may overlap ``src``, and return ``dest``.

    >>> fftgc.fftshift_(np.empty(3), np.array([0.0, 1.0, -1.0]))
    array([-1.,  0.,  1.])
    """
    if unknown:
        raise unexpected(fftshift_, unknown)
    return _shift_into(dest, src, dims, 1)


@_documented
def ifftshift_(dest: Any, src: Any, dims: Dims = None, **unknown: Never) -> Any:
    """Write ``ifftshift(src)`` to ``dest``, which may overlap ``src``, and return ``dest``.

    >>> fftgc.ifftshift_(np.empty(3), np.array([-1.0, 0.0, 1.0]))
    array([ 0.,  1., -1.])
    """
    if unknown:
        raise unexpected(ifftshift_, unknown)
    return _shift_into(dest, src, dims, -1)


@in_graph
def _shifted(x: Any, dims: Dims, sign: int) -> Any:
    adapter, x = adapt(x)
    axes = normalise_dims(dims, len(x.shape))
    with adapter.queue(x).current():
        return adapter.roll(x, tuple(sign * (x.shape[axis] // 2) for axis in axes), axes)


@in_graph
def _shift_into(dest: Any, x: Any, dims: Dims, sign: int) -> Any:
    adapter, x = adapt(x)
    if adapter.lazy:
        raise TypeError("a lazy array cannot be written to; use fftshift or ifftshift")
    axes = normalise_dims(dims, len(x.shape))
    out = checked_out(adapter, x, dest, tuple(x.shape), adapter.dtype(x), "dest")
    if 0 in x.shape:
        return dest
    with adapter.queue(x).current():
        if (
            not axes
            or adapter.is_abstract(x)
            or adapter.address(out) - adapter.address(x)
            in layout_of(adapter, x).clashes(layout_of(adapter, out))
        ):
            out[...] = _shifted(x, axes, sign)
            return dest
        halves = []
        for axis, n in enumerate(x.shape):
            k = sign * (n // 2) % n if axis in axes else 0
            halves.append([(slice(k, n), slice(0, n - k))] + [(slice(0, k), slice(n - k, n))] * bool(k))
        for block in itertools.product(*halves):
            to, source = zip(*block, strict=True)
            out[to] = x[source]
    return dest


def _length(n: int) -> int:
    if (n := integer(n, "n")) < 1:
        raise ValueError(f"n must be at least 1; got {n}")
    return n


@_documented
def fftfreq(n: int, fs: float = 1) -> np.ndarray:
    """The frequency of each bin of ``fft``, as a NumPy array.

    >>> fftgc.fftfreq(4, fs=100)
    array([  0.,  25., -50., -25.])
    """
    n = _length(n)
    return ((np.arange(n, dtype=float) + n // 2) % n - n // 2) * fs / n


@_documented
def rfftfreq(n: int, fs: float = 1) -> np.ndarray:
    """The frequency of each bin of ``rfft``, as a NumPy array.

    >>> fftgc.rfftfreq(4, fs=100)
    array([ 0., 25., 50.])
    """
    n = _length(n)
    return np.arange(n // 2 + 1, dtype=float) * fs / n


@_documented
def next_fast_len(n: int) -> int:
    """The least length from ``n`` up that has no prime factor above 7.

    >>> fftgc.next_fast_len(10007)
    10080
    """
    return next_smooth(_length(n))
