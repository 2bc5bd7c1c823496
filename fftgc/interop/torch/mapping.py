"""``vmap``: one transform with one more axis."""

from collections.abc import Sequence

from torch._C import _functorch

from fftgc.arrays.adapter import Array
from fftgc.interop.torch.derivatives import Run
from fftgc.interop.torch.tensors import held_tensors, holding
from fftgc.run.operation import Operation
from fftgc.run.operator import Operator
from fftgc.transform.batching import batched

_VMAP = _functorch.TransformType.Vmap


def mapped(operator: Operator, x: Array, axis: int | None, axes: Sequence[int | None], run: Run) -> Array:
    """The results for a batch, along the first axis.

    The batch lies along ``axis`` of ``x``, and along ``axes`` of the operands. None stands for no such axis.
    """
    op, varying = operator.op, tuple([each is not None for each in axes])
    if any(varying):
        tensors = [(at, w.movedim(axes[at], 0)) for at, w in held_tensors(operator).items() if varying[at]]
        operator = holding(operator, tensors)
        if axis is None:
            x = x.expand(tensors[0][1].shape[0], *x.shape)
    if axis:
        x = x.movedim(axis, 0)
    size = x.shape[0]

    def make() -> Operation:
        return op.of(batched(op.transform, size, varying))

    whole = op.related(("batched", size, varying), make) if type(size) is int else make()
    if len(whole.input.shape) > x.ndim:
        x = x.reshape(whole.input.shape)
    y = run(Operator(whole, operator.scale, operator.operands, False, operator.descriptor), x)
    return y if y.ndim == len(op.output.shape) + 1 else y.reshape(size, *op.output.shape)


def vmap_level() -> int | None:
    """That of the innermost transform, if it is a ``vmap``."""
    innermost = _functorch.peek_interpreter_stack()
    return int(innermost.level()) if innermost is not None and innermost.key() == _VMAP else None


def under_vmap(operator: Operator, x: Array, level: int) -> Array:
    """What torch does around an operator's rule for ``vmap``, in a tenth of its time."""
    x, axis = _functorch._unwrap_batched(x, level)
    axes: list[int | None] = [None] * len(operator.operands)
    if axes:
        tensors = held_tensors(operator)
        for place, tensor in tensors.items():
            tensors[place], axes[place] = _functorch._unwrap_batched(tensor, level)
        operator = holding(operator, tensors.items())
    layer = _functorch.pop_dynamic_layer_stack()
    try:
        if axis is None and all(each is None for each in axes):
            return operator(x)
        y = mapped(operator, x, axis, axes, Operator.__call__)
    finally:
        _functorch.push_dynamic_layer_stack(layer)
    return _functorch._add_batch_dim(y, 0, level)
