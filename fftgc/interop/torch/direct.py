"""Runs an operator on the memory of tensors, when nothing in torch has to know."""

from typing import Any

import numpy as np
import torch

from fftgc.arrays import adapter_of
from fftgc.arrays import torch_state as state
from fftgc.arrays.adapter import Array
from fftgc.arrays.torch import NO_MEMORY, TO_TORCH
from fftgc.run.operation import Operation, operation
from fftgc.run.operator import Operator
from fftgc.transform.maps import Gather
from fftgc.transform.views import Into

_HALVES = torch.float16, torch.bfloat16


def gives_half(op: Operation, x: Array) -> bool:
    return op.spec.keeps_half and x.dtype in _HALVES and op.output.dtype == np.float32


def result_dtype(op: Operation, x: Array) -> Any:
    return x.dtype if gives_half(op, x) else TO_TORCH[op.output.dtype]


def computed(operator: Operator, x: Array, out: Any) -> Array:
    """The arrays have been checked."""
    op, adapter = operator.op, adapter_of("torch")
    if out is not None and state.is_pending(out):
        return out.copy_(computed(operator, x, None))
    if gives_half(op, x):
        last_pass_rounds = x.is_cuda and op.memoised("writes once", lambda: _writes_once(op))
        if not last_pass_rounds:
            single = operation(op.spec._replace(keeps_half=False))
            result = computed(operator.but(single), x, None)
            return result.to(x.dtype) if out is None else out.copy_(result)
        out = x.new_empty(op.output.shape) if out is None else out
    if out is None:
        return operator.run(adapter, adapter.readable(x), None)
    if state.lacks_memory(out):
        raise TypeError(NO_MEMORY)
    if out.is_inference() and not torch.is_inference_mode_enabled():
        raise ValueError("an inference tensor can be written to only in inference mode")
    source = adapter.readable(x)
    operator.run(adapter, source, source if out is x else out.detach())
    torch.autograd.graph.increment_version(out)
    return out


def _writes_once(op: Operation) -> bool:
    """Whether no sum is ever kept in the result, where each of its terms would be rounded."""
    return not any(
        step.adds() if isinstance(step, Gather) else step.output(x).nbytes < x.nbytes
        for step, x in op.transform.primitives
        if isinstance(step, Gather | Into)
    )
