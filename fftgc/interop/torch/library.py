"""The operator ``torch.ops.fftgc.transform``, with its rules.

It applies any chain of steps to ``x``, with ``arrays`` as the operands, and gives a new contiguous tensor.
"""

from collections.abc import Hashable
from typing import Any

import torch

from fftgc.arrays import adapter_of
from fftgc.arrays import torch_state as state
from fftgc.arrays.adapter import Array
from fftgc.interop.torch.autograd import recorded
from fftgc.interop.torch.description import describe, described, rows_in
from fftgc.interop.torch.direct import computed, result_dtype
from fftgc.interop.torch.func import mapped
from fftgc.interop.torch.tensors import as_tensor, held
from fftgc.layout import Shape
from fftgc.plans import formats
from fftgc.run import arguments
from fftgc.run.batches import batch_operator, may_be_batched
from fftgc.run.operation import Operation, operation, recalled
from fftgc.run.operator import Operator

# With "Tensor?[]" for "Tensor[]", torch.autograd's ``vectorize=True`` can loop over a batch.
_SCHEMA = "transform(Tensor x, Tensor?[] arrays, str description, SymInt[] sizes, Scalar scale) -> Tensor"
_library = torch.library.Library("fftgc", "DEF")
_operations: dict[Hashable, Operation] = {}  # by the arguments that describe them


def register() -> None:
    is_recent = torch.__version__ >= "2.5"  # which brought tags for layouts, and rules for vmap
    layouts = [torch.Tag.flexible_layout] if is_recent else []
    _library.define(_SCHEMA, tags=(torch.Tag.pt2_compliant_tag, *layouts))
    _library.impl("transform", _real, "CompositeExplicitAutograd")
    # torch.library.register_autograd would give neither forward mode nor torch.func's derivatives.
    _library.impl("transform", _autograd, "Autograd", with_keyset=True)
    torch.library.register_fake("fftgc::transform", _fake, lib=_library)
    if is_recent:
        torch.library.register_vmap("fftgc::transform", _vmap, lib=_library)


def dispatched(operator: Operator, x: Array) -> Array:
    """The result, by way of torch's dispatcher."""
    op, rows = operator.op, tuple([each.rows for each in operator.operands])
    arrays = [as_tensor(each, op.device) for each in operator.operands]
    text, sizes = op.memoised(("description", rows), lambda: describe(op.spec, rows))
    return torch.ops.fftgc.transform.default(x, arrays, text, sizes, operator.scale)


def _operator(
    shape: Shape, x: Array, arrays: list[Array], text: str, sizes: list[Any], scale: Any
) -> Operator:
    """For an input like ``x``, but of that shape."""
    operands = tuple([held(each, rows) for each, rows in zip(arrays, rows_in(text), strict=True)])
    key: Hashable = text, tuple(sizes), shape, x.device
    if (op := recalled(_operations, key)) is None:
        op = operation(described(text, sizes, tuple(shape), adapter_of("torch").device(x)))
        op.remember(_operations, key, op)
    return Operator(op, float(scale) if type(scale) is int else scale, operands)


def _real(x: Array, arrays: list[Array], text: str, sizes: list[int], scale: complex) -> Array:
    adapter = adapter_of("torch")
    x, arrays = _unfollowed(x), [_unfollowed(each) for each in arrays]
    if not arrays and may_be_batched(adapter, x) and x.is_contiguous() and state.is_plain(x):
        key = text, tuple(sizes), scale
        if shared := batch_operator(key, adapter, x, lambda x: _operator(x.shape, x, [], text, sizes, scale)):
            return _leaving_no_work_area(shared, shared(x))
    operator = _operator(x.shape, x, arrays, text, sizes, scale)
    op = operator.op
    if arrays:
        kinds = tuple([(each.shape, each.dtype) for each in arrays]), tuple(rows_in(text))
        op.memoised(("operands", kinds), lambda: formats.check_operands(op.transform, operator.operands))
    out = None if x.is_contiguous() else x.new_empty(op.output.shape, dtype=result_dtype(op, x))
    result = operator.quickly(x, out)
    if result is None:
        arguments.check_input(op.input, op.device, adapter, x)
        result = computed(operator, x, out)
    return _leaving_no_work_area(operator, result)


def _unfollowed(x: Array) -> Array:
    return x.detach() if x.requires_grad else x


def _leaving_no_work_area(operator: Operator, result: Array) -> Array:
    """torch keeps what a captured graph has allocated, and Inductor lets only results outlive the capture."""
    if result.is_cuda and torch.cuda.is_current_stream_capturing():
        operator.op.allocator.store.drop_work_areas(adapter_of("torch").queue(result).capture)
    return result


def _fake(x: Array, arrays: list[Array], text: str, sizes: list[Any], scale: Any) -> Array:
    for each in arrays:
        if each.device != x.device and not x.is_meta:
            raise TypeError(
                f"the plan multiplies by a tensor on {each.device}, and the input is on {x.device}"
            )
    op = _operator(x.shape, x, arrays, text, sizes, scale).op
    return x.new_empty(op.output.shape, dtype=result_dtype(op, x))


def _autograd(keys: Any, x: Array, arrays: list[Array], *others: Any) -> Array:
    def below_autograd(*unused: Any) -> Array:
        with torch._C._AutoDispatchBelowAutograd():
            redispatch = torch.ops.fftgc.transform.default.redispatch
            return redispatch(keys & torch._C._after_autograd_keyset, x, arrays, *others)

    def with_outer_levels(*unused: Any) -> Array:
        """A node's forward pass turns differentiation off, which outer levels of torch.func still need."""
        with state.differentiating(*modes):
            return below_autograd()

    if not any(map(state.has_derivative, [x, *arrays])):
        return below_autograd()
    modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
    run = with_outer_levels if state.in_func_transform() else below_autograd
    return recorded(_operator(x.shape, x, arrays, *others), x, dict(enumerate(arrays)), run, dispatched)


def _vmap(info: Any, axes: tuple[Any, ...], x: Array, arrays: list[Array], *others: Any) -> tuple[Array, int]:
    shape = tuple([n for axis, n in enumerate(x.shape) if axis != axes[0]])
    varying = {place: axis for place, axis in enumerate(axes[1]) if axis is not None}
    return mapped(_operator(shape, x, arrays, *others), x, axes[0], varying, dispatched), 0
