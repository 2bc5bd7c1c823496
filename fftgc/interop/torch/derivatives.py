"""The derivatives of an operator by its input, and by the tensors that it multiplies by.

Each is again an operator, so it is fused like any other and can itself be differentiated.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from fftgc.arrays.adapter import Array
from fftgc.interop.torch.tensors import held, holding
from fftgc.run.operands import Operand
from fftgc.run.operation import Operation, operation
from fftgc.run.operator import Operator
from fftgc.transform.chain import Transform
from fftgc.transform.factoring import factored
from fftgc.transform.maps import Convert, Square
from fftgc.transform.products import Multiply, Stretch, Sum

Run = Callable[[Operator, Array], Array]

# A sum of more terms than this is left to torch, which adds them in pairs and so loses fewer digits.
_MOST_TERMS = 64
# A signal that is this many times smaller than the input is kept for the backward pass, not computed again.
_WORTH_KEEPING = 4


class _Parts(NamedTuple):
    """Of an operation ``y = A (w * u)`` with ``u = B x``, for its operand ``w``."""

    before: Transform  # B
    product: Multiply
    after: Transform  # A
    factor: Transform  # gives u, as far as a product cannot widen and broadcast that by itself
    correlation: Transform  # from the gradient of y to conj(u) * A.H of it. Its last operand is u.
    keeps_factor: bool


def _parts(op: Operation, place: int) -> _Parts:
    return op.memoised(("parts", place), lambda: _find_parts(op, place))


def _find_parts(op: Operation, place: int) -> _Parts:
    before, product, after = factored(op.transform, place)
    u, steps = before.output, list(before.steps)
    while steps and (isinstance(steps[-1], Stretch) or steps[-1] == Convert(True, u.double)):
        steps.pop()
    factor = Transform(before.input, tuple(steps))
    shape = (1,) * (len(u.shape) - len(factor.output.shape)) + factor.output.shape
    correlation = after.adjoint().followed_by(Multiply(shape, conjugate=True))
    # The host adds up while its data is in the cache. On a GPU a sum takes a pass of its own in any case.
    terms = math.prod([n for n, kept in zip(u.shape, product.shape, strict=True) if kept == 1])
    if op.device == "cpu" and type(terms) is int and 1 < terms <= _MOST_TERMS:
        correlation = correlation.followed_by(Sum(product.shape))
    keeps = not op.spec.keeps_half and bool(_WORTH_KEEPING * u.nbytes < op.input.nbytes)
    return _Parts(before, product, after, factor, correlation, keeps)


def _part(
    whole: Operator, transform: Transform, operands: tuple[Operand, ...], scale: complex = 1.0
) -> Operator:
    op = whole.op
    part = op.related(transform, lambda: operation(op.spec._replace(transform=transform, keeps_half=False)))
    return Operator(part, scale, operands, False, whole.descriptor)


def is_squared(op: Operation) -> bool:
    steps = op.transform.steps
    return bool(steps) and type(steps[-1]) is Square


def in_parts(operator: Operator, x: Array, tensors: dict[int, Array], run: Run) -> Array | None:
    """The result, if the operator is better differentiated in parts. ``run`` runs and records a part."""
    op, operands = operator.op, operator.operands
    if is_squared(op):
        y = run(_part(operator, Transform(op.input, op.transform.steps[:-1]), operands, operator.scale), x)
        return y.real.square() + y.imag.square() if y.is_complex() else y.square()
    for place, tensor in tensors.items():
        if tensor.requires_grad and (parts := _parts(op, place)).keeps_factor:
            product = Transform(parts.before.output, (parts.product,))
            x = run(_part(operator, parts.before, operands[:place]), x)
            x = run(_part(operator, product, operands[place : place + 1]), x)
            return run(_part(operator, parts.after, operands[place + 1 :], operator.scale), x)
    return None


def input_gradient(operator: Operator, is_real: bool, gradient: Array) -> Array:
    back = operator.adjoint()
    op = back.op
    if not (is_real and op.output.is_complex):
        return back(gradient)
    if type(back.scale) is complex:
        return back(gradient).real
    real = op.related("real", lambda: op.of(op.transform.followed_by(Convert(False, op.output.double))))
    return Operator(real, back.scale, back.operands, False, back.descriptor)(gradient)


def operand_gradient(operator: Operator, place: int, x: Array, gradient: Array) -> Array:
    """One operator computes ``u`` again, and a second does the rest. For a filter that is a correlation."""
    operands = operator.operands
    w, (_, product, _, factor, correlation, _) = operands[place].original.array, _parts(operator.op, place)
    u = _part(operator, factor, operands[:place])(x) if factor.steps else x
    correlate = _part(operator, correlation, (*operands[:place:-1], held(u)), operator.scale.conjugate())
    total = correlate(gradient)
    if total.ndim != w.ndim or total.shape != w.shape:  # unrelated symbolic sizes must not be compared
        total = total.sum_to_size(product.shape).reshape(w.shape)
    if product.conjugate:
        total = total.conj()
    if product.divide:
        total = -total / w.conj().to(total.dtype).square()
    return total if w.is_complex() else torch.real(total)


def operand_tangent(operator: Operator, place: int, x: Array, tangent: Array) -> Array:
    before, product, after, *_ = _parts(operator.op, place)
    if not product.divide:
        return holding(operator, {place: tangent})(x)
    slope = -tangent / operator.operands[place].original.array.square()
    chain = before.followed_by(product.but(divide=False), *after.steps)
    return _part(operator, chain, holding(operator, {place: slope}).operands, operator.scale)(x)
