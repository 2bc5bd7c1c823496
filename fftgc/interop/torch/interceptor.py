"""The short way for a tensor that needs a gradient, or is under ``vmap``, once such a call has been checked.

It stands among an operation's bound calls, so the compiled shortcuts lead straight to it.
"""

import math
from collections.abc import Callable
from typing import Any

import torch

from fftgc.arrays import torch_state as state
from fftgc.arrays.adapter import Array
from fftgc.interop.torch.derivatives import record
from fftgc.interop.torch.mapping import under_vmap, vmap_level
from fftgc.lifetime.descriptor import Owner
from fftgc.run.bound import Call
from fftgc.run.operands import Held, Operand
from fftgc.run.operation import Operation
from fftgc.run.operator import Operator
from fftgc.transform.fourier import Fourier, RealFourier

# Up to these sizes, torch.fft takes less time on the host than autograd needs to record Python code.
_LONGEST_TINY, _MOST_TINY = 256, 2048


def _left_to_torch(op: Operation) -> dict[float, Callable[[Array], Array]]:
    """For a tiny transform of rows, torch's own function for each scale that it can apply."""
    shape, steps = op.input.shape, op.transform.steps
    if op.device != "cpu" or op.spec.backend or len(steps) != 1 or not 0 < math.prod(shape) <= _MOST_TINY:
        return {}
    (step,) = steps
    if not isinstance(step, Fourier | RealFourier) or step.dims != (len(shape) - 1,):
        return {}
    n = int(op.transform.gain)
    if n > _LONGEST_TINY or (isinstance(step, RealFourier) and step.weight):
        return {}
    names = ("fft", "ifft") if isinstance(step, Fourier) else ("rfft", "irfft")
    function = getattr(torch.fft, names[step.backward])
    unscaled, scaled = ("forward", None) if step.backward else (None, "forward")
    norms = {1 / math.sqrt(n): "ortho", 1 / n: scaled, 1.0: unscaled}

    def with_norm(norm: str | None) -> Callable[[Array], Array]:
        return lambda x: function(x, n, -1, norm)

    return {scale: with_norm(norm) for scale, norm in norms.items()}


def interceptor(op: Operation) -> Call:
    """For a linear operation. It declines whatever is unusual."""
    shape, device, dtype = op.input.shape, torch.device(op.device), getattr(torch, op.input.dtype.name)
    theirs, plain_types = _left_to_torch(op), state.PLAIN_TYPES
    is_grad_enabled, is_unwatched, is_wrapped = torch.is_grad_enabled, state.is_unwatched, state.is_wrapped
    dtypes = dtype, dtype.to_real()
    run = Operator.__call__

    def call(
        x: Any, out: Any, scale: Any, owner: Owner | None, operands: tuple[Operand, ...]
    ) -> Array | None:
        if out is not None or type(x) not in plain_types or state.is_compiling():
            return None
        is_recorded = x.requires_grad and is_grad_enabled()
        if not (is_recorded or is_wrapped(x)) or x.is_nested or x.shape != shape or x.device != device:
            return None
        if scale in theirs and x.dtype in dtypes and x.is_contiguous() and is_unwatched():
            return theirs[scale](x)
        if operands and any(type(each) is Held for each in operands):
            return None
        operator = Operator(op, scale, operands, False, None if owner is None else owner())
        if is_unwatched():
            return None if is_wrapped(x) else record(x, operator, run)
        level = vmap_level()
        return None if level is None or state.is_tracing() else under_vmap(operator, x, level)

    return call
