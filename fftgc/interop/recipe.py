"""From a call in the style of ``numpy.fft`` to the plans that compute it. No data is touched."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numpy.exceptions import AxisError

from fftgc.arrays.adapter import Adapter, Array, Shape
from fftgc.plans import arguments
from fftgc.plans.operation import Spec, operation
from fftgc.plans.plan import Form, Plan

# None is a 1-D transform's default length, and in "s", -1 is the input's length.
Lengths = tuple[int | None, ...]


class Function(NamedTuple):
    """One of the transforms of ``numpy.fft`` or ``scipy.fft``."""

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


class Step(NamedTuple):
    cut: tuple[slice, ...] | None  # truncates the input,
    pad: bool  # which is then filled with zeros up to the plan's shape
    plan: Plan


class Recipe(NamedTuple):
    steps: tuple[Step, ...]  # several only if an axis is repeated, and none if there is no axis
    conjugate_input: bool
    conjugate_output: bool
    to_half: bool  # the result is rounded to float16


class _Pass(NamedTuple):
    axis: int
    n: int  # the real length, if halved
    halved: bool


_recipes: dict[Hashable, Recipe] = {}
_MAX_RECIPES = 1024


def recipe(
    function: Function,
    adapter: Adapter,
    x: Array,
    lengths: Lengths | None,
    axes: Shape | None,
    norm: str | None,
    threads: int | None,
) -> Recipe:
    """Memoised. Its plans own no handle: like one-shots, they borrow from the cache."""
    key = function, adapter, adapter.signature(x), lengths, axes, norm, threads
    found = _recipes.get(key)
    if found is None:
        found = _recipe(function, adapter, x, lengths, axes, norm, threads)
        if len(_recipes) >= _MAX_RECIPES:
            _recipes.clear()
        _recipes[key] = found
    return found


def _recipe(
    function: Function,
    adapter: Adapter,
    x: Array,
    lengths: Lengths | None,
    axes: Shape | None,
    norm: str | None,
    threads: int | None,
) -> Recipe:
    shape, dtype, device = tuple(x.shape), adapter.dtype(x), adapter.device(x)
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError(f'norm must be None, "backward", "ortho" or "forward"; got {norm!r}')
    if function.real_input and dtype.kind == "c":
        raise TypeError(f"{function.name} needs real input; got {dtype}")
    backward = function.inverse != function.hermitian
    base = Spec((), (), False, arguments.is_double(dtype), backward, device, threads=threads, effort="once")
    steps = []
    passes = _passes(function, shape, lengths, axes)
    for group in _groups(passes):
        steps.append(_step(function, base, shape, group, norm))
        shape = steps[-1].plan.output_shape
    # NumPy's complex-to-real transform along one axis answers half precision in kind.
    half = function.library == "numpy" and function.real_output and len(passes) == 1
    return Recipe(
        tuple(steps),
        conjugate_input=function.hermitian and function.real_output and dtype.kind == "c",
        conjugate_output=function.hermitian and function.real_input,
        to_half=half and isinstance(x.dtype, np.dtype) and dtype.char == "e",
    )


def _passes(function: Function, shape: Shape, lengths: Lengths | None, axes: Shape | None) -> list[_Pass]:
    """The 1-D transforms that define the call, in NumPy's order, which matters if an axis is repeated."""
    ndim, real = len(shape), function.real_input or function.real_output
    if axes is None:
        axes = tuple(range(-(ndim if lengths is None else len(lengths)), 0))
    for axis in axes:
        if not -ndim <= axis < ndim:
            raise AxisError(axis, ndim)
    axes = tuple(axis % ndim for axis in axes)
    if function.library == "scipy" and len(set(axes)) < len(axes):
        raise ValueError(f"axes {axes} names an axis twice")
    if real and not axes:
        raise AxisError(f"{function.name} needs an axis to halve")
    if lengths is None:
        lengths = tuple(shape[axis] for axis in axes)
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
    """Runs of passes along different axes. One plan computes each."""
    groups: list[list[_Pass]] = []
    for one in passes:
        if not groups or any(other.axis == one.axis for other in groups[-1]):
            groups.append([])
        groups[-1].append(one)
    return groups


def _step(function: Function, base: Spec, shape: Shape, group: list[_Pass], norm: str | None) -> Step:
    lengths = {one.axis: one.n for one in group}
    op = operation(
        base._replace(
            shape=tuple(lengths.get(axis, n) for axis, n in enumerate(shape)),
            dims=tuple(one.axis for one in sorted(group, key=lambda one: (one.halved, one.axis))),
            real=any(one.halved for one in group),
        )
    )
    if norm == "ortho":
        scale = 1 / math.sqrt(op.length)
    else:
        scale = 1 / op.length if function.inverse != (norm == "forward") else 1.0
    changes = [wanted - n for n, wanted in zip(shape, op.shape, strict=True)]
    cut = tuple(map(slice, op.shape)) if min(changes) < 0 else None
    return Step(cut, max(changes) > 0, Plan._make(op, Form(scale), None))
