"""Runs an operator as torch's own operations, when something in torch has to see every step.

fftgc's kernels read and write a tensor's memory behind torch's back. A tracer would record only the
allocation of the result, and a fake or distributed tensor has no such memory at all.
"""

import math
from typing import Any

import numpy as np
import torch

from fftgc.arrays.torch import TO_TORCH
from fftgc.layout import Layout
from fftgc.run.operands import Striped
from fftgc.run.operator import Operator
from fftgc.transform.fourier import Conjugated, Fourier, RealFourier
from fftgc.transform.maps import Conjugate, Convert, Gather, Source, Square, Table, Times
from fftgc.transform.step import Signal, Step
from fftgc.transform.striping import unstriped
from fftgc.transform.views import Broadcast, Into, Lens, Parts, Through


def in_torch_operations(operator: Operator, x: Any) -> Any:
    """The result as a new tensor. ``x`` has been checked."""
    try:
        return _apply(operator, x.to(TO_TORCH[operator.op.input.dtype]))
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, AssertionError) as error:
        raise TypeError(
            f"fftgc runs as torch.fft on a {type(x).__name__} under a tracer, a mode or a subclass, and this "
            f"one refused: {error}"
        ) from error


def _apply(operator: Operator, x: Any) -> Any:
    chain, scale = operator.op.transform.primitives, operator.scale
    if any(0 in signal.shape for signal in chain.signals):  # which torch.fft refuses
        zero = (x.sum().real if x.is_complex() else x.sum()) * 0  # keeps the result in autograd's graph
        return zero.to(TO_TORCH[chain.output.dtype]).expand(chain.output.shape).clone()
    result = x
    for step, signal in chain:
        if isinstance(step, Square):
            scale = abs(scale) ** 2
        if isinstance(step, Times):
            result = multiplied(result, _factors(step.factors, operator, x), step)
        else:
            result = _step(step, signal, result)
    # Some steps give a view, and the result must not be one of the input.
    return (
        result * scale
        if scale != 1
        or not isinstance(chain.steps[-1:] and chain.steps[-1], Fourier | RealFourier)
        or result is x
        else result
    )


def multiplied(x: Any, factors: Any, step: Times) -> Any:
    """In the precision of ``x``."""
    if factors.is_complex() and not x.is_complex():
        raise TypeError(f"an array that the plan multiplies by now has dtype {factors.dtype}")
    factors = factors.reshape(step.shape).to(x.dtype if factors.is_complex() else x.dtype.to_real())
    factors = factors.conj() if step.conjugate else factors
    return x / factors if step.divide else x * factors


def squared(x: Any) -> Any:
    return x.real.square() + x.imag.square() if x.is_complex() else x.square()


def _factors(source: Source | Table, operator: Operator, x: Any) -> Any:
    """The operand's own tensor where there is one, since the tracer may have seen it being filled."""
    if isinstance(source, Table):
        return torch.tensor(source.values(), device=x.device)
    operand, derivation = operator.operands[source.operand], source.derivation
    array = operand.original.array
    if isinstance(array, torch.Tensor) and derivation in (None, Conjugated()):
        array = unstriped(array, operand.bins) if isinstance(operand, Striped) else array
        return (array.conj() if derivation else array).to(x.device)
    with torch.utils._python_dispatch._disable_current_modes():
        values = operand.on_host()
    return torch.tensor(np.array(derivation(values) if derivation else values), device=x.device)


def _step(step: Step, signal: Signal, x: Any) -> Any:
    if isinstance(step, Fourier | RealFourier):
        return _backward(step, x) if step.backward else _forward(step, x)
    if isinstance(step, Gather):
        return _gathered(step, x)
    if isinstance(step, Convert):
        return (x.real if x.is_complex() and not step.is_complex else x).to(
            TO_TORCH[step.output(signal).dtype]
        )
    if isinstance(step, Through):
        return _through(step.lens, x)
    if isinstance(step, Into):
        return _into(step.lens, x)
    return torch.conj_physical(x) if isinstance(step, Conjugate) else squared(x)


# These two take one axis at a time and ask for no scale, because the oneMKL inside torch can apply the
# scale of a 2-D transform twice.


def _forward(step: Fourier | RealFourier, x: Any) -> Any:
    for axis in reversed(step.dims):
        x = (torch.fft.fft if x.is_complex() else torch.fft.rfft)(x, dim=axis)
    return x


def _backward(step: Fourier | RealFourier, x: Any) -> Any:
    for axis in step.dims[:-1] if isinstance(step, RealFourier) else step.dims:
        x = torch.fft.ifft(x, dim=axis, norm="forward")
    if not isinstance(step, RealFourier):
        return x
    # cuFFT does not always ignore the imaginary parts of the bins that have no partner.
    halved = step.dims[-1]
    bins = torch.arange(x.shape[halved], device=x.device).reshape(-1, *(1,) * (x.ndim - halved - 1))
    x = torch.complex(x.real, x.imag.masked_fill((bins == 0) | (2 * bins >= step.length), 0))
    return torch.fft.irfft(x, step.length, halved, norm="forward")


def _indices(places: range, x: Any) -> Any:
    return torch.arange(places.start, places.stop, places.step, device=x.device)


def _gathered(step: Gather, x: Any) -> Any:
    result = x.new_zeros((*x.shape[: step.axis], step.length, *x.shape[step.axis + 1 :]))
    for source, target, gain in step.runs:
        result = result.index_add(
            step.axis, _indices(target, x), x.index_select(step.axis, _indices(source, x)) * gain
        )
    return result


def _places(lens: Lens, x: Any) -> Any:
    """Where in the flattened base each element that is seen lies."""
    offset, strides = lens.strides(Layout.dense(lens.base.shape, np.dtype(np.uint8)).strides)
    places = torch.full((), offset, device=x.device)
    for n, stride in zip(lens.seen().shape, strides, strict=True):
        places = places[..., None] + stride * torch.arange(n, device=x.device)
    return places


def _through(lens: Lens, x: Any) -> Any:
    if isinstance(lens, Parts):
        return torch.stack([x.real, x.imag], -1)
    return x.expand(lens.shape) if isinstance(lens, Broadcast) else x.reshape(-1)[_places(lens, x)]


def _into(lens: Lens, x: Any) -> Any:
    if isinstance(lens, Parts):
        return torch.complex(*x.unbind(-1))
    if isinstance(lens, Broadcast):
        return x.sum_to_size(lens.base.shape)
    flat = x.new_zeros(math.prod(lens.base.shape)).index_add(0, _places(lens, x).reshape(-1), x.reshape(-1))
    return flat.reshape(lens.base.shape)
