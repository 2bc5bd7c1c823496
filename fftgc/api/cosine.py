"""The cosine and sine transforms and their planners."""

from typing import Any, Never

from fftgc.api.documentation import Dims, Effort, Norm, documented
from fftgc.api.keywords import unexpected
from fftgc.plans import build
from fftgc.plans.plan import Plan
from fftgc.run.arguments import integer
from fftgc.transform.recipes import cosine

_DCT, _IDCT, _DST, _IDST = ((sine, inverse) for sine in (False, True) for inverse in (False, True))

_documented = documented.but(
    type="1, 2, 3 or 4, as in scipy.fft.",
    norm='Which direction is scaled, so that the two are inverses: "backward" (the default) or "forward". '
    'With "ortho" both are orthogonal.',
)


@_documented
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
    **unknown: Never,
) -> Any:
    """The discrete cosine transform, as ``scipy.fft.dctn``. Complex input transforms each part.

    >>> fftgc.dct([1, 1], type=3)
    array([ 2.41421356, -0.41421356])
    """
    if unknown:
        raise unexpected(dct, unknown)
    return build.once(cosine, (*_DCT, integer(type, "type"), norm), x, dims, out, (threads, backend, effort))


@_documented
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
    **unknown: Never,
) -> Any:
    """The inverse of ``dct`` of the same type.

    >>> fftgc.idct([8, 0, 0, 0])
    array([1., 1., 1., 1.])
    """
    if unknown:
        raise unexpected(idct, unknown)
    return build.once(cosine, (*_IDCT, integer(type, "type"), norm), x, dims, out, (threads, backend, effort))


@_documented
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
    **unknown: Never,
) -> Any:
    """The discrete sine transform, as ``scipy.fft.dstn``. Complex input transforms each part.

    >>> fftgc.dst([3], type=1)
    array([6.])
    """
    if unknown:
        raise unexpected(dst, unknown)
    return build.once(cosine, (*_DST, integer(type, "type"), norm), x, dims, out, (threads, backend, effort))


@_documented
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
    **unknown: Never,
) -> Any:
    """The inverse of ``dst`` of the same type.

    >>> fftgc.idst([6], type=1)
    array([3.])
    """
    if unknown:
        raise unexpected(idst, unknown)
    return build.once(cosine, (*_IDST, integer(type, "type"), norm), x, dims, out, (threads, backend, effort))


@_documented
def plan_dct(
    x: Any,
    dims: Dims = None,
    *,
    type: int = 2,
    norm: Norm = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``dct`` of arrays like ``x``.

    >>> x = np.array([1.0, 2.0, 3.0])
    >>> np.allclose(fftgc.plan_dct(x) * x, fftgc.dct(x))
    True
    """
    if unknown:
        raise unexpected(plan_dct, unknown)
    return build.plan(cosine, (*_DCT, integer(type, "type"), norm), x, dims, (threads, backend, effort))


@_documented
def plan_idct(
    x: Any,
    dims: Dims = None,
    *,
    type: int = 2,
    norm: Norm = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``idct`` of arrays like ``x``.

    >>> x = np.array([1.0, 2.0, 3.0])
    >>> np.allclose(fftgc.plan_idct(x) * x, fftgc.idct(x))
    True
    """
    if unknown:
        raise unexpected(plan_idct, unknown)
    return build.plan(cosine, (*_IDCT, integer(type, "type"), norm), x, dims, (threads, backend, effort))


@_documented
def plan_dst(
    x: Any,
    dims: Dims = None,
    *,
    type: int = 2,
    norm: Norm = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``dst`` of arrays like ``x``.

    >>> x = np.array([1.0, 2.0, 3.0])
    >>> np.allclose(fftgc.plan_dst(x) * x, fftgc.dst(x))
    True
    """
    if unknown:
        raise unexpected(plan_dst, unknown)
    return build.plan(cosine, (*_DST, integer(type, "type"), norm), x, dims, (threads, backend, effort))


@_documented
def plan_idst(
    x: Any,
    dims: Dims = None,
    *,
    type: int = 2,
    norm: Norm = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``idst`` of arrays like ``x``.

    >>> x = np.array([1.0, 2.0, 3.0])
    >>> np.allclose(fftgc.plan_idst(x) * x, fftgc.idst(x))
    True
    """
    if unknown:
        raise unexpected(plan_idst, unknown)
    return build.plan(cosine, (*_IDST, integer(type, "type"), norm), x, dims, (threads, backend, effort))
