"""The contract that a backend implements, the passes it runs, and how a backend is found.

A backend sees only C-contiguous, aligned arrays and unnormalised transforms. It knows nothing of
garbage collection, inverses, adjoints or strides.
"""

import contextlib
import functools
import importlib
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fftgc import installing
from fftgc.errors import BackendUnavailableError

Effort = Literal["once", "estimate", "measure"]
Buffer = Literal["src", "dst", "work"]
Op = Literal["c2c", "r2c", "c2r", "filter", "rfilter", "multiply", "hermitian", "copy"]
Route = Literal["vendor", "tiled", "kernel"]


class Problem(NamedTuple):
    """A transform and its inverse on C-contiguous arrays."""

    shape: tuple[int, ...]  # of the signal; never empty, and adjacent batch axes are merged
    dims: tuple[int, ...]  # ascending; of length 1 only if halved
    halved: int | None  # the axis that a real transform halves; None for a complex one
    double: bool
    inplace: bool = False  # "src" and "dst" are the same memory
    varies: tuple[bool, ...] | None = None  # for a filter: the axes along which the response varies
    threads: int = 1
    effort: Effort = "estimate"  # "once" is "estimate" for a single use, which must compile nothing slow

    @property
    def itemsize(self) -> int:
        """Bytes in one complex element."""
        return 16 if self.double else 8

    @property
    def spectrum(self) -> tuple[int, ...]:
        return tuple(n // 2 + 1 if axis == self.halved else n for axis, n in enumerate(self.shape))


class Pass(NamedTuple):
    """One sweep over data that is seen as a C-contiguous ``(outer, *lengths, inner)`` array.

    ============  ==========================================================================================
    ``c2c``       complex transform over ``lengths``
    ``r2c``       real to half spectrum; ``lengths`` are the real ones, and the last is halved
    ``c2r``       its unnormalised inverse; see ``Rules.fragile_c2r``
    ``filter``    ``c2c`` over one length, times the response, and ``c2c`` backward
    ``rfilter``   ``r2c`` over one length, times the response, and ``c2r``
    ``multiply``  times the response; ``lengths`` is the whole spectrum's shape
    ``hermitian`` copies the half spectrum of the real ``lengths``; in the planes of bin 0 and of the Nyquist
                  bin, ``X[k]`` becomes ``(X[k] + conj(X[-k])) / 2``
    ``copy``      copies complex data
    ============  ==========================================================================================

    The route says how. ``vendor``: the vendor's calls, on the data where it lies. ``tiled``: a bounded
    tile is transposed to rows, transformed by the vendor and transposed back. ``kernel``: a transform kernel
    of our own.
    """

    op: Op
    outer: int
    lengths: tuple[int, ...]
    inner: int
    backward: bool = False  # the exponent is positive; always so for "c2r"
    route: Route = "vendor"
    src: Buffer = "src"
    dst: Buffer = "dst"  # may be the memory of ``src``, except for "r2c" and "c2r"
    scaled: bool = False  # this pass, and no other, applies the call's scale
    # Strides of the response in elements: one for each of ``lengths`` in "multiply", and for
    # (outer, bin, inner) in the fused filters.
    response: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return self.outer * math.prod(self.lengths) * self.inner


class Schedule(NamedTuple):
    """The passes of both directions. A filter has only ``forward`` ones."""

    problem: Problem
    forward: tuple[Pass, ...]
    backward: tuple[Pass, ...]

    def work_bytes(self, backward: bool) -> int:
        """Size of the "work" buffer, which holds one spectrum and starts the call's work area."""
        used = any(step.dst == "work" for step in (self.backward if backward else self.forward))
        return math.prod(self.problem.spectrum) * self.problem.itemsize if used else 0


class Rules(ABC):
    """What a backend can do and what it does best. Pure, and importable without the vendor's library."""

    rank = 1  # the most lengths in one transform pass
    # True if "c2r" overwrites its input or needs it exactly Hermitian. A "hermitian" pass then comes
    # first. Otherwise "c2r" must leave "src" alone and ignore the imaginary parts that NumPy ignores.
    fragile_c2r = False

    @abstractmethod
    def allows(self, step: Pass, problem: Problem) -> bool:
        """Whether ``step.route`` can run this transform or fused filter.

        A transform over one length must be allowed as "vendor" or as "tiled".
        """

    @abstractmethod
    def choose(self, step: Pass, problem: Problem) -> Route | None:
        """The allowed route that is expected to be fastest.

        None has the planner split a pass over several lengths, or a fused filter, into simpler ones.
        """


class Device(ABC):
    """One memory that has its own budget."""

    idle_seconds: float | None = 30.0  # how long a cached handle stays unused; None for ever
    survives_fork = False
    keeps_freed = True  # what a destroyed handle held goes back to the system only at ``trim``

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def capacity(self) -> int:
        """The bytes that this process may use. Called often."""

    def pooled(self) -> int:
        """Bytes in use in the array library's pool."""
        return 0

    def spare(self) -> int:
        """Bytes that the array library's pool holds unused."""
        return 0

    @abstractmethod
    def trim(self) -> None:
        """Give unused memory back to the system."""


class Queue:
    """Where a call runs: the host, a SYCL queue, or a CUDA stream in its context."""

    __slots__ = ("device", "native", "scope")
    capture: Hashable = None  # identifies the graph capture that is recording this queue, if any
    stream = 0  # tells apart the queues of one scope. A pool keeps the freed memory of each to itself.

    def __init__(self, device: str, scope: Hashable = None, native: Any = None) -> None:
        self.device = device
        self.scope = scope  # what a handle is committed to; never equal for two different ones
        self.native = native  # the array library's queue or stream

    @property
    def space(self) -> Hashable:
        """Equal for queues that can read each other's arrays."""
        return self.device

    def current(self) -> contextlib.AbstractContextManager[Any]:
        """Make this queue's context current, and restore the caller's afterwards."""
        return contextlib.nullcontext()

    def synchronize(self) -> None:
        """Wait for the work submitted so far."""

    def alive(self) -> bool:
        """False once the caller has destroyed the context, and with it whatever was committed there."""
        return True

    def idle(self) -> bool:
        """Whether the queues that fftgc has used in this queue's context are idle, as far as it can ask."""
        return True


class Program(ABC):
    """A schedule bound to a context or queue. Making one is cheap and acquires nothing.

    Any method may be cut short by Ctrl-C, and may be re-entered on the same thread by a finalizer.
    A vendor's out-of-memory status is raised as ``MemoryError``, any other as ``BackendError``.
    """

    least = 0  # ``commit`` will hold at least this many bytes,
    held = 0  # and at most this many. ``commit`` replaces the bound with what it measured.
    work = (0, 0)  # bytes of work area that a forward and a backward call need; ``commit`` may correct it
    transient = (0, 0)  # bytes that the vendor takes by itself during such a call

    stalls = False  # ``destroy`` waits for the whole device, so only the reaper calls it without need

    def __init__(self, schedule: Schedule, queue: Queue) -> None:
        self.schedule = schedule
        self.queue = queue

    def estimate(self) -> int:
        """The bytes that a forward call would need in all, found without keeping any."""
        return self.held + self.work[0] + self.transient[0]

    @abstractmethod
    def commit(self) -> None:
        """Acquire the native handles. ``destroy`` follows even if this fails."""

    @abstractmethod
    def execute(
        self, src: Any, dst: Any, backward: bool, scale: float, response: Any, work: Any, queue: Any
    ) -> None:
        """Run one direction. Several threads may do so at once, each with its own work area.

        Arrays come as their adapter's views: NumPy arrays on the host, addresses on CUDA and USM arrays
        on SYCL. ``work`` is None if no bytes were asked for, and is otherwise aligned to 64 bytes.
        """

    def quiet(self) -> bool:
        """Whether ``destroy`` would now hold up no other thread. May wait for that to be so."""
        return True

    @abstractmethod
    def destroy(self) -> None:
        """Release whatever is still held, from any thread. A second call releases nothing twice."""


class Backend(ABC):
    """A vendor library. Constructing one loads it, or raises ``BackendUnavailableError``."""

    name: str
    rules: Rules

    @abstractmethod
    def describe(self) -> tuple[str, dict[str, str]]:
        """The library's version, and a description of each device by its name."""

    @abstractmethod
    def program(self, schedule: Schedule, queue: Queue) -> Program:
        """Bind a schedule without committing it."""

    def algorithm(self, step: Pass, problem: Problem) -> str:
        """Which of the backend's algorithms runs a pass of the "kernel" route, in words."""
        return ""

    def numpy_entry(self, *expected: Any) -> Callable[[Any, Any, Any, float], Any] | None:
        """A compiled ``(execute, x, out, scale)`` that checks NumPy arrays and runs a program's ``execute``.

        ``expected`` is the input's shape and dtype, the output's, and whether the direction is backward. The
        function returns ``out``, or a new array for None. If anything is unusual, or a work area is needed,
        it writes nothing and returns None.
        """
        return None

    def trim(self) -> None:  # noqa: B027
        """Release the buffers that the vendor keeps between calls."""


def even_part(total: int, most: int) -> int:
    """The size of the fewest, nearly equal parts of at most ``most``, or of 1."""
    return -(-total // -(-total // max(1, most)))


def kernel_switch() -> str:
    """``FFTGC_KERNELS``: "0" for no transform kernels of our own, "1" for any, or the widest SIMD to use."""
    value = os.environ.get("FFTGC_KERNELS") or "1"
    if value not in ("0", "1", "avx2", "avx512"):
        raise ValueError(f"FFTGC_KERNELS must be 0, 1, avx2 or avx512; got {value!r}")
    return value


def cache_folder() -> Path:
    """Where a backend may keep what it compiles. It may not exist, or not be writable."""
    base = os.environ.get("XDG_CACHE_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "fftgc")


# Each backend's kind of device and its class. The first that loads is the default for its kind.
BACKENDS = {
    "mkl": ("cpu", "fftgc_mkl.backend:MklBackend"),
    "portable": ("cpu", "fftgc_portable.backend:NumpyBackend"),
    "mkl_fft": ("cpu", "fftgc_portable.backend:MklFftBackend"),
    "sycl": ("sycl", "fftgc_sycl.backend:SyclBackend"),
    "cufft": ("cuda", "fftgc_cufft.backend:CufftBackend"),
}
DEVICES = {
    "cpu": "fftgc.arrays.host:HostDevice",
    "sycl": "fftgc.arrays.dpnp:SyclDevice",
    "cuda": "fftgc.arrays.cuda:CudaDevice",
}


def load(path: str, kind: str) -> Any:
    """Import ``module:attribute``, which serves that kind of device or that library."""
    module, _, attribute = path.partition(":")
    try:
        return getattr(importlib.import_module(module), attribute)
    except ImportError as error:
        raise BackendUnavailableError(f"{error}; {installing.advice(kind)}") from error


def kind_of(device: str) -> str:
    return device.partition(":")[0]


@functools.cache
def find_backend(name: str) -> Backend:
    kind, path = BACKENDS[name]
    backend: Backend = load(path, kind)()
    return backend


@functools.cache
def default_backend(kind: str) -> Backend:
    problems = []
    for name, (serves, _) in BACKENDS.items():
        if serves == kind:
            try:
                return find_backend(name)
            except BackendUnavailableError as error:
                problems.append(f"{name}: {error}")
    raise BackendUnavailableError("; ".join(problems))


@functools.cache
def find_device(name: str) -> Device:
    kind = kind_of(name)
    if kind not in DEVICES:
        raise ValueError(f"unknown device {name!r}; pass None, an array or a plan's .device")
    device: Device = load(DEVICES[kind], kind)(name)
    return device
