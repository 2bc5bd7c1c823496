"""The derivatives of an operator by its input, and by the tensors that it multiplies by.

Each is again an operator, so it is fused like any other and can itself be differentiated.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from fftgc.arrays.adapter import Array
from fftgc.interop.torch.tensors import held, holding
from fftgc.layout import Shape
from fftgc.run.operands import Operand
from fftgc.run.operation import Operation, operation
from fftgc.run.operator import Operator
from fftgc.transform.chain import Transform
from fftgc.transform.factoring import factored
from fftgc.transform.maps import Conjugate, Convert, Square
from fftgc.transform.overlap_save import OverlapSave
from fftgc.transform.products import Multiply, Sum
from fftgc.transform.step import Signal

Run = Callable[[Operator, Array], Array]

_MOST_TERMS, _FEWEST_SUMS = 64, 1 << 14  # see _sums_well
# A signal that is this many times smaller than the input is kept for the backward pass, not computed again.
_WORTH_KEEPING = 4


class _Parts(NamedTuple):
    """Of an operation ``y = A (w * B x)``, for its operand ``w``."""

    before: Transform  # B
    product: Multiply
    after: Transform  # A
    to_product: Transform  # from x to w * B x
    back: Transform  # A.H
    correlation: Transform  # from x to the gradient of w, or its terms. Its last operand is A.H of that of y.
    terms_along: Shape  # the axes over which its result has yet to be summed
    keeps_factor: bool  # B x is small


def _parts(op: Operation, place: int) -> _Parts:
    return op.memoised(("parts", place), lambda: _find_parts(op, place))


def _sums_well(device: str, u: Signal, shape: Shape) -> bool:
    """Whether the sum of ``u`` down to that shape should be ours, and not torch's."""
    terms = math.prod([n for n, kept in zip(u.shape, shape, strict=True) if kept == 1])
    if type(terms) is not int or terms < 2:
        return False
    if device == "cpu":  # torch adds in pairs, so it loses fewer digits on a long sum
        return terms <= _MOST_TERMS
    # On a GPU ours is in double precision, but is fast only over the first axis of a spectrum. A thread takes
    # each sum, so long ones must be many.
    if not (u.is_complex and all(type(n) is int for n in u.shape) and shape == (1, *u.shape[1:])):
        return False
    return terms <= _MOST_TERMS or math.prod(shape) >= _FEWEST_SUMS


def _find_parts(op: Operation, place: int) -> _Parts:
    before, product, after = factored(op.transform, place)
    u = before.output
    correlation = before.followed_by(Multiply(u.shape, conjugate=True))
    if u.is_complex and not product.conjugate:
        correlation = correlation.followed_by(Conjugate())
    if _sums_well(op.device, u, product.shape):
        correlation = correlation.followed_by(Sum(product.shape))
    pairs = enumerate(zip(correlation.output.shape, product.shape, strict=True))
    axes = tuple([axis for axis, (n, kept) in pairs if kept == 1 and n != 1])
    keeps = not op.spec.keeps_half and bool(_WORTH_KEEPING * u.nbytes < op.input.nbytes)
    return _Parts(
        before, product, after, before.followed_by(product), after.adjoint(), correlation, axes, keeps
    )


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


def with_torchs_product(operator: Operator, x: Array, place: int) -> Array:
    """The result, for an operand that only torch's own operations can take."""
    operands, (before, product, after, *_) = operator.operands, _parts(operator.op, place)
    u, w = _part(operator, before, operands[:place])(x), operands[place].original.array.reshape(product.shape)
    w = w.conj() if product.conjugate else w
    y = (u / w if product.divide else u * w).to(u.dtype)
    return _part(operator, after, operands[place + 1 :], operator.scale)(y)


def way_back(op: Operation, is_real: bool) -> Operation:
    """The adjoint, and then the real part if the input was real."""

    def make() -> Operation:
        back = op.adjoint
        if is_real and back.output.is_complex:
            return op.of(back.transform.followed_by(Convert(False, back.output.double)))
        return back

    return op.related(("back", is_real), make)


def input_gradient(operator: Operator, is_real: bool, gradient: Array) -> Array:
    op, scale = operator.op, operator.scale.conjugate()
    is_late = is_real and type(scale) is complex  # the real part does not commute with such a scale
    back = Operator(
        way_back(op, is_real and not is_late), scale, operator.operands[::-1], False, operator.descriptor
    )
    return back(gradient).real if is_late else back(gradient)


def to_source(op: Operation, back: Operation) -> Transform | None:
    """The correlation for the only operand, and then ``back``, which takes that operand's gradient on.

    None if they cannot be joined.
    """

    def join() -> Transform | None:
        parts, (shape, dtype) = _parts(op, 0), back.input
        ones, steps = (1,) * (len(parts.product.shape) - len(shape)), parts.correlation.steps
        if type(steps[-1]) is not Sum or parts.correlation.output != ((*ones, *shape), dtype):
            return None
        return Transform(op.input, (*steps[:-1], Sum(shape))).then(back.transform)

    return op.memoised(("to source", back.transform), join)


def gradients(
    operator: Operator,
    x: Array,
    gradient: Array,
    places: Sequence[int],
    of_input: bool,
    joined: Transform | None = None,
) -> tuple[Array, dict[int, Array]]:
    """That of the input if it is wanted, and those of the operands in ``places``, which ascend.

    The gradient is taken back to each product in turn. There it is correlated with the product's other
    factor, which is computed again from ``x`` and never stored. ``joined`` is a chain from ``to_source``,
    whose result then takes the place of the operand's gradient.
    """
    whole, given, found = operator, gradient, {}
    for place in reversed(places):
        parts, operands, scale = _parts(operator.op, place), operator.operands, operator.scale
        if parts.back.steps:
            gradient = _part(operator, parts.back, operands[:place:-1], scale.conjugate())(gradient)
            scale = 1.0
        elif type(scale) is complex:  # which would not commute with the correlation's conjugate
            gradient, scale = gradient * scale.conjugate(), 1.0
        total = _part(operator, joined or parts.correlation, (*operands[:place], held(gradient)), scale)(x)
        found[place] = total if joined else _of_operand(total, parts, operands[place].original.array)
        operator = _part(operator, parts.to_product, operands[: place + 1], scale)
    if any(type(step) is OverlapSave for step in whole.op.transform.steps):
        operator, gradient = whole, given  # whose adjoint has no overlapping blocks to add up
    return input_gradient(operator, not x.is_complex(), gradient) if of_input else None, found


def _of_operand(total: Array, parts: _Parts, w: Array) -> Array:
    """The gradient of ``w``, from the result of its correlation."""
    if parts.terms_along:
        total = total.sum(parts.terms_along)
    if total.ndim != w.ndim or total.shape != w.shape:  # unrelated symbolic sizes must not be compared
        total = total.reshape(w.shape)
    if parts.product.divide:
        total = -total / w.conj().to(total.dtype).square()
    return total if w.is_complex() else torch.real(total)


def operand_tangent(operator: Operator, place: int, x: Array, tangent: Array) -> Array:
    before, product, after, *_ = _parts(operator.op, place)
    if not product.divide:
        return holding(operator, {place: tangent})(x)
    slope = -tangent / operator.operands[place].original.array.square()
    chain = before.followed_by(product.but(divide=False), *after.steps)
    return _part(operator, chain, holding(operator, {place: slope}).operands, operator.scale)(x)
