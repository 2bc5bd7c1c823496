"""The transforms of ``torch.func``, a level at a time: a call's tensors are unwrapped, and it is made again.

torch would do the same around the rules of the custom operator, but takes ten times as long over it.
"""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch._C import _functorch

from fftgc.arrays import torch_state as state
from fftgc.arrays.adapter import Array
from fftgc.interop.torch.autograd import recorded
from fftgc.interop.torch.derivatives import Run
from fftgc.interop.torch.tensors import held_tensors, holding
from fftgc.lifetime.descriptor import Owner
from fftgc.run.operation import Operation
from fftgc.run.operator import Operator
from fftgc.transform.batching import batched

_KINDS = _functorch.TransformType
_VMAP, _GRAD, _JVP = _KINDS.Vmap.value, _KINDS.Grad.value, _KINDS.Jvp.value


def under_transform(operator: Operator, x: Array) -> Array | None:
    """The result under the innermost transform, or None if that is ``functionalize``."""
    innermost = _functorch.peek_interpreter_stack()
    kind = innermost.key().value
    if kind == _VMAP:
        return _under_vmap(operator, x, innermost.level())
    return _under_derivative(operator, x, innermost, kind == _JVP) if kind in (_GRAD, _JVP) else None


def _a_level_down(operator: Operator, x: Array) -> Array:
    layer = _functorch.pop_dynamic_layer_stack()
    try:
        return operator(x)
    finally:
        _functorch.push_dynamic_layer_stack(layer)


def _under_vmap(operator: Operator, x: Array, level: int) -> Array:
    x, axis = _functorch._unwrap_batched(_functorch.unwrap_if_dead(x), level)
    axes: dict[int, int] = {}
    if operator.operands:
        tensors = held_tensors(operator)
        for place, tensor in tensors.items():
            tensors[place], along = _functorch._unwrap_batched(_functorch.unwrap_if_dead(tensor), level)
            if along is not None:
                axes[place] = along
        operator = holding(operator, tensors)
    if axis is None and not axes:
        return _a_level_down(operator, x)
    return _functorch._add_batch_dim(mapped(operator, x, axis, axes, _a_level_down), 0, level)


def mapped(operator: Operator, x: Array, axis: int | None, axes: dict[int, int], run: Run) -> Array:
    """The rule for ``vmap``: one transform with a new first axis.

    The batch lies along ``axis`` of ``x`` unless that is None, and along ``axes`` of some operands.
    """
    if axes:
        tensors = {at: operator.operands[at].original.array.movedim(each, 0) for at, each in axes.items()}
        operator = holding(operator, tensors)
        if axis is None:
            x = x.expand(next(iter(tensors.values())).shape[0], *x.shape)
    if axis:
        x = x.movedim(axis, 0)
    op, size = operator.op, x.shape[0]
    whole = _for_batch(op, size, axes)
    if len(whole.input.shape) > x.ndim:
        x = x.reshape(whole.input.shape)
    y = run(operator.but(whole), x)
    return y if y.ndim == len(op.output.shape) + 1 else y.reshape(size, *op.output.shape)


def _for_batch(op: Operation, size: int, varying: Collection[int]) -> Operation:
    def make() -> Operation:
        return op.of(batched(op.transform, size, varying))

    return op.related(("batched", size, *varying), make) if type(size) is int else make()


def mapped_again(op: Operation, x: Array, scale: complex, owner: Owner | None) -> Array | None:
    """The short way for the usual ``vmap``, without operands. None unless a bound call knows the batch."""
    if (
        _functorch.maybe_get_bdim(x) != 0
        or (level := _functorch.maybe_get_level(x)) != _functorch.current_level()
    ):
        return None
    x = _functorch.get_unwrapped(x)
    whole = _for_batch(op, x.shape[0], ())
    if len(whole.output.shape) != len(op.output.shape) + 1:
        return None
    layer = _functorch.pop_dynamic_layer_stack()
    try:
        for call in whole.calls:
            if (y := call(x, None, scale, owner, ())) is not None:
                return _functorch._add_batch_dim(y, 0, level)
    finally:
        _functorch.push_dynamic_layer_stack(layer)
    return None


def _each(function: Callable[[Array], Array], operator: Operator, x: Array) -> tuple[Operator, Array]:
    """With the function applied to the input and to each held tensor."""
    tensors = {place: function(each) for place, each in held_tensors(operator).items()}
    return holding(operator, tensors) if tensors else operator, function(x)


def _under_derivative(operator: Operator, x: Array, innermost: Any, is_forward: bool) -> Array:
    level = innermost.level()
    kind: Any = _functorch.CJvpInterpreterPtr if is_forward else _functorch.CGradInterpreterPtr
    transform = kind(innermost)
    # The enclosing levels differentiate unless that is turned off now, or was when this one began.
    backward = torch.is_grad_enabled() and (is_forward or transform.prevGradMode())
    forward = torch._C._is_fwd_grad_enabled() and (not is_forward or transform.prevFwdGradMode())

    def run(operator: Operator, x: Array) -> Array:
        with state.differentiating(backward, forward):
            y = _a_level_down(*_each(lambda each: _functorch._unwrap_for_grad(each, level), operator, x))
        return _functorch._wrap_for_grad(y, level)

    operator, x = _each(lambda each: transform.lift(_functorch.unwrap_if_dead(each)), operator, x)
    return recorded(operator, x, held_tensors(operator), run)
