"""A plan as a matrix, for the solvers of ``scipy.sparse.linalg``."""

import functools
import math
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from fftgc.arrays import adapt
from fftgc.arrays.adapter import Array, Shape
from fftgc.backend import load
from fftgc.plans.plan import Plan


def linear_operator(plan: Plan) -> Any:
    """The ``LinearOperator`` of an out-of-place plan.

    SciPy's solvers work on the host, so for a plan on a device each product copies its vector there and the
    result back. Products are computed in the plan's precision, and have the dtype that a matrix's would.
    """
    dtype = min(plan.dtype, plan.output_dtype, key=lambda side: side.itemsize)
    return LinearOperator(
        (_entries(plan.output_shape, plan.output_dtype, dtype), _entries(plan.shape, plan.dtype, dtype)),
        matvec=functools.partial(_product, plan, dtype),
        rmatvec=functools.partial(_product, plan.H, dtype),
        dtype=dtype,
    )


def _entries(shape: Shape, side: np.dtype, dtype: np.dtype) -> int:
    return math.prod(shape) * side.itemsize // dtype.itemsize


def _product(plan: Plan, dtype: np.dtype, vector: np.ndarray) -> np.ndarray:
    promoted = np.promote_types(vector.dtype, dtype)
    if vector.dtype.kind == "c" and dtype.kind != "c":
        product = _product(plan, dtype, vector.real).astype(promoted)
        product.imag = _product(plan, dtype, vector.imag)
        return product
    x = np.ascontiguousarray(vector, dtype).reshape(-1).view(plan.dtype).reshape(plan.shape)
    adapter, y = adapt(plan(_on_device(x, plan.device)))
    with adapter.queue(y).current():
        flat = np.ascontiguousarray(adapter.to_host(y)).reshape(-1)
    return flat.view(dtype).astype(promoted, copy=False)


def _on_device(x: np.ndarray, device: str) -> Array:
    kind, _, name = device.partition(":")
    if kind == "cuda":
        with load("cupy.cuda:Device", kind)(int(name)):
            return load("cupy:asarray", kind)(x)
    if kind == "sycl":
        return load("dpnp:asarray", kind)(x, device=name)
    return x
