"""Runs one problem on one device, and compares every result with NumPy's in double precision."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import fftgc
from fftgc.arrays import adapt
from fftgc.cli.check import routes
from fftgc.cli.devices import Device, noise, relative_error, tolerance
from fftgc.cli.problems import Shape, Storage, Workload
from fftgc.cli.terminal import reason
from fftgc.contract import Backend, Schedule
from fftgc.lifetime.allocator import allocator_for
from fftgc.planner.schedule import by_rule

_UNUSED = 1e30  # fills outputs and the gaps in arrays, where any use of it spoils a result


class Outcome(NamedTuple):
    faults: list[str]
    routes: set[str]  # that ran
    fell_back: bool  # a route that the rules chose was refused, and the plain one ran
    error: float  # the largest of the results that were right


class _Step(NamedTuple):
    name: str
    call: Callable[..., Any]
    backward: bool  # the direction in which the passes run
    given: np.ndarray
    wanted: np.ndarray  # in double precision


class _Stored:
    """An array on the device, as a view of a block whose other elements must never change."""

    def __init__(self, device: Device, storage: Storage, shape: Shape, dtype: Any, values: Any) -> None:
        self.shape, self.storage = shape, storage
        self.steps = [step if device.has_negative_strides else abs(step) for step in storage.steps]
        self.extent = [shape[axis] * abs(self.steps[axis]) + storage.margins[axis] for axis in storage.order]
        self.before = np.empty(storage.offset + math.prod(self.extent), dtype)
        if self.before.size > math.prod(shape):
            self.before.fill(_UNUSED)
        self.view(self.before)[...] = values
        self.block = device.put(device.exact.array(self.before))
        self.array = self.view(self.block)

    def view(self, block: Any) -> Any:
        axes = range(len(self.shape))
        whole = block[self.storage.offset :].reshape(self.extent)
        whole = adapt(block)[0].permute(whole, tuple(self.storage.order.index(axis) for axis in axes))
        stepped = whole[tuple(slice(None, None, step) for step in self.steps)]
        return stepped[tuple(map(slice, self.shape))]

    def is_unchanged(self) -> bool:
        return np.array_equal(_fetch(self.block), self.before)

    def gaps_are_unchanged(self) -> bool:
        if self.before.size == math.prod(self.shape):
            return True
        now = np.array(_fetch(self.block))
        self.view(now)[...] = _UNUSED
        return bool((now == now.dtype.type(_UNUSED)).all())


def _fetch(x: Any) -> np.ndarray:
    return adapt(x)[0].to_host(x)


def run(device: Device, work: Workload) -> Outcome:
    """Check the transform, its inverse, its adjoint and a multiple. A ``MemoryError`` alone is raised."""
    faults: list[str] = []
    reached, fell_back, largest, name = set(), False, 0.0, "planning"
    try:
        for step in _steps(device, work):
            name, start = step.name, time.monotonic()
            error, fault = _try(device, work, step)
            for backend, ran in _schedules_since(start, device):
                reached |= routes.names(backend, ran.problem, ran.backward if step.backward else ran.forward)
                fell_back |= work.call != "measured plan" and ran != by_rule(ran.problem, backend.rules)
            if fault:
                faults.append(f"{name}: {fault}")
            else:
                largest = max(largest, error)
    except MemoryError:
        if not faults:
            raise
    except Exception as error:
        faults.append(f"{name}: {reason(error)}")
    return Outcome(faults, reached, fell_back, largest)


def _try(device: Device, work: Workload, step: _Step) -> tuple[float, str | None]:
    """The relative error, and what is wrong."""
    dtype = _dtype(work, step.wanted.dtype.kind)
    x = target = _Stored(device, work.storage, step.given.shape, step.given.dtype, step.given)
    if work.out:
        target = _Stored(device, work.out, step.wanted.shape, dtype, _UNUSED)
    writes = bool(work.out or work.inplace)
    # A plan or function for the transform in place needs no out, but a filter does.
    passes_out = work.out or (work.inplace and work.response is not None)
    result = step.call(x.array, out=target.array) if passes_out else step.call(x.array)
    got = _fetch(result)
    error = relative_error(got, step.wanted)
    if got.dtype != dtype or (writes and result is not target.array):
        return error, "the result is not the array that it should be"
    if error > tolerance(dtype):
        return error, f"relative error {error:.2g}"
    if not work.inplace and not x.is_unchanged():
        return error, "the input was changed"
    if writes and not target.gaps_are_unchanged():
        return error, "memory outside the result was changed"
    return error, None


def _dtype(work: Workload, kind: str) -> np.dtype:
    return np.dtype(f"{kind}{(8 if work.double else 4) * (2 if kind == 'c' else 1)}")


def _schedules_since(start: float, device: Device) -> Iterator[tuple[Backend, Schedule]]:
    """Read from the handles that were used, since a commit may have fallen back to another schedule."""
    for handle in allocator_for(device.name).store.handles():
        if handle.used >= start and (program := handle.program):
            yield handle.backend, program.schedule


def _steps(device: Device, work: Workload) -> Iterator[_Step]:
    """Each direction gets noise of its own, so two faults cannot cancel, and a spectrum is not Hermitian."""
    signal = noise(work.shape, work.dtype, work.seed)
    factor = -0.375 if work.real else 0.25 - 1.5j
    effort = "measure" if work.call == "measured plan" else "estimate"
    options: dict[str, Any] = {"dims": work.dims, "threads": work.threads, "effort": effort}

    def like(values: np.ndarray) -> Any:
        return _Stored(device, work.storage, values.shape, values.dtype, 0).array

    if work.response is not None:
        response = noise(work.response, _dtype(work, "c"), work.seed + 1)
        plan = fftgc.plan_filter(like(signal), response, **options)
        transformed = _forward(work, signal)
        filtered = _inverse(work, transformed * response)
        yield _Step("filter", plan, False, signal, filtered)
        yield _Step("adjoint", plan.H, False, signal, _inverse(work, transformed * response.conj()))
        yield _Step("multiple", factor * plan, False, signal, factor * filtered)
        return

    spectrum = noise(work.spectrum, _dtype(work, "c"), work.seed + 1)
    sides = [(signal, _forward(work, signal)), (spectrum, _inverse(work, spectrum))]
    back = work.backward
    (x, wanted), (y, inverted) = sides[back], sides[not back]
    plan = _function(work, "plan_", options)(like(x))
    there, home = plan, plan.inv
    if work.call == "one-shot":
        there, home = _function(work, "", options), _function(work._replace(backward=not back), "", options)
    yield _Step("inverse" if back else "forward", there, back, x, wanted)
    yield _Step("forward" if back else "inverse", home, not back, y, inverted)
    yield _Step("adjoint", plan.H, not back, y, _adjoint(work, y, inverted))
    yield _Step("multiple", factor * plan, back, x, factor * wanted)


def _function(work: Workload, prefix: str, options: dict[str, Any]) -> Callable[..., Any]:
    function = getattr(fftgc, prefix + work.function)
    length = (work.shape[work.dims[-1]],) if work.real and work.backward else ()
    return lambda x, **out: function(x, *length, **options, **out)


def _forward(work: Workload, x: np.ndarray) -> np.ndarray:
    if work.real:
        return np.fft.rfftn(x.astype(np.float64), axes=work.dims)
    exact = x.astype(np.complex128)
    return np.fft.fftn(exact, axes=work.dims, out=exact)


def _inverse(work: Workload, y: np.ndarray) -> np.ndarray:
    exact = y.astype(np.complex128)
    if work.real:
        return np.fft.irfftn(exact, [work.shape[axis] for axis in work.dims], work.dims)
    for axis in work.dims:
        np.fft.ifft(exact, axis=axis, out=exact)
    return exact


def _adjoint(work: Workload, y: np.ndarray, inverted: np.ndarray) -> np.ndarray:
    """The plan's adjoint applied to ``y``, given its inverse applied to ``y``."""
    points = math.prod(work.shape[axis] for axis in work.dims)
    if not work.real:
        return inverted / points if work.backward else inverted * points
    # The inverse counts twice each bin that stands for its mirror image too. The adjoint does not.
    halved = work.dims[-1]
    bins = np.arange(work.spectrum[halved]).reshape(-1, *(1,) * (y.ndim - halved - 1))
    counts = np.where((bins > 0) & (2 * bins < work.shape[halved]), 2.0, 1.0)
    return inverted * counts / points if work.backward else _inverse(work, y / counts) * points
