"""A plan as a matrix, for the solvers of ``scipy.sparse.linalg``."""

import functools
import math
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from fftgc.arrays import adapt
from fftgc.arrays.adapter import Array
from fftgc.layout import Shape
from fftgc.plans.plan import Plan
from fftgc.registry import load


def linear_operator(plan: Plan, is_complex: bool) -> Any:
    """The ``LinearOperator`` of an out-of-place plan, which ``is_complex`` if it commutes with a complex
    factor.

    SciPy's solvers work on the host, so for a plan on a device each product copies its vector there and the
    result back. Products are computed in the plan's precision, and have the dtype that a matrix's would.
    """
    dtype = _entry(plan.output_dtype, is_complex)
    return LinearOperator(
        (_entries(plan.output_shape, plan.output_dtype, dtype), _entries(plan.shape, plan.dtype, dtype)),
        matvec=functools.partial(_product, plan, dtype),
        rmatvec=functools.partial(_product, plan.H, dtype),
        dtype=dtype,
    )


def _entry(side: np.dtype, is_complex: bool) -> np.dtype:
    return side if is_complex else np.finfo(side).dtype


def _entries(shape: Shape, side: np.dtype, dtype: np.dtype) -> int:
    return math.prod(shape) * (2 if side.kind == "c" and dtype.kind != "c" else 1)


def _product(plan: Plan, dtype: np.dtype, vector: np.ndarray) -> np.ndarray:
    """Pickled operators name this function, so its name and its arguments must stay."""
    promoted = np.promote_types(vector.dtype, dtype)
    if vector.dtype.kind == "c" and dtype.kind != "c":
        product = _product(plan, dtype, vector.real).astype(promoted)
        product.imag = _product(plan, dtype, vector.imag)
        return product
    x = (
        np.ascontiguousarray(vector, _entry(plan.dtype, dtype.kind == "c"))
        .reshape(-1)
        .view(plan.dtype)
        .reshape(plan.shape)
    )
    adapter, y = adapt(plan(_on_device(x, plan.device)))
    with adapter.queue(y).current():
        flat = np.ascontiguousarray(adapter.to_host(y)).reshape(-1)
    return flat.view(_entry(plan.output_dtype, dtype.kind == "c")).astype(promoted, copy=False)


def _on_device(x: np.ndarray, device: str) -> Array:
    kind, _, name = device.partition(":")
    if kind == "cuda":
        with load("cupy.cuda:Device", kind)(int(name)):
            return load("cupy:asarray", kind)(x)
    if kind == "sycl":
        return load("dpnp:asarray", kind)(x, device=name)
    return x
