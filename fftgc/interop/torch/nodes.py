"""The functions that ``torch.compile`` puts into its graph unread. It then traces them as ``make_fx`` would.

Marking them loads the compiler, which takes seconds. So this module is imported only while it is at work.
"""

from typing import Any

import torch

from fftgc.arrays.adapter import Array
from fftgc.arrays.torch import TO_TORCH
from fftgc.interop.torch.notes import Note, called, replayed


@torch.compiler.allow_in_graph
def one_shot(name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Array:
    return called(name, args, options)


@torch.compiler.allow_in_graph
def apply_plan(note: Note, x: Array, out: Any) -> Array:
    return replayed(note)(x, out)


@torch.compiler.allow_in_graph
def outline(note: Note) -> tuple[Array, ...]:
    """Tensors like the plan's input and its output, and one whose shape is the plan's ``dims``."""
    op = replayed(note).op
    signals = op.input, op.output, (op.dims, op.input.dtype)
    return tuple(
        [torch.empty((), dtype=TO_TORCH[dtype], device=op.device).expand(shape) for shape, dtype in signals]
    )
