"""The short way for a tensor that needs a gradient, or is under a transform of ``torch.func``.

It stands among an operation's bound calls, so the compiled shortcuts lead straight to it.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch._C import _functorch

from fftgc.arrays import torch_state as state
from fftgc.arrays.adapter import Array
from fftgc.arrays.torch import TO_TORCH
from fftgc.factors import rough_part
from fftgc.interop.torch.autograd import record_again, recorded
from fftgc.interop.torch.func import mapped_again, under_transform
from fftgc.interop.torch.tensors import held_tensors
from fftgc.lifetime.descriptor import Owner
from fftgc.run.bound import Call
from fftgc.run.operands import Operand
from fftgc.run.operation import Operation
from fftgc.run.operator import Operator
from fftgc.transform.fourier import Fourier, RealFourier

# Up to this many points and elements, torch.fft takes less time on the host than autograd needs to
# record a call of Python code. With a prime factor above 13 it is slower, and less accurate.
_LONGEST_TINY, _MOST_TINY = 1024, 8192


def _left_to_torch(op: Operation) -> dict[float, tuple[Callable[..., Array], tuple[Any, ...]]]:
    """For a tiny transform over the last axes: by scale, torch's own function and its further arguments."""
    shape, steps = op.input.shape, op.transform.steps
    if op.device != "cpu" or op.spec.backend or len(steps) != 1 or not 0 < math.prod(shape) <= _MOST_TINY:
        return {}
    (step,), n = steps, int(op.transform.gain)
    trailing = (len(shape) - 1,), (len(shape) - 2, len(shape) - 1)
    if not isinstance(step, Fourier | RealFourier) or step.dims not in trailing:
        return {}
    if n > _LONGEST_TINY or rough_part(n, 13) > 1 or (isinstance(step, RealFourier) and step.weight):
        return {}
    name = "i" * step.backward + ("fft" if isinstance(step, Fourier) else "rfft")
    lengths = (op.output if step.backward else op.input).shape[-len(step.dims) :]
    function = getattr(torch.fft, name if len(lengths) == 1 else f"{name}2")
    axes = (n, -1) if len(lengths) == 1 else (lengths, (-2, -1))
    usual, other = (1 / n, 1.0) if step.backward else (1.0, 1 / n)
    return {
        1 / math.sqrt(n): (function, (*axes, "ortho")),
        other: (function, (*axes, "forward")),
        usual: (function, axes[:1] if name == "irfft" else ()),
    }


def interceptor(op: Operation) -> Call:
    """For a linear operation. It declines whatever is unusual."""
    shape, device, dtype = op.input.shape, torch.device(op.device), TO_TORCH[op.input.dtype]
    real_dtype, theirs, plain_types = dtype.to_real(), _left_to_torch(op), state.PLAIN_TYPES
    is_grad_enabled, in_func_transform = torch.is_grad_enabled, state.in_func_transform
    is_compiling, is_unwatched, is_wrapped = state.is_compiling, state.is_unwatched, state.is_wrapped

    def call(
        x: Any, out: Any, scale: Any, owner: Owner | None, operands: tuple[Operand, ...]
    ) -> Array | None:
        if type(x) not in plain_types or out is not None:
            return None
        is_mapped = in_func_transform()
        is_learned = x.requires_grad or (operands and any(map(_is_learned, operands)))
        if not (is_mapped or (is_learned and is_grad_enabled())):
            return None
        is_usual = not (theirs or operands or is_mapped or x.is_nested) and is_unwatched()
        if is_usual and (y := record_again(x, op, scale, owner)) is not None:
            return y
        try:
            if x.shape != shape:
                return None
        except RuntimeError:  # it is nested
            return None
        if (
            scale in theirs
            and x.is_cpu
            and x.is_contiguous()
            and (not is_mapped or _with_its_batches(x) <= _MOST_TINY)
        ):
            function, arguments = theirs[scale]
            if (found := x.dtype) is dtype:
                return function(x, *arguments)
            if found is real_dtype:
                return function(x, *arguments).resolve_conj()  # torch's ifft of real input is lazy
        if (
            is_mapped
            and not (operands or is_compiling())
            and (y := mapped_again(op, x, scale, owner)) is not None
        ):
            return y
        if x.device != device:
            return None
        operator = Operator(op, scale, operands, False, None if owner is None else owner())
        if is_mapped or not is_unwatched():
            if is_compiling() or not is_mapped or state.has_mode():
                return None
            for each in operands:
                each.check()
            return under_transform(operator, x)
        tensors = held_tensors(operator)
        if is_wrapped(x) or any(type(w) not in plain_types or is_wrapped(w) for w in tensors.values()):
            return None
        return recorded(operator, x, tensors, Operator.__call__)

    return call


def _is_learned(operand: Operand) -> bool:
    return getattr(operand.original.array, "requires_grad", False)


def _with_its_batches(x: Array) -> int:
    """Its number of elements, counting those that ``vmap`` hides."""
    while _functorch.is_functorch_wrapped_tensor(x):
        x = _functorch.get_unwrapped(x)
    return int(x.numel())
