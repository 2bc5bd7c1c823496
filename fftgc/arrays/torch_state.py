"""Whether torch is tracing a tensor, wrapping it, or following its derivative."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch._C import _functorch
from torch.utils._device import DeviceContext

dispatch_modes, has_function_mode = (
    torch._C._len_torch_dispatch_stack,
    torch._C._is_torch_function_mode_enabled,
)
in_func_transform, is_jit_tracing = torch._C._are_functorch_transforms_active, torch._C._get_tracing_state
is_compiling = torch.compiler.is_dynamo_compiling
is_legacy_batched, _is_func_wrapped = (
    _functorch.is_legacy_batchedtensor,
    _functorch.is_functorch_wrapped_tensor,
)
_forward = torch.autograd.forward_ad
_AUTOGRAD = torch._C.DispatchKey.AutogradFunctionality
_OWN_MODES = list(torch._C._TorchDispatchModeKey.__members__.values())
PLAIN_TYPES = torch.Tensor, torch.nn.Parameter
_ORDINARY_FUNCTIONS = torch.Tensor.__torch_function__.__func__, torch.nn.Parameter.__torch_function__


def has_mode() -> bool:
    """Whether a mode is active, as under every tracer. A default device does not count."""
    if dispatch_modes():
        return True
    modes = torch.overrides._get_current_function_mode_stack() if has_function_mode() else ()
    return bool(modes) and not all(type(mode) is DeviceContext for mode in modes)


def is_recording() -> bool:
    """Whether one of torch's own tracers is active, which makes a program of the operations that it sees."""
    return bool(
        (dispatch_modes() and any(torch._C._get_dispatch_mode(mode) is not None for mode in _OWN_MODES))
        or torch._ops._len_torch_dispatch_stack_pre_dispatch()
        or is_jit_tracing()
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


def _gives_own_meaning(x: Any) -> bool:
    """Whether ``x`` is a tensor that gives torch's operations a meaning of its own."""
    if type(x) is torch.Tensor:
        return bool(torch._is_functional_tensor(x))
    override = type(x).__torch_function__
    return is_opaque(x) or getattr(override, "__func__", override) not in _ORDINARY_FUNCTIONS


def is_pending(x: Any) -> bool:
    """Whether the tensor's memory still lacks a lazy conjugation or negation."""
    return bool(x.is_conj() or x.is_neg())


def address(x: Any) -> int:
    """0 for a tensor that has no memory, as under ``torch.func``. It can still be planned for and checked."""
    try:
        found = 0 if type(x) is not torch.Tensor and is_opaque(x) else int(x.data_ptr())
    except RuntimeError:
        return 0
    # For a slice of such a tensor, torch adds the offset to a null pointer.
    return 0 if not found or found == x.storage_offset() * x.element_size() else found


def is_plain(x: Any) -> bool:
    """Whether ``x`` is a dense tensor whose memory holds its values, and which no derivative is following."""
    if is_compiling() or type(x) not in PLAIN_TYPES or (x.requires_grad and torch.is_grad_enabled()):
        return False
    if not is_unwatched() and (in_func_transform() or is_jit_tracing() or has_mode() or has_dual_part(x)):
        return False
    return x.layout is torch.strided and not (x.is_nested or x.is_conj() or x.is_neg() or is_wrapped(x))


def is_unwatched() -> bool:
    """Whether no compiler, tracer, mode or transform is active at all, nor forward-mode differentiation."""
    return not (
        is_compiling()
        or dispatch_modes()
        or has_function_mode()
        or in_func_transform()
        or is_jit_tracing()
        or _forward._current_level >= 0
    )


def lacks_memory(x: Any) -> bool:
    return not address(x) and x.numel() > 0


def has_dual_part(x: Any) -> bool:
    """Never within an operator's kernel, where autograd is off and it would be an error to ask."""
    if _forward._current_level < 0 or torch._C._dispatch_tls_is_dispatch_key_excluded(_AUTOGRAD):
        return False
    return _forward.unpack_dual(x).tangent is not None


def has_derivative(x: Any) -> bool:
    return bool(x.requires_grad and torch.is_grad_enabled()) or has_dual_part(x)


@contextlib.contextmanager
def differentiating(backward: bool, forward: bool) -> Iterator[None]:
    """Turns each of autograd's two modes on or off."""
    before = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
    try:
        torch._C._set_grad_enabled(backward)
        torch._C._set_fwd_grad_enabled(forward)
        yield
    finally:
        torch._C._set_grad_enabled(before[0])
        torch._C._set_fwd_grad_enabled(before[1])


def is_wrapped(x: Any) -> bool:
    """By a transform of ``torch.func``, which may have ended, or by autograd's ``vectorize=True``."""
    return bool(_is_func_wrapped(x) or is_legacy_batched(x))


def is_followed(x: Any) -> bool:
    """Whether a derivative, a transform or the class of ``x`` has to know what is done with it."""
    return bool(
        in_func_transform() or is_wrapped(x) or has_derivative(x) or x.is_meta or _gives_own_meaning(x)
    )
