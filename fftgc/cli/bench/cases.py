"""What is timed, and the data that it is timed on."""

import contextlib
import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from fftgc.cli.devices import Device, Shape
from fftgc.devices.threads import default_threads

Task = Literal["forward", "inverse", "round trip", "in place", "filter", "job"]
_CHECKED_WHOLE = 1 << 26  # of a batch with more elements than this, about ten evenly spaced slabs are checked


class Case(NamedTuple):
    """A real dtype means real transforms. A round trip, in place or not, is forward and then inverse."""

    task: Task
    shape: Shape
    dims: Shape
    dtype: str
    threads: int | None = None
    contest: str = "peers"  # names the line-up that runs it
    kind: str = ""  # of a case that was drawn at random; results are summed up by kind
    options: tuple[tuple[str, Any], ...] = ()  # what else describes a job, by name

    @property
    def real(self) -> bool:
        return np.dtype(self.dtype).kind == "f"

    @property
    def complex_dtype(self) -> np.dtype:
        return np.result_type(self.dtype, np.complex64)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def lengths(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.dims)

    @property
    def length(self) -> int:
        """The points in one transform."""
        return math.prod(self.lengths)

    @property
    def spectrum(self) -> Shape:
        halved = self.dims[-1] if self.real else None
        return tuple(n // 2 + 1 if axis == halved else n for axis, n in enumerate(self.shape))

    @property
    def axes(self) -> Shape:
        """``dims`` in ascending order, except that a halved axis stays last."""
        return (*sorted(self.dims[:-1]), self.dims[-1]) if self.real else tuple(sorted(self.dims))

    @property
    def trailing(self) -> bool:
        """Whether each transform is contiguous, and a real one halves the last axis."""
        return self.axes == tuple(range(len(self.shape) - len(self.dims), len(self.shape)))

    @property
    def workers(self) -> int:
        return self.threads or default_threads()

    @property
    def label(self) -> str:
        words = [self.dtype, _show(self.shape)]
        if self.dims != tuple(range(len(self.shape))):
            words.append(f"along {','.join(map(str, self.dims))}")
        words += [f"{name} {_show(value)}" for name, value in self.options]
        if self.threads:
            words.append(f"on {self.threads} thread{'s' * (self.threads > 1)}")
        return " ".join(words)

    @property
    def name(self) -> str:
        words = [self.kind and f"{self.kind},", self.task != "job" and self.task, self.label]
        return f"{self.contest}: {' '.join(word for word in words if word)}"


def _show(value: Any) -> str:
    return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)


def case(task: Task, shape: Shape, along: int | None = None, dtype: str = "complex64", **more: Any) -> Case:
    """A case along one axis, or else along all."""
    return Case(task, shape, tuple(range(len(shape))) if along is None else (along,), dtype, **more)


class Checked(Protocol):
    """What the engine needs of a case: a way to restore its arrays, and to tell whether a result is right."""

    case: Case
    device: Device
    cleanup: contextlib.ExitStack  # runs when the case is over

    def reset(self) -> None: ...

    def error(self, run: Callable[[], Any], halfway: Callable[[], Any] | None) -> float:
        """The relative error of ``run``. Its second call counts, which also catches a spoiled input."""
        ...


class Data:
    """A signal and its references, which all the cases of one shape, dims and dtype share."""

    def __init__(self, device: Device, case: Case) -> None:
        self.device, self.case = device, case
        self.signal = device.noise(case.shape, case.dtype)
        sampled = case.size > _CHECKED_WHOLE and 0 not in case.dims
        self.sample = slice(None, None, max(1, case.shape[0] // 10) if sampled else 1)

    def serves(self, case: Case) -> bool:
        return (case.shape, case.dims, case.dtype) == (self.case.shape, self.case.dims, self.case.dtype)

    @functools.cached_property
    def spectrum(self) -> Any:
        fft = self.device.exact.fft
        transform = fft.rfftn if self.case.real else fft.fftn
        result = transform(self.device.double(self.signal[self.sample]), axes=self.case.dims)
        return self.device.exact.ascontiguousarray(result)

    @functools.cached_property
    def response(self) -> Any:
        case = self.case
        shape = tuple(n if axis in case.dims else 1 for axis, n in enumerate(case.spectrum))
        if not case.real:
            return self.device.noise(shape, case.dtype, seed=1)
        # The spectrum of a real kernel, so that every library's inverse gets Hermitian input.
        kernel_shape = tuple(n if axis in case.dims else 1 for axis, n in enumerate(case.shape))
        kernel = self.device.double(self.device.noise(kernel_shape, case.dtype, seed=1))
        response = self.device.exact.fft.rfftn(kernel, axes=case.dims)
        return self.device.put(response.astype(case.complex_dtype, order="C"))

    @functools.cached_property
    def filtered(self) -> Any:
        fft, case = self.device.exact.fft, self.case
        product = self.spectrum * self.device.double(self.response)
        result = (fft.irfftn if case.real else fft.ifftn)(product, case.lengths, case.dims)
        return self.device.exact.ascontiguousarray(result)

    def error(self, got: Any, wanted: Any) -> float:
        return self.device.error(self.device.get(got)[self.sample], wanted)


class Work:
    """The arrays of one case. Every contender uses these same ones, so none is luckier in its addresses.

    A forward transform goes from ``src`` to ``mid``, and an inverse from ``mid`` to ``dst``.
    """

    def __init__(self, case: Case, data: Data) -> None:
        self.case, self.data, self.device = case, data, data.device
        self.cleanup = contextlib.ExitStack()
        empty = self.device.empty
        self.src = self.mid = self.dst = empty(case.shape, case.dtype)
        if case.task != "in place":
            self.mid = self.dst = empty(case.spectrum, case.complex_dtype)
        if case.task in ("inverse", "round trip") or (case.task == "filter" and case.real):
            self.dst = empty(case.shape, case.dtype)

    def reset(self) -> None:
        """Restore the input and poison the outputs."""
        self.poison()
        if self.case.task == "inverse":
            self.mid[...] = self.device.put(self.data.spectrum.astype(self.case.complex_dtype))
        self.src[...] = self.data.signal

    def poison(self) -> None:
        if self.mid is not self.src and self.case.task != "inverse":
            self.mid.fill(math.nan)
        if self.dst is not self.mid:
            self.dst.fill(math.nan)

    def error(self, run: Callable[[], Any], halfway: Callable[[], Any] | None) -> float:
        inplace, errors = self.case.task == "in place", []
        self.reset()
        if halfway is None:
            run()
        else:
            spectrum = halfway()
            errors.append(self.data.error(self.src if inplace else spectrum, self.data.spectrum))
            del spectrum
        self.reset() if inplace else self.poison()
        result = run()
        return max([*errors, self.data.error(self.src if inplace else result, self.wanted)])

    @property
    def wanted(self) -> Any:
        if self.case.task == "forward":
            return self.data.spectrum
        if self.case.task == "filter":
            return self.data.filtered
        return self.device.get(self.data.signal)[self.data.sample]

    @property
    def scale(self) -> float | None:
        """What a peer's inverse must be multiplied by. None for a filter, whose response includes it."""
        return None if self.case.task == "filter" else 1 / self.case.length

    @property
    def norm(self) -> str:
        """``scale``, as the ``norm`` argument of an inverse in NumPy's style."""
        return "backward" if self.scale else "forward"

    @functools.cached_property
    def scaled_response(self) -> Any:
        return self.data.response * (1 / self.case.length)
