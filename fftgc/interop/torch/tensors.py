"""An operator's operands as tensors, which is how torch follows them."""

from typing import Any

import numpy as np
import torch
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.utils._python_dispatch import _disable_current_modes

from fftgc.arrays import adapter_of
from fftgc.arrays.adapter import Array
from fftgc.run.operands import Constant, Held, Operand, Placed
from fftgc.run.operator import Operator


def held(tensor: Array, rows: int = 0) -> Held:
    return Held(Placed(tensor, adapter_of("torch")), rows)


def held_tensors(operator: Operator) -> dict[int, Array]:
    """By their places among the operands."""
    return {
        place: each.original.array
        for place, each in enumerate(operator.operands)
        if type(each) is Held and isinstance(each.original.array, torch.Tensor)
    }


def holding(operator: Operator, tensors: dict[int, Array]) -> Operator:
    """With these in those places, and out of place."""
    operands = list(operator.operands)
    for place, tensor in tensors.items():
        operands[place] = held(tensor, operands[place].rows)
    return operator.but(operands=tuple(operands))


def upload(constant: Constant, device: str) -> Any:
    """Its array on that device. It is made once, and out of the sight of tracers and transforms."""
    adapter = adapter_of("torch")
    with _disable_current_modes(), temporarily_clear_interpreter_stack(), torch.inference_mode(False):
        there = torch.empty(0, device=device)
        return constant.on(adapter, there, adapter.queue(there), None).array


def as_tensor(operand: Operand, device: str) -> Array:
    array = operand.original.array
    if isinstance(operand, Constant):
        array = upload(operand, device)
    elif not isinstance(array, torch.Tensor):
        array = np.array(operand.on_host())
    if not isinstance(array, torch.Tensor):
        return torch.as_tensor(array, device=device)
    # A fake mode takes a real tensor only as a literal, and the user cannot pass a plan's own copy instead.
    mode = torch._guards.detect_fake_mode() if isinstance(operand, Constant) else None
    is_refused = mode is not None and not mode.allow_non_fake_inputs
    return torch.ops.aten.lift_fresh_copy(array) if is_refused else array
