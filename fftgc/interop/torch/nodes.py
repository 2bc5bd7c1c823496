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
def sides(note: Note) -> tuple[Array, ...]:
    """Tensors like the plan's input and its output."""
    op = replayed(note).op
    return tuple(
        [torch.empty((), dtype=TO_TORCH[dtype]).expand(shape) for shape, dtype in (op.input, op.output)]
    )
