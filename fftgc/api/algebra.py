"""Julia's functions on plans."""

from typing import Any

from fftgc.api.documentation import Glossary
from fftgc.plans.plan import Plan

_documented = Glossary(
    p="A plan.",
    x="An array on the plan's input side, of shape p.shape.",
    y="An array on the plan's output side, of shape p.output_shape.",
)


def _plan(p: Any) -> Plan:
    if not isinstance(p, Plan):
        raise TypeError(f"p must be a plan; got {type(p).__name__}")
    return p


def _target(out: Any) -> Any:
    if out is None:
        raise TypeError("the first argument must be the array to write to; got None")
    return out


@_documented
def mul_(y: Any, p: Plan, x: Any) -> Any:
    """Write ``p * x`` to ``y``, and return ``y``.

    >>> x, y = np.ones(2, complex), np.empty(2, complex)
    >>> fftgc.mul_(y, fftgc.plan_fft(x), x).real
    array([2., 0.])
    """
    return _plan(p)(x, _target(y))


@_documented
def ldiv_(x: Any, p: Plan, y: Any) -> Any:
    """Write ``p.inv * y`` to ``x``, and return ``x``.

    >>> x, y = np.empty(2, complex), np.array([2, 0], complex)
    >>> fftgc.ldiv_(x, fftgc.plan_fft(x), y).real
    array([1., 1.])
    """
    return _plan(p).inv(y, _target(x))


@_documented
def inv(p: Plan) -> Plan:
    """The inverse plan, ``p.inv``.

    >>> fftgc.inv(fftgc.plan_rfft(np.empty(9))).shape
    (5,)
    """
    return _plan(p).inv


@_documented
def adjoint(p: Plan) -> Plan:
    """The adjoint plan, ``p.H``.

    >>> (fftgc.adjoint(fftgc.plan_fft(np.empty(2))) * np.array([1, 0])).real
    array([1., 1.])
    """
    return _plan(p).H


@_documented
def fftdims(p: Plan) -> tuple[int, ...]:
    """The dimensions that a plan transforms, ``p.dims``.

    >>> fftgc.fftdims(fftgc.plan_fft(np.empty((2, 3)), -1))
    (1,)
    """
    return _plan(p).dims
