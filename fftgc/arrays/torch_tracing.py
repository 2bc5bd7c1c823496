"""Runs a plan as torch's own operations, when something in torch has to see every step.

fftgc's kernels read and write a tensor's memory behind torch's back. A tracer would record only the
allocation of the result, and a fake or distributed tensor has no such memory at all.
"""

from typing import Any

import numpy as np
import torch
from torch._C import _functorch
from torch.utils._device import DeviceContext

_dispatch_modes, _has_function_mode = (
    torch._C._len_torch_dispatch_stack,
    torch._C._is_torch_function_mode_enabled,
)
_in_func_transform = torch._C._are_functorch_transforms_active
_ORDINARY_FUNCTIONS = torch.Tensor.__torch_function__.__func__, torch.nn.Parameter.__torch_function__


def is_tracing() -> bool:
    """Whether a tracer, a mode or ``functionalize`` is active. A default device does not count."""
    if _dispatch_modes():
        return True
    if _has_function_mode():
        modes = torch.overrides._get_current_function_mode_stack()
        if not all(type(mode) is DeviceContext for mode in modes):
            return True
    return _is_functionalizing()


def is_recording() -> bool:
    """Whether one of torch's own tracers is active, which makes a program of the operations that it sees."""
    own_modes = torch._C._TorchDispatchModeKey.__members__.values()
    return bool(
        any(torch._C._get_dispatch_mode(mode) is not None for mode in own_modes)
        or torch._ops._len_torch_dispatch_stack_pre_dispatch()
        or torch._C._get_tracing_state()
        or _is_functionalizing()
    )


def _is_functionalizing() -> bool:
    return _in_func_transform() and any(
        level.key() == _functorch.TransformType.Functionalize for level in _functorch.get_interpreter_stack()
    )


def is_opaque(x: Any) -> bool:
    """Whether ``x`` is a tensor whose memory, if it has any, may not hold its values."""
    return bool(
        isinstance(x, torch.Tensor)
        and (
            type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
            or torch._is_functional_tensor(x)
        )
    )


def must_see_steps(x: Any) -> bool:
    """Whether ``x`` is a tensor that gives torch's operations a meaning of its own."""
    if type(x) is torch.Tensor:
        return bool(torch._is_functional_tensor(x))
    if not isinstance(x, torch.Tensor):
        return False
    override = type(x).__torch_function__
    return is_opaque(x) or getattr(override, "__func__", override) not in _ORDINARY_FUNCTIONS


def in_torch_operations(plan: Any, x: Any, dtype: torch.dtype) -> Any:
    """``plan * x`` as a new tensor. ``x`` has been checked, and ``dtype`` is that of the plan's input."""
    try:
        return _apply(plan._op.spec, plan._form, x.to(dtype))
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, AssertionError) as error:
        raise TypeError(
            f"fftgc runs as torch.fft on a {type(x).__name__} under a tracer, a mode or a subclass, and this "
            f"one refused: {error}"
        ) from error


def _apply(spec: Any, form: Any, x: Any) -> Any:
    if 0 in x.shape:  # which torch.fft refuses
        return _of_empty_batch(spec, x)
    if form.response is not None:
        response = _response(form.response, x).reshape(spec.response)
        result = _backward(spec, _forward(spec, x) * (response.conj() if form.conjugate else response))
    elif spec.backward:
        result = _backward(spec, _weighed(spec, x, form.weight))
    else:
        result = _weighed(spec, _forward(spec, x), form.weight)
    return result * form.scale if form.scale != 1 or result is x else result


def _of_empty_batch(spec: Any, x: Any) -> Any:
    if not spec.real or spec.response is not None:
        return x.clone()
    # Sums keep the result in autograd's graph.
    shape = spec.shape if spec.backward else spec.spectrum
    total = x.sum().real if spec.backward else x.sum().to(x.dtype.to_complex())
    return total.expand(shape).clone()


# These two take one axis at a time and ask for no scale, because the oneMKL inside torch can apply the
# scale of a 2-D transform twice.


def _forward(spec: Any, x: Any) -> Any:
    for axis in reversed(spec.dims):
        x = (torch.fft.rfft if spec.real and axis == spec.dims[-1] else torch.fft.fft)(x, dim=axis)
    return x


def _backward(spec: Any, x: Any) -> Any:
    for axis in spec.dims[:-1] if spec.real else spec.dims:
        x = torch.fft.ifft(x, dim=axis, norm="forward")
    if not spec.real:
        return x
    # cuFFT does not always ignore the imaginary parts of the bins that have no partner.
    halved = spec.dims[-1]
    unpaired = ~_paired_bins(spec, x)
    x = torch.complex(x.real, x.imag.masked_fill(unpaired, 0))
    return torch.fft.irfft(x, spec.shape[halved], halved, norm="forward")


def _paired_bins(spec: Any, x: Any) -> Any:
    """A mask of the half spectrum's bins that stand for two, shaped to broadcast over ``x``."""
    halved = spec.dims[-1]
    bins = torch.arange(spec.spectrum[halved], device=x.device)
    paired = (bins > 0) & (2 * bins < spec.shape[halved])
    return paired.reshape(-1, *(1,) * (len(spec.shape) - halved - 1))


def _weighed(spec: Any, spectrum: Any, weight: int) -> Any:
    return torch.where(_paired_bins(spec, spectrum), spectrum * 2.0**weight, spectrum) if weight else spectrum


def _response(response: Any, x: Any) -> Any:
    """The filter's own tensor where there is one, since the tracer may have seen it being filled."""
    array = response.original.array
    if isinstance(array, torch.Tensor):
        return array.to(x.device)
    return torch.from_numpy(np.array(response.on_host())).to(x.device)
