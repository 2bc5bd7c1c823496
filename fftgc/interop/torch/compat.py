"""The one implementation behind ``fftgc.torch_fft``.

A call that fftgc does not compute goes to ``torch.fft``, which either computes it or refuses it with the very
exception that its callers expect.
"""

import functools
from typing import Any

import torch

from fftgc.arrays import adapt
from fftgc.arrays import torch_state as state
from fftgc.arrays.adapter import Array
from fftgc.arrays.torch import TO_TORCH
from fftgc.interop.compat import REFUSALS, Norm
from fftgc.interop.recipe import Function, Lengths, operator_for
from fftgc.run import arguments
from fftgc.run.operator import Operator
from fftgc.run.shortcuts import Outcome, recalling

# Taken now, in case a program goes on to put our functions in their place.
_TORCH = dict(vars(torch.fft))
_function = functools.cache(functools.partial(Function.named, "torch"))
_DTYPES = torch.float32, torch.float64, torch.complex64, torch.complex128


@recalling
def torch_transform(name: str, x: Any, lengths: Any, dims: Any, norm: Norm, out: Any) -> Outcome:
    if isinstance(x, torch.Tensor) and not state.is_jit_tracing():
        is_whole = not (x.is_floating_point() or x.is_complex())
        given = x.to(torch.get_default_dtype()) if is_whole else x
        try:
            found = _operator(_function(name), given, lengths, dims, norm)
        except REFUSALS:
            found = None
        if found is not None and (out is None or _takes_result(out, found, given)):
            return found(given, out), None if is_whole or out is not None else found
    return _TORCH[name](x, lengths, dims, norm, out=out), None


def _operator(function: Function, x: Array, lengths: Any, dims: Any, norm: Norm) -> Operator | None:
    if x.dtype not in _DTYPES:
        return None
    sizes: Lengths | None
    if function.one_axis:
        sizes = None if lengths is None else (arguments.integer(lengths, "n"),)
        dims = (arguments.integer(dims, "dim"),)
    else:
        sizes, dims = _integers(lengths), _integers(dims)
        if sizes and function.real_output and sizes[-1] == -1:  # the default, where NumPy takes the input's
            sizes = *sizes[:-1], None
    return operator_for(function, *adapt(x), sizes, dims and tuple(map(int, dims)), norm, None)


def _integers(given: Any) -> tuple[int, ...] | None:
    if given is None:
        return None
    return tuple([arguments.integer(n, "s") for n in (given if isinstance(given, tuple | list) else [given])])


def _takes_result(out: Any, found: Operator, x: Array) -> bool:
    """Whether ``out`` fits as it is. Otherwise torch resizes it, converts the result or raises an error."""
    shape, dtype = found.output_for(x)
    return (
        isinstance(out, torch.Tensor)
        and (out.shape, out.dtype, out.device) == (shape, TO_TORCH[dtype], x.device)
        and not (state.has_derivative(x) or state.has_derivative(out))
    )
