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
from fftgc.arrays.torch_guards import Kind
from fftgc.compiled import shortcuts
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

Operands = tuple[Operand, ...]

# Up to this many elements, torch.fft takes less time on the host than autograd needs to record a call of
# Python code. With a prime factor above 13 it is slower, and less accurate.
_MOST_TINY = 512


def _left_to_torch(op: Operation) -> dict[float, tuple[Callable[..., Array], tuple[Any, ...]]]:
    """For a tiny transform over the last axes: by scale, torch's own function and its further arguments."""
    shape, steps = op.input.shape, op.transform.steps
    if op.device != "cpu" or op.spec.backend or len(steps) != 1 or not 0 < math.prod(shape) <= _MOST_TINY:
        return {}
    (step,), n = steps, int(op.transform.gain)
    trailing = (len(shape) - 1,), (len(shape) - 2, len(shape) - 1)
    if not isinstance(step, Fourier | RealFourier) or step.dims not in trailing:
        return {}
    if rough_part(n, 13) > 1 or (isinstance(step, RealFourier) and step.weight):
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
    real_dtype, theirs = dtype.to_real(), _left_to_torch(op)
    # Compiled code takes these to torch's function if there is one, which minds the modes by itself.
    # Otherwise it takes them to ``record_again``.
    usual = Kind(minds_modes=not theirs)

    def operator_with(scale: Any, owner: Owner | None, operands: Operands) -> Operator:
        return Operator(op, scale, operands, False, None if owner is None else owner())

    def by_torch(x: Array, scale: Any) -> Array | None:
        if not (scale in theirs and x.is_cpu and x.is_contiguous() and _with_its_batches(x) <= _MOST_TINY):
            return None
        if x.dtype not in (dtype, real_dtype):
            return None
        function, arguments = theirs[scale]
        if (y := function(x, *arguments)).is_conj():  # torch's ifft of real input is lazy
            return y.resolve_conj()
        usual.admit(x)
        return y

    def mapped(x: Array, scale: Any, owner: Owner | None, operands: Operands) -> Array | None:
        if state.is_compiling():
            return None
        if not operands and (y := mapped_again(op, x, scale, owner)) is not None:
            return y
        if x.device != device or state.has_mode():
            return None
        for each in operands:
            each.check()
        return under_transform(operator_with(scale, owner, operands), x)

    def learned(x: Array, scale: Any, owner: Owner | None, operands: Operands) -> Array | None:
        if not state.is_unwatched() or x.device != device:
            return None
        if not operands and (y := record_again(x, op, scale, owner)) is not None:
            if not theirs:
                usual.admit(x)
            return y
        operator = operator_with(scale, owner, operands)
        tensors = held_tensors(operator)
        if any(
            type(each) not in state.PLAIN_TYPES or state.is_wrapped(each) for each in (x, *tensors.values())
        ):
            return None
        return recorded(operator, x, tensors, Operator.__call__)

    def call(x: Any, out: Any, scale: Any, owner: Owner | None, operands: Operands) -> Array | None:
        if type(x) not in state.PLAIN_TYPES or out is not None:
            return None
        if state.in_func_transform():
            way = mapped
        elif (x.requires_grad or (operands and any(map(_is_learned, operands)))) and torch.is_grad_enabled():
            way = learned
        else:
            return None
        if x.is_nested or x.shape != shape:
            return None
        return y if theirs and (y := by_torch(x, scale)) is not None else way(x, scale, owner, operands)

    return shortcuts.tensor_interceptor(usual, theirs, record_again, op, call) if shortcuts else call


def _is_learned(operand: Operand) -> bool:
    return getattr(operand.original.array, "requires_grad", False)


def _with_its_batches(x: Array) -> int:
    """Its number of elements, counting those that ``vmap`` hides."""
    while _functorch.is_functorch_wrapped_tensor(x):
        x = _functorch.get_unwrapped(x)
    return int(x.numel())
