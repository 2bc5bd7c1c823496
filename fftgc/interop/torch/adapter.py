"""Decides which way a call on a tensor goes: directly, into autograd's graph, or through torch's operator."""

from typing import Any

import numpy as np
import torch

from fftgc.arrays import torch_state as state
from fftgc.arrays.adapter import Array
from fftgc.arrays.torch import TorchAdapter
from fftgc.errors import OutOfMemoryError
from fftgc.interop.torch.autograd import record_with_operand, recorded
from fftgc.interop.torch.derivatives import is_squared, with_torchs_product
from fftgc.interop.torch.direct import computed, gives_half
from fftgc.interop.torch.distributed import by_shards, is_distributed
from fftgc.interop.torch.func import under_transform
from fftgc.interop.torch.interceptor import interceptor
from fftgc.interop.torch.library import dispatched
from fftgc.interop.torch.tensors import held_tensors
from fftgc.run import arguments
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
        if not state.has_mode() and not any(map(state.is_followed, tensors)):
            return computed(operator, x, out)
        result = _followed(operator.out_of_place(), x, tensors)
        return result if out is None else out.copy_(result)  # so torch applies its own rules for writes

    def with_learned_operand(
        self, operator: Operator, x: Array, making: Operator, source: Array
    ) -> Array | None:
        if not (type(source) in state.PLAIN_TYPES and source.requires_grad and torch.is_grad_enabled()):
            return None
        if type(x) not in state.PLAIN_TYPES or not state.is_unwatched():
            return None
        # No bound call takes such an x. A bare transform may be left to torch.fft, which saves other tensors.
        if state.is_pending(x) or gives_half(operator.op, x) or len(making.op.transform.steps) == 1:
            return None
        try:
            return record_with_operand(x, source, operator, making)[0]
        except OutOfMemoryError:  # the usual way names what both transforms need
            return None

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
    if any(map(is_distributed, tensors)):
        return by_shards(operator, tensors)
    if state.is_recording():
        return dispatched(operator, x)
    op = operator.op
    if operator.runs is op and not is_squared(op):
        call = op.interceptor = op.interceptor or interceptor(op)  # which ``op`` may forget during the call
        result = call(x, None, operator.scale, operator.owner, operator.operands)
        if result is not None:
            op.try_first(call)
            return result
    if state.in_func_transform():
        result = None if state.has_mode() else under_transform(operator, x)
        return dispatched(operator, x) if result is None else result
    for place, tensor in held_tensors(operator).items():
        if state.is_legacy_batched(tensor):  # by autograd's vectorize=True, which cannot look into a list
            return with_torchs_product(operator, x, place)
    if any(map(state.is_wrapped, tensors)):
        return dispatched(operator, x)
    # A mode that only watches gets the usual node, since checkpointing needs the same one without the mode.
    if any(map(state.has_derivative, tensors)):
        return recorded(operator, x, held_tensors(operator), Operator.__call__)
    return dispatched(operator, x)
