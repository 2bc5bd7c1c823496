"""What NumPy's interface does around a transform, in each array library's own operations.

Those keep an array on its device, in torch's autograd graph, and lazy if it was.
"""

import importlib
from typing import Any

import numpy as np

from fftgc.arrays import library_of
from fftgc.arrays.adapter import Adapter, Array, Shape


def _library(x: Array) -> Any:
    package = library_of(x) or "numpy"
    return importlib.import_module("dask.array" if package == "dask" else package)


def padded(adapter: Adapter, x: Array, shape: Shape, dtype: np.dtype) -> Array:
    """A new array of ``shape`` that starts with ``x`` and is zero elsewhere. ``x`` promotes to ``dtype``."""
    if type(x) is np.ndarray:
        result = np.zeros(shape, dtype)
        result[tuple(map(slice, x.shape))] = x
        return result
    library = _library(x)
    if adapter.lazy:
        for axis, n in enumerate(shape):
            if n > x.shape[axis]:
                tail = (*x.shape[:axis], n - x.shape[axis], *x.shape[axis + 1 :])
                chunks = (*x.chunks[:axis], max(x.chunks[axis]) or -1, *x.chunks[axis + 1 :])
                x = library.concatenate([x, library.zeros_like(x, shape=tail, chunks=chunks)], axis)
        return x
    with adapter.queue(x).current():
        if library.__name__ == "torch":
            result = x.new_zeros(shape)
        else:
            result = library.zeros_like(x, dtype=dtype, order="C", shape=shape)
        result[tuple(map(slice, x.shape))] = x
    return result


def conjugated(adapter: Adapter, x: Array, overwrite: bool = False) -> Array:
    """The conjugate of the complex ``x``, which with ``overwrite`` may be ``x`` itself."""
    if type(x) is np.ndarray:
        return np.conjugate(x, out=x if overwrite else None)
    library = _library(x)
    with adapter.queue(x).current():
        return x.conj_physical() if library.__name__ == "torch" else library.conj(x)
