"""Decides which way a call on a tensor goes: directly, into autograd's graph, or through torch's operator."""

from typing import Any, TypeGuard

import numpy as np
import torch

from fftgc.arrays import torch_state as state
from fftgc.arrays.adapter import Array
from fftgc.arrays.torch import TorchAdapter
from fftgc.interop.torch.derivatives import in_parts, is_squared, record
from fftgc.interop.torch.direct import computed, gives_half
from fftgc.interop.torch.interceptor import interceptor
from fftgc.interop.torch.library import dispatched
from fftgc.interop.torch.mapping import under_vmap, vmap_level
from fftgc.interop.torch.tensors import held_tensors
from fftgc.run import arguments
from fftgc.run.operands import Held, Operand
from fftgc.run.operator import Operator
from fftgc.untraced import untraced


class AutogradAdapter(TorchAdapter):
    @untraced
    def intercept(self, operator: Operator, x: Array, out: Any) -> Array:
        if state.is_jit_tracing():
            raise TypeError("torch.jit.trace cannot record an fftgc transform; use torch.export")
        if operator.inplace:
            out = x
        self._check(operator, x, out)
        tensors = [x, *held_tensors(operator).values()] + [out] * (out is not None)
        if not state.is_tracing() and not any(map(state.is_followed, tensors)):
            return computed(operator, x, out)
        result = _followed(operator.out_of_place(), x, tensors)
        return result if out is None else out.copy_(result)  # so torch applies its own rules for writes

    def _check(self, operator: Operator, x: Array, out: Any) -> None:
        op = operator.op
        if out is None or not gives_half(op, x):
            operator.check(self, x, x, out)
            return
        operator.check(self, x, x, None)
        arguments.checked_out(self, x, out, op.output.shape, np.dtype(np.float16), "out")
        if out.dtype is not x.dtype:
            raise TypeError(f"out must have dtype {x.dtype}; got {out.dtype}")


def _followed(operator: Operator, x: Array, tensors: list[Array]) -> Array:
    """A new result, for a call that autograd, a transform, a tracer or a subclass has to know of."""
    if state.is_recording():
        return dispatched(operator, x)
    if (level := vmap_level()) is not None and not state.is_tracing():
        result = under_vmap(operator, x, level)
    elif state.in_func_transform() or any(map(state.is_wrapped, tensors)):
        return dispatched(operator, x)
    elif any(map(state.has_derivative, tensors)):
        # A mode that only watches also gets this node, since checkpointing needs the same one without it.
        result = _recorded(operator, x)
    else:
        return dispatched(operator, x)
    op = operator.op
    if operator.runs is op and not is_squared(op):
        op.interceptor = op.interceptor or interceptor(op)
        op.try_first(op.interceptor)
    return result


def _recorded(operator: Operator, x: Array) -> Array:
    if any(map(_is_foreign, operator.operands)):
        # torch notices if a tensor changes before the backward pass, but not if another kind of array does.
        operands = [each.copied({}) if _is_foreign(each) else each for each in operator.operands]
        operator = Operator(operator.op, operator.scale, tuple(operands), False, operator.descriptor)
    if (result := in_parts(operator, x, Operator.__call__)) is not None:
        return result
    return record(x, operator, Operator.__call__, *held_tensors(operator).values())


def _is_foreign(operand: Operand) -> TypeGuard[Held]:
    return isinstance(operand, Held) and not isinstance(operand.original.array, torch.Tensor)
