"""From a call in the style of ``numpy.fft`` to the operator that computes it. No data is touched."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.exceptions import AxisError

from fftgc.arrays.adapter import Adapter, Array
from fftgc.layout import Shape
from fftgc.run import arguments
from fftgc.run.batches import batch_operator, may_be_batched
from fftgc.run.operation import Spec, operation, recalled
from fftgc.run.operator import Operator
from fftgc.run.ragged import ragged_operator
from fftgc.transform import recipes
from fftgc.transform.chain import Transform
from fftgc.transform.fourier import Fourier, RealFourier
from fftgc.transform.maps import Conjugate
from fftgc.transform.moving import resize
from fftgc.transform.step import Signal
from fftgc.untraced import untraced

# None is a 1-D transform's default length, and in "s", -1 is the input's length.
Lengths = tuple[int | None, ...]


class Function(NamedTuple):
    """One of the transforms of ``numpy.fft``, ``scipy.fft`` or ``torch.fft``."""

    library: str
    name: str
    one_axis: bool  # it takes "n" and "axis" rather than "s" and "axes"
    inverse: bool  # it divides by the length under the default norm
    real_input: bool
    real_output: bool
    hermitian: bool  # the half that is stored is the signal, not the spectrum

    @classmethod
    def named(cls, library: str, name: str) -> "Function":
        stem = name.rstrip("2n")
        inverse, hermitian = stem[0] == "i", "h" in stem
        sides = stem in ("rfft", "ihfft"), stem in ("irfft", "hfft")
        return cls(library, name, stem == name, inverse, *sides, hermitian)


class _Pass(NamedTuple):
    axis: int
    n: int  # the real length, if halved
    halved: bool


_operators: dict[Hashable, Operator] = {}


@untraced
def operator_for(
    function: Function,
    adapter: Adapter,
    x: Array,
    lengths: Lengths | None,
    axes: Shape | None,
    norm: str | None,
    threads: int | None,
    cosine: tuple[int, bool | None] | None = None,
) -> Operator | None:
    """Memoised, and None if there is no axis. ``cosine`` is the type, and SciPy's ``orthogonalize``."""
    on_host = type(x) is np.ndarray
    if axes and (x.ndim > 1 if on_host else may_be_batched(adapter, x)):

        def exact(x: Array) -> Any:
            return _exact(function, adapter, x, lengths, axes, norm, threads, cosine)

        key = function, lengths, axes, norm, threads, cosine
        if (
            found := ragged_operator(key, x, axes, exact)
            if on_host
            else batch_operator(key, adapter, x, exact)
        ):
            return found
    return _exact(function, adapter, x, lengths, axes, norm, threads, cosine)


def _exact(
    function: Function,
    adapter: Adapter,
    x: Array,
    lengths: Lengths | None,
    axes: Shape | None,
    norm: str | None,
    threads: int | None,
    cosine: tuple[int, bool | None] | None,
) -> Operator | None:
    key: Hashable = function, adapter, adapter.signature(x), lengths, axes, norm, threads, cosine
    if found := recalled(_operators, key):
        return found
    recipes.scale_for(norm, False, 1)
    device, signal = adapter.device(x), arguments.signal_of(adapter, x)
    passes = _passes(function, signal.shape, lengths, axes)
    if not passes:
        return None
    transform, scale, _ = (
        _cosine(function, signal, passes, norm, *cosine)
        if cosine
        else _fourier(function, signal, passes, norm)
    )
    op = operation(Spec(transform, device, None, threads, "once"))
    return op.remember(_operators, key, Operator(op, scale))


def _resized(chain: Transform, lengths: dict[int, int]) -> Transform:
    for axis, n in lengths.items():
        if n != chain.output.shape[axis]:
            chain = chain.followed_by(*resize(chain.output, axis, n))
    return chain


def _cosine(
    function: Function, x: Signal, passes: list[_Pass], norm: str | None, type: int, orthogonal: bool | None
) -> recipes.Recipe:
    chain, dims = (
        _resized(Transform(x, ()), {one.axis: one.n for one in passes}),
        tuple(one.axis for one in passes),
    )
    core = recipes.cosine(
        chain.output, dims, "dst" in function.name, function.inverse, type, norm, orthogonal
    )
    return core._replace(transform=chain.then(core.transform))


def _fourier(function: Function, x: Signal, passes: list[_Pass], norm: str | None) -> recipes.Recipe:
    if function.real_input and x.is_complex:
        raise TypeError(f"{function.name} needs real input; got {x.dtype}")
    backward = function.inverse != function.hermitian
    conjugate = (Conjugate(),) if function.hermitian else ()
    chain = Transform(x.as_complex(not function.real_input), conjugate * function.real_output)
    for group in _groups(passes):
        chain = _resized(
            chain, {one.axis: one.n // 2 + 1 if one.halved and backward else one.n for one in group}
        )
        *_, last = ordered = sorted(group, key=lambda one: (one.halved, one.axis))
        dims = tuple([one.axis for one in ordered])
        chain = chain.followed_by(
            RealFourier(dims, last.n, backward) if last.halved else Fourier(dims, backward)
        )
    scale = recipes.scale_for(norm, function.inverse, math.prod([one.n for one in passes]))
    return recipes.Recipe(chain.followed_by(*conjugate * function.real_input), scale)


def _passes(function: Function, shape: Shape, lengths: Lengths | None, axes: Shape | None) -> list[_Pass]:
    """The 1-D transforms that define the call, in NumPy's order, which matters if an axis is repeated."""
    ndim, real = len(shape), function.real_input or function.real_output
    if axes is None:
        axes = tuple(range(-(ndim if lengths is None else len(lengths)), 0))
    for axis in axes:
        if not -ndim <= axis < ndim:
            raise AxisError(axis, ndim)
    axes = tuple([axis % ndim for axis in axes])
    if function.library != "numpy" and len(set(axes)) < len(axes):
        raise ValueError(f"axes {axes} names an axis twice")
    if real and not axes:
        raise AxisError(f"{function.name} needs an axis to halve")
    if lengths is None:
        lengths = tuple([shape[axis] for axis in axes])
        if function.real_output:
            lengths = (*lengths[:-1], 2 * shape[axes[-1]] - 2)
    elif len(lengths) != len(axes):
        raise ValueError(f"s has {len(lengths)} entries for {len(axes)} axes")
    elif not function.one_axis:
        lengths = tuple(shape[axis] if n == -1 else n for n, axis in zip(lengths, axes, strict=True))
    order = range(len(axes)) if function.real_output else reversed(range(len(axes)))
    passes, now = [], list(shape)
    for i in order:
        axis, n, halved = axes[i], lengths[i], real and i == len(axes) - 1
        if n is None:
            n = 2 * now[axis] - 2 if halved and function.real_output else now[axis]
        if n < 1:
            raise ValueError(f"cannot transform {n} points along axis {axis}; the length must be at least 1")
        now[axis] = n // 2 + 1 if halved and function.real_input else n
        passes.append(_Pass(axis, n, halved))
    return passes


def _groups(passes: list[_Pass]) -> list[list[_Pass]]:
    """Runs of passes along different axes. One step computes each."""
    groups: list[list[_Pass]] = []
    for one in passes:
        if not groups or any(other.axis == one.axis for other in groups[-1]):
            groups.append([])
        groups[-1].append(one)
    return groups
