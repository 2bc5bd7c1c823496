"""Describes a kind of tensor to tensors.cpp, which tests for it in a fraction of the time that Python takes.

It uses the guards with which torch's compiled graphs check their inputs. Besides the layout, a guard compares
the dispatch keys of the tensor and of the thread. Those say whether the tensor is wrapped, lazily conjugated
or otherwise special, and whether ``torch.func`` or ``torch.jit`` is at work. A guard may fail a tensor that
would do, such as one from inference mode, so Python has the last word on those.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch

from fftgc.arrays import torch_state as state
from fftgc.compiled import shortcuts
from fftgc.layout import Layout

Guards = tuple[Callable[[Any], bool], ...]  # a tensor must pass one of them


class Kind(NamedTuple):
    """The guards are given for each of ``types``, with autograd off and on."""

    without_grad: tuple[Guards, Guards]
    with_grad: tuple[Guards, Guards]
    watchers: tuple[Callable[[], Any], ...] = (
        state.dispatch_modes,
        state.has_function_mode,
    )  # none may be true
    types: tuple[type, type] = state.PLAIN_TYPES
    strided: Any = torch.strided
    forward_mode: Any = torch.autograd.forward_ad
    is_grad_enabled: Callable[[], bool] = torch.is_grad_enabled


def can_guard() -> bool:
    """A guard is made from an example, which no mode or transform may touch."""
    return shortcuts is not None and state.is_unwatched()


def _guards(layout: Layout, examples: Iterable[Any]) -> Guards:
    pairs = zip(layout.shape, layout.strides, strict=True)
    sizes, strides = (
        list(layout.shape),
        [None if n == 1 else each // layout.dtype.itemsize for n, each in pairs],
    )
    make = torch._C._dynamo.guards.TensorGuards
    return tuple(
        [make(each, dynamic_dims_sizes=[sizes], dynamic_dims_strides=[strides]).check for each in examples]
    )


def learned(layout: Layout, dtypes: Iterable[Any], device: Any) -> Kind:
    """The tensors with this layout whose transform autograd records, in any of the dtypes."""
    tensors = [torch.empty(0, dtype=each, device=device, requires_grad=True) for each in dtypes]
    return Kind(((), ()), (_guards(layout, tensors), _guards(layout, map(torch.nn.Parameter, tensors))))


def plain(layout: Layout, dtype: Any, device: Any) -> Kind:
    """The tensors with this layout that pass ``state.is_plain``."""
    learns = dtype.is_floating_point or dtype.is_complex
    tensors, parameters = learned(layout, [dtype] * learns, device).with_grad
    constants = _guards(layout, [torch.empty(0, dtype=dtype, device=device)])
    return Kind((tensors + constants, parameters), (constants, ()))
