"""Runs one problem on one device, and compares every result with the reference's."""

import functools
import operator
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import fftgc
from fftgc.cli.check import reference, routes
from fftgc.cli.check.stored import Stored, fetch, padded
from fftgc.cli.devices import Device, noise, tolerance
from fftgc.cli.links import Data, Link, any_factor
from fftgc.cli.problems import Workload
from fftgc.cli.shapes import Storage
from fftgc.cli.terminal import reason
from fftgc.contract import Core
from fftgc.lifetime.allocator import allocator_for


class Outcome(NamedTuple):
    faults: list[str]
    routes: set[str]  # that ran
    fell_back: bool  # a route that the rules chose was refused, and the plain one ran
    error: float  # the largest of the results that were right


class _Call(NamedTuple):
    name: str
    function: Callable[..., Any]
    maps: list[reference.Map]  # what it should compute
    given: np.ndarray
    result: Data
    wanted: np.ndarray | None = None  # if it is known without evaluating the maps


def run(device: Device, work: Workload, backend: str | None = None) -> Outcome:
    """Check the plan, its inverse, its adjoint and a multiple. A ``MemoryError`` alone is raised."""
    faults: list[str] = []
    reached, fell_back, largest, name = set(), False, 0.0, "planning"
    try:
        for call in _calls(device, work, backend):
            name, start = call.name, time.monotonic()
            error, fault = _try(device, work, call)
            reached |= routes.names(cores_since(start, device.name))
            fell_back |= _fell_back(call.function)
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


def _try(device: Device, work: Workload, call: _Call) -> tuple[float, str | None]:
    """The relative error, and what is wrong."""
    source = target = None
    if work.out == "padded":
        x, out = padded(device, call.given, call.result)
    else:
        source = Stored(device, work.storage, Data(call.given.shape, call.given.dtype.name), call.given)
        if work.out:
            target = Stored(device, work.out, call.result) if isinstance(work.out, Storage) else source
        x, out = source.array, target.array if target else None
    result = call.function(x, out=out)
    got = fetch(result)
    if (got.shape, got.dtype.name) != call.result or (work.out and result is not out):
        return np.inf, "the result is not the array that it should be"
    error = _error(got, call)
    if error > tolerance(got.dtype):
        return error, f"relative error {error:.2g}"
    if source and source is not target and not source.is_unchanged():
        return error, "the input was changed"
    if target and not target.gaps_are_unchanged():
        return error, "memory outside the result was changed"
    return error, None


def _error(got: np.ndarray, call: _Call) -> float:
    """In the L2 norm, relative to the result; or if that is small through cancellation, to what cancelled."""
    wanted = reference.evaluate(call.maps, call.given) if call.wanted is None else call.wanted
    residual, norm = reference.l2_norm(got - wanted), reference.l2_norm(wanted)
    if not np.isfinite(residual):
        return np.inf
    if residual > tolerance(got.dtype) * norm / (1 if got.size > 1 << 16 else 10):  # it takes four more runs
        norm = max(norm, reference.sensitivity(call.maps, call.given))
    return residual / norm if norm else np.inf if residual else 0.0


def cores_since(start: float, device: str) -> list[Core]:
    """Read from the handles that were used, since a commit may have fallen back to another schedule."""
    used = [handle for handle in allocator_for(device).store.handles() if handle.used >= start]
    return [core for handle in used for ran in list(handle.routines) for core in ran.cores()]


def _fell_back(function: Callable[..., Any]) -> bool:
    job = function._operator.runs.last_job if isinstance(function, fftgc.Plan) else None
    return job is not None and job.route is not None and job.route.fell_back


def _values(data: Data, seed: int) -> np.ndarray:
    """Noise of any dtype."""
    kind = np.dtype(data.dtype).kind
    if kind in "fc" and data.dtype != "float16":
        return noise(data.shape, data.dtype, seed)
    x = noise(data.shape, np.float32, seed)
    return np.asarray({"b": x > -0.5, "u": 127 * (x + 1), "i": 127 * x, "f": x}[kind]).astype(data.dtype)


def _operand(link: Link, seed: int) -> np.ndarray | None:
    """Noise that stays away from 0, so that it can be divided by. A window may start with 0, as many do."""
    if link.operand is None:
        return None
    values = _values(link.operand[0], seed)
    if values.dtype.kind == "i":
        values = values // 64
    if values.dtype.kind != "b":
        values += np.where(values.real < 0, -1, 1).astype(values.dtype)
    if link.function == "stft" and values.size > 1 and seed % 2:
        values[0] = 0
    return values


def _calls(device: Device, work: Workload, backend: str | None) -> Iterator[_Call]:
    """Each direction gets noise of its own, so two faults cannot cancel, and a spectrum is not Hermitian."""
    effort = "measure" if work.call == "measured plan" else "estimate"
    options = {"threads": work.threads, "effort": effort, "backend": backend}
    operands = [_operand(link, work.seed + 2 + i) for i, link in enumerate(work.links)]
    maps = reference.of_chain(work.links, operands)

    def function(prefix: str, link: Link, values: np.ndarray | None) -> Callable[..., Any]:
        """The planner or the one-shot, with all its arguments but the arrays."""
        held = [Stored(device, link.operand[1], link.operand[0], values).array] if link.operand else []
        in_place = work.out == "x" and len(work.links) == 1 and link.function in ("fft", "ifft", "bfft")
        in_place = in_place and not {"n", "modes"} & set(link.options)
        found = getattr(fftgc, prefix + link.function + "_" * in_place)
        return lambda x, **out: found(x, *held, **link.options, **options, **({} if in_place else out))

    def planned(link: Link, values: np.ndarray | None) -> fftgc.Plan:
        plan: fftgc.Plan = function("plan_", link, values)(Stored(device, work.storage, link.input).array)
        plan = getattr(plan, link.form) if link.form else plan
        return plan if link.factor == 1 else link.factor * plan

    plan = functools.reduce(operator.matmul, reversed(list(map(planned, work.links, operands))))
    x, y = _values(Data(work.input.shape, work.stored), work.seed), _values(work.output, work.seed + 1)
    forward = function("", work.links[0], operands[0]) if work.call == "one-shot" else plan
    wanted = reference.evaluate(maps, x)
    yield _Call("forward", forward, maps, x, work.output, wanted)
    if all(link.invertible for link in work.links):
        yield _Call("inverse", plan.inv, reference.inverse(maps), y, work.input)
    yield _Call("adjoint", plan.H, reference.adjoint(maps), y, work.input)
    factor = any_factor(work.input, work.output)
    maps, plan, wanted = [*maps, reference.times(factor)], factor * plan, factor * wanted
    yield _Call("multiple", plan, maps, x, work.output, wanted)
    if work.power:
        maps.append(square := reference.Map(*[lambda z: np.abs(z) ** 2] * 4))
        yield _Call("power", plan.power, maps, x, work.output.as_complex(False), square.apply(wanted))
