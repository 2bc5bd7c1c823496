"""Remembers tensors that Python has accepted, so that tensors.cpp can recognise their like much faster.

It uses the guards with which torch's compiled graphs check their inputs. A guard compares the class, the
layout, ``requires_grad``, and the dispatch keys of the tensor and of the thread. Those say whether the tensor
is wrapped, lazily conjugated or otherwise special, and whether ``torch.func`` or ``torch.jit`` is at work.
They also differ under autocast and in inference mode, so one kind may need several guards.
"""

from collections.abc import Callable
from typing import Any

import torch

from fftgc.arrays import torch_state as state

_MOST_GUARDS = 4  # for each setting of autograd


class Kind:
    """tensors.cpp reads its attributes."""

    types, strided = state.PLAIN_TYPES, torch.strided
    forward_mode, is_grad_enabled = torch.autograd.forward_ad, staticmethod(torch.is_grad_enabled)

    def __init__(self, minds_modes: bool = True) -> None:
        # No tensor is recognised while one of these gives a true value.
        self.watchers = (state.dispatch_modes, state.has_function_mode) if minds_modes else ()
        self.guards: tuple[list[Callable[[Any], bool]], ...] = [], []  # with autograd off, and on

    def admit(self, x: Any) -> None:
        """``x`` is dense, and of one of ``types``. Its guard does not keep it alive."""
        if not state.is_unwatched() or len(guards := self.guards[torch.is_grad_enabled()]) >= _MOST_GUARDS:
            return
        strides = [None if n == 1 else each for n, each in zip(x.shape, x.stride(), strict=True)]
        guard = torch._C._dynamo.guards.TensorGuards
        guards.append(guard(x, dynamic_dims_sizes=[list(x.shape)], dynamic_dims_strides=[strides]).check)
