"""The derivatives of an operator by its input, and by the tensors that it multiplies by.

Each is again an operator, so it is fused like any other and can itself be differentiated.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from fftgc.arrays.adapter import Array
from fftgc.interop.torch.tensors import held, held_tensors, holding
from fftgc.run.operands import Operand
from fftgc.run.operation import Operation, operation
from fftgc.run.operator import Operator
from fftgc.transform.chain import Transform
from fftgc.transform.factoring import Factored, factored
from fftgc.transform.maps import Convert, Square
from fftgc.transform.products import Multiply, Stretch, Sum

Run = Callable[[Operator, Array], Array]

# A sum of more terms than this is left to torch, which adds them in pairs and so loses fewer digits.
_MOST_TERMS = 64
# A signal that is this many times smaller than the input is kept for the backward pass, not computed again.
_WORTH_KEEPING = 4


class Transformed(torch.autograd.Function):
    """The node in autograd's graph. ``tensors`` are the operator's held ones."""

    @staticmethod
    def forward(ctx: Any, x: Array, operator: Operator, run: Run, *tensors: Array) -> Array:
        result = run(operator, x)
        ctx.is_real = not x.is_complex()
        if tensors:
            # The node must have them only as saved tensors, which autograd checks, frees and lets hooks pack.
            ctx.places = list(held_tensors(operator))
            operator = holding(operator, [(place, _NOTHING) for place in ctx.places])
            ctx.save_for_backward(x if any(ctx.needs_input_grad[3:]) else None, *tensors)
            ctx.save_for_forward(x, *tensors)
            ctx.set_materialize_grads(False)
        ctx.operator = operator
        return result.detach() if result._is_view() else result  # autograd lets nobody change such a view

    @staticmethod
    def backward(ctx: Any, gradient: Array) -> tuple[Array, ...]:
        needs = ctx.needs_input_grad
        if len(needs) == 3:
            return _input_gradient(ctx.operator, ctx.is_real, gradient), None, None
        if gradient is None:
            return (None,) * len(needs)
        x, *tensors = ctx.saved_tensors
        operator = holding(ctx.operator, zip(ctx.places, tensors, strict=True))
        others = [
            _operand_gradient(operator, place, x, gradient) if is_needed else None
            for place, is_needed in zip(ctx.places, needs[3:], strict=True)
        ]
        return _input_gradient(operator, ctx.is_real, gradient) if needs[0] else None, None, None, *others

    @staticmethod
    def jvp(ctx: Any, tangent: Array, _operator: None, _run: None, *tangents: Array) -> Array:
        # torch has turned forward mode off, though an enclosing ``jvp`` has to follow this too.
        with forward_ad._set_fwd_grad_enabled(True):
            if not tangents:
                return ctx.operator(tangent)
            x, *tensors = (forward_ad.unpack_dual(each).primal for each in ctx.saved_tensors)
            operator = holding(ctx.operator, zip(ctx.places, tensors, strict=True))
            terms = [] if tangent is None else [operator(tangent)]
            pairs = zip(ctx.places, tangents, strict=True)
            terms += [_operand_tangent(operator, place, x, each) for place, each in pairs if each is not None]
            return sum(terms[1:], terms[0])


_NOTHING = torch.empty(0, device="meta")
# ``Function.apply`` without its part in Python, which is for torch.func and as slow as a small transform.
record = super(torch.autograd.Function, Transformed).apply


def in_parts(operator: Operator, x: Array, run: Run) -> Array | None:
    """The result, if the operator is better differentiated in parts. ``run`` runs and records a part."""
    op, operands = operator.op, operator.operands
    if is_squared(op):
        linear = op.related("linear", lambda: op.of(Transform(op.input, op.transform.steps[:-1])))
        y = run(Operator(linear, operator.scale, operands, False, operator.descriptor), x)
        return y.real.square() + y.imag.square() if y.is_complex() else y.square()
    for place, tensor in held_tensors(operator).items():
        if tensor.requires_grad and not op.spec.keeps_half:
            before, product, after = _factored(op, place)
            if before.steps and _WORTH_KEEPING * before.output.nbytes < op.input.nbytes:
                x = run(_part(operator, before, operands[:place]), x)
                x = run(_part(operator, Transform(before.output, (product,)), operands[place : place + 1]), x)
                return run(_part(operator, after, operands[place + 1 :], operator.scale), x)
    return None


def is_squared(op: Operation) -> bool:
    return op.transform.steps[-1:] == (Square(),)


def _factored(op: Operation, place: int) -> Factored:
    return op.memoised(("factored", place), lambda: factored(op.transform, place))


def _part(
    operator: Operator, transform: Transform, operands: tuple[Operand, ...], scale: complex = 1.0
) -> Operator:
    op = operation(operator.op.spec._replace(transform=transform, keeps_half=False))
    return Operator(op, scale, operands, False, operator.descriptor)


def _input_gradient(operator: Operator, is_real: bool, gradient: Array) -> Array:
    back = operator.adjoint()
    op = back.op
    if not (is_real and op.output.is_complex):
        return back(gradient)
    if type(back.scale) is complex:
        return back(gradient).real
    real = op.related("real", lambda: op.of(op.transform.followed_by(Convert(False, op.output.double))))
    return Operator(real, back.scale, back.operands, False, back.descriptor)(gradient)


def _operand_gradient(operator: Operator, place: int, x: Array, gradient: Array) -> Array:
    """For ``y = A (w * u)`` with ``u = B x``, it is ``conj(u) * A.H gradient``, summed to the shape of ``w``.

    ``u`` is computed again, and is then the operand of a second operator, which does all the rest. For a
    filter, that is a correlation.
    """
    op, operands = operator.op, operator.operands
    w, product = operands[place].original.array, _factored(op, place).product
    before, correlation = op.memoised(("gradient", place), lambda: _gradient_chains(op, place))
    u = _part(operator, before, operands[:place])(x) if before.steps else x
    total = _part(operator, correlation, (*operands[:place:-1], held(u)), operator.scale.conjugate())(
        gradient
    )
    total = total.sum_to_size(product.shape).reshape(w.shape)
    if product.conjugate:
        total = total.conj()
    if product.divide:
        total = -total / w.conj().to(total.dtype).square()
    return total if w.is_complex() else torch.real(total)


def _gradient_chains(op: Operation, place: int) -> tuple[Transform, Transform]:
    before, product, after = _factored(op, place)
    signal, steps = before.output, list(before.steps)
    # A product broadcasts and widens its operand by itself.
    while steps and (isinstance(steps[-1], Stretch) or steps[-1] == Convert(True, signal.double)):
        steps.pop()
    before = Transform(before.input, tuple(steps))
    shape = (1,) * (len(signal.shape) - len(before.output.shape)) + before.output.shape
    correlation = after.adjoint().followed_by(Multiply(shape, conjugate=True))
    # The host adds up while its data is in the cache. On a GPU a sum takes a pass of its own in any case.
    terms = math.prod([n for n, kept in zip(signal.shape, product.shape, strict=True) if kept == 1])
    if op.device == "cpu" and 1 < terms <= _MOST_TERMS:
        correlation = correlation.followed_by(Sum(product.shape))
    return before, correlation


def _operand_tangent(operator: Operator, place: int, x: Array, tangent: Array) -> Array:
    before, product, after = _factored(operator.op, place)
    if not product.divide:
        return holding(operator, [(place, tangent)])(x)
    operands = holding(
        operator, [(place, -tangent / operator.operands[place].original.array.square())]
    ).operands
    chain = before.followed_by(product.but(divide=False), *after.steps)
    return _part(operator, chain, operands, operator.scale)(x)
