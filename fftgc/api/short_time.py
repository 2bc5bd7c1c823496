"""The short-time Fourier transform."""

from typing import Any, Never

import numpy as np

from fftgc.api.documentation import Effort, documented
from fftgc.api.keywords import unexpected
from fftgc.arrays import adapt
from fftgc.arrays.adapter import Adapter, Array
from fftgc.plans import build
from fftgc.plans.plan import Plan
from fftgc.run.arguments import check_learned, integer, is_double
from fftgc.run.operands import Constant, Held, Operand, Placed
from fftgc.run.operator import Operator
from fftgc.transform.recipes import short_time
from fftgc.untraced import copying_in_graph, in_graph

_documented = documented.but(
    window="Real numbers that multiply each frame, and so give its length.",
    hop="The samples from the start of one frame to the next.",
    dim="The one dimension to cut into frames. By default the last.",
    n="The transform's length, to which each frame is padded with zeros at its end. By default the window's.",
    pad="How many zeros to put at each end of x first.",
)


@_documented
@in_graph
def stft(
    x: Any,
    window: Any,
    hop: int,
    dim: int = -1,
    *,
    n: int | None = None,
    pad: int = 0,
    out: Any = None,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Any:
    """The Fourier transform of every whole frame of ``x``. Axis ``dim`` becomes (frames, bins).

    Real ``x`` gives the half spectrum of each frame.

    >>> fftgc.stft(np.arange(6.0), np.ones(2), 2).real
    array([[ 1., -1.],
           [ 5., -1.],
           [ 9., -1.]])
    """
    if unknown:
        raise unexpected(stft, unknown)
    (adapter, array), (source, weights) = adapt(x), adapt(window)
    found = _template(adapter, array, source, weights, hop, dim, n, pad, (threads, backend, effort), True)
    operand: Operand = Held(Placed(weights, source))
    if source is not adapter or source.device(weights) != found.op.device:
        check_learned(adapter, array, source, weights, "window")
        operand = Constant.of_host(np.array(source.to_host(weights), found.op.input.as_complex(False).dtype))
    return Operator(found.op, found.scale, (operand,))(array, out)


@_documented
@copying_in_graph
def plan_stft(
    x: Any,
    window: Any,
    hop: int,
    dim: int = -1,
    *,
    n: int | None = None,
    pad: int = 0,
    threads: int | None = None,
    backend: str | None = None,
    effort: Effort = "estimate",
    **unknown: Never,
) -> Plan:
    """A plan for ``stft`` of arrays like ``x``. The window is copied.

    Its inverse is the least-squares overlap-add, with zeros for the samples that no window weighs.

    >>> x = np.arange(8.0)
    >>> p = fftgc.plan_stft(x, np.hamming(4), 2)
    >>> p.output_shape, np.allclose(p.inv * (p * x), x)
    ((3, 3), True)
    """
    if unknown:
        raise unexpected(plan_stft, unknown)
    (adapter, x), (source, weights) = build.planning_array(x), adapt(window)
    source.check_constant(weights, "the window of a planned transform")
    found = _template(adapter, x, source, weights, hop, dim, n, pad, (threads, backend, effort), False)
    copy = Constant.copy_of(source, weights, found.op.input.as_complex(False).dtype, adapter, x)
    return build.committed(found, (copy,), adapter, x)


def _template(
    adapter: Adapter,
    x: Array,
    source: Adapter,
    window: Array,
    hop: Any,
    dim: Any,
    n: Any,
    pad: Any,
    options: build.Options,
    once: bool,
) -> Operator:
    dtype = source.dtype(window)
    is_double(dtype)
    if dtype.kind == "c":
        raise TypeError(f"the window must be real; got {dtype}")
    if len(window.shape) != 1:
        raise ValueError(f"the window must have one dimension; got shape {tuple(window.shape)}")
    settings = (
        window.shape[0],
        integer(hop, "hop"),
        None if n is None else integer(n, "n"),
        integer(pad, "pad"),
    )
    return build.template(short_time, settings, adapter, x, integer(dim, "dim"), options, once)
