"""Puts a call into autograd's graph."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from torch._C import _functorch
from torch.autograd import forward_ad

from fftgc.arrays.adapter import Array
from fftgc.interop.torch.derivatives import (
    Run,
    gradients,
    in_parts,
    input_gradient,
    operand_tangent,
    to_source,
    way_back,
)
from fftgc.interop.torch.tensors import held, holding
from fftgc.lifetime.descriptor import Owner
from fftgc.run.operands import Held
from fftgc.run.operation import Operation
from fftgc.run.operator import Operator

_NOTHING = torch.empty(0, device="meta")


def _as_output(result: Array) -> Array:
    """autograd lets nobody change a view that a node has made."""
    return result.detach() if result._is_view() else result


class Transformed(torch.autograd.Function):
    """The node. ``run`` computes its result, and ``tensors`` are the operands in those ``places``."""

    @staticmethod
    def forward(
        ctx: Any, x: Array, operator: Operator, run: Run, places: Sequence[int], *tensors: Array
    ) -> Array:
        result = run(operator, x)
        if tensors:
            # The node must have them only as saved tensors, which autograd checks, frees and lets hooks pack.
            operator = holding(operator, dict.fromkeys(places, _NOTHING))
            ctx.save_for_backward(x if any(ctx.needs_input_grad[4:]) else None, *tensors)
            ctx.save_for_forward(x, *tensors)
            ctx.set_materialize_grads(False)
        ctx.call = operator, places, not x.is_complex()
        return _as_output(result)

    @staticmethod
    def backward(ctx: Any, gradient: Array) -> tuple[Array, ...]:
        operator, places, is_real = ctx.call
        if not places:
            return input_gradient(operator, is_real, gradient), None, None, None
        needs = ctx.needs_input_grad
        if gradient is None:
            return (None,) * len(needs)
        x, *tensors = ctx.saved_tensors
        operator = holding(operator, dict(zip(places, tensors, strict=True)))
        if x is None:
            return input_gradient(operator, is_real, gradient), *(None,) * (len(needs) - 1)
        first, others = gradients(operator, x, gradient, list(compress(places, needs[4:])), needs[0])
        return first, None, None, None, *map(others.get, places)

    @staticmethod
    def jvp(ctx: Any, tangent: Array, *others: Array) -> Array:
        operator, places, _ = ctx.call
        # torch has turned forward mode off, though an enclosing ``jvp`` has to follow this too.
        with forward_ad._set_fwd_grad_enabled(True):
            if not places:
                return operator(tangent)
            x, *tensors = (forward_ad.unpack_dual(each).primal for each in ctx.saved_tensors)
            operator = holding(operator, dict(zip(places, tensors, strict=True)))
            terms = [] if tangent is None else [operator(tangent)]
            for place, each in zip(places, others[3:], strict=True):
                if each is not None:
                    terms.append(operand_tangent(operator, place, x, each))
            return sum(terms[1:], terms[0])


class Repeated(torch.autograd.Function):
    """The node for an operation without operands, if one of its bound calls knows ``x``. Else it gives None.

    A bound call checks all that matters, so nothing has to be checked twice.
    """

    @staticmethod
    def forward(ctx: Any, x: Array, op: Operation, scale: complex, owner: Owner | None) -> Array | None:
        for call in op.calls:
            if call is not op.interceptor and (result := call(x, None, scale, owner, ())) is not None:
                ctx.call = op, scale, owner and owner(), not x.is_complex()
                return _as_output(result)
        return None

    @staticmethod
    def backward(ctx: Any, gradient: Array) -> tuple[Array, ...]:
        op, scale, descriptor, is_real = ctx.call
        if type(scale) is float:
            for call in way_back(op, is_real).calls:
                if (result := call(gradient, None, scale, descriptor and descriptor._owner, ())) is not None:
                    return result, None, None, None
        return input_gradient(Operator(op, scale, (), False, descriptor), is_real, gradient), None, None, None


class RepeatedWithOperand(torch.autograd.Function):
    """Likewise for a one-shot and the transform that makes its operand, which would otherwise be two nodes.

    It saves just what those would, since checkpointing may take one way first and then the other. So the
    operand is a second result, through which higher derivatives reach its source. ``making`` has no scale.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Array, source: Array, operator: Operator, making: Operator
    ) -> tuple[Array, Array]:
        if (operand := making.quickly(source, None)) is None:
            return None, None
        if (result := operator.but(operands=(held(operand),)).quickly(x, None)) is None:
            return None, None
        ctx.save_for_backward(x, operand)
        ctx.set_materialize_grads(False)
        ctx.call = operator, making, not source.is_complex()
        return _as_output(result), operand

    @staticmethod
    def backward(ctx: Any, gradient: Array, of_operand: Array) -> tuple[Array, ...]:
        operator, making, is_real = ctx.call
        of_input = None
        if gradient is not None:
            x, operand = ctx.saved_tensors
            operator = operator.but(operands=(held(operand),))
            joined = to_source(operator.op, way_back(making.op, is_real)) if of_operand is None else None
            of_input, found = gradients(operator, x, gradient, (0,), ctx.needs_input_grad[0], joined)
            if joined:
                return of_input, found[0], None, None
            of_operand = found[0] if of_operand is None else found[0] + of_operand
        return (
            of_input,
            None if of_operand is None else input_gradient(making, is_real, of_operand),
            None,
            None,
        )


# ``Function.apply`` without its part in Python, which is for torch.func and as slow as a small transform.
_record, record_again, record_with_operand = (
    super(torch.autograd.Function, node).apply for node in (Transformed, Repeated, RepeatedWithOperand)
)


def recorded(
    operator: Operator, x: Array, tensors: dict[int, Array], run: Run, run_part: Run = Operator.__call__
) -> Array:
    """The result, from one node that calls ``run``, or else from parts. ``tensors`` are the held ones.

    Under torch.func the node is for the innermost level alone, as those of torch's own operators are.
    """
    if len(tensors) < len(operator.operands):
        # torch notices if a tensor changes before the backward pass, but not if another kind of array does.
        operands = [
            each.copied({}) if isinstance(each, Held) and place not in tensors else each
            for place, each in enumerate(operator.operands)
        ]
        operator = operator.but(operands=tuple(operands))
    if (result := in_parts(operator, x, tensors, run_part)) is not None:
        return result
    was_allowed = _functorch.get_single_level_autograd_function_allowed()
    _functorch.set_single_level_autograd_function_allowed(True)
    try:
        return _record(x, operator, run, tuple(tensors), *tensors.values())
    finally:
        _functorch.set_single_level_autograd_function_allowed(was_allowed)
