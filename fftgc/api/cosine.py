"""The cosine and sine transforms and their planners."""

from typing import Any

from fftgc.api.documentation import Dims, Effort, Norm, documented
from fftgc.plans import build
from fftgc.plans.plan import Plan
from fftgc.run.arguments import integer
from fftgc.transform.recipes import cosine

_DCT, _IDCT, _DST, _IDST = ((sine, inverse) for sine in (False, True) for inverse in (False, True))


@documented
def dct(
    x: Any,
    dims: Dims = None,
    *,
    type: int = 2,
    norm: Norm = None,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Any:
    """The discrete cosine transform, as ``scipy.fft.dctn``. Complex input transforms each part.

    >>> fftgc.dct([1, 1], type=3)
    array([ 2.41421356, -0.41421356])
    """
    return build.once(cosine, (*_DCT, integer(type, "type"), norm), x, dims, out, (threads, backend, effort))


@documented
def idct(
    x: Any,
    dims: Dims = None,
    *,
    type: int = 2,
    norm: Norm = None,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Any:
    """The inverse of ``dct`` of the same type.

    >>> fftgc.idct([8, 0, 0, 0])
    array([1., 1., 1., 1.])
    """
    return build.once(cosine, (*_IDCT, integer(type, "type"), norm), x, dims, out, (threads, backend, effort))


@documented
def dst(
    x: Any,
    dims: Dims = None,
    *,
    type: int = 2,
    norm: Norm = None,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Any:
    """The discrete sine transform, as ``scipy.fft.dstn``. Complex input transforms each part.

    >>> fftgc.dst([3], type=1)
    array([6.])
    """
    return build.once(cosine, (*_DST, integer(type, "type"), norm), x, dims, out, (threads, backend, effort))


@documented
def idst(
    x: Any,
    dims: Dims = None,
    *,
    type: int = 2,
    norm: Norm = None,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Any:
    """The inverse of ``dst`` of the same type.

    >>> fftgc.idst([6], type=1)
    array([3.])
    """
    return build.once(cosine, (*_IDST, integer(type, "type"), norm), x, dims, out, (threads, backend, effort))


@documented
def plan_dct(
    x: Any,
    dims: Dims = None,
    *,
    type: int = 2,
    norm: Norm = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan for ``dct`` of arrays like ``x``.

    >>> x = np.array([1.0, 2.0, 3.0])
    >>> np.allclose(fftgc.plan_dct(x) * x, fftgc.dct(x))
    True
    """
    return build.plan(cosine, (*_DCT, integer(type, "type"), norm), x, dims, (threads, backend, effort))


@documented
def plan_idct(
    x: Any,
    dims: Dims = None,
    *,
    type: int = 2,
    norm: Norm = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan for ``idct`` of arrays like ``x``.

    >>> x = np.array([1.0, 2.0, 3.0])
    >>> np.allclose(fftgc.plan_idct(x) * x, fftgc.idct(x))
    True
    """
    return build.plan(cosine, (*_IDCT, integer(type, "type"), norm), x, dims, (threads, backend, effort))


@documented
def plan_dst(
    x: Any,
    dims: Dims = None,
    *,
    type: int = 2,
    norm: Norm = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan for ``dst`` of arrays like ``x``.

    >>> x = np.array([1.0, 2.0, 3.0])
    >>> np.allclose(fftgc.plan_dst(x) * x, fftgc.dst(x))
    True
    """
    return build.plan(cosine, (*_DST, integer(type, "type"), norm), x, dims, (threads, backend, effort))


@documented
def plan_idst(
    x: Any,
    dims: Dims = None,
    *,
    type: int = 2,
    norm: Norm = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
) -> Plan:
    """A plan for ``idst`` of arrays like ``x``.

    >>> x = np.array([1.0, 2.0, 3.0])
    >>> np.allclose(fftgc.plan_idst(x) * x, fftgc.idst(x))
    True
    """
    return build.plan(cosine, (*_IDST, integer(type, "type"), norm), x, dims, (threads, backend, effort))
