"""The classes that a backend implements."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from fftgc.contract.schedules import (
    Core,
    Fusion,
    Pass,
    Pipeline,
    Schedule,
)
from fftgc.layout import Shape
from fftgc.transform.legs import Leg
from fftgc.transform.maps import Table
from fftgc.transform.step import Signal


class Solver(ABC):
    """A named way to run a core. Pure."""

    name: str
    is_kernel = False  # it is our own code, and the vendor's solvers are the fallback for it
    scales_freely = True  # applying the call's scale takes it no extra trip through memory
    takes_placements = False  # it may be offered cores that have a ``Placement``

    @abstractmethod
    def trips(self, core: Core, workload: int) -> float | None:
        """The expected time, in trips of the core's data through memory. None declines the core.

        ``workload`` is the elements of a whole call, over which the time to compile a kernel would be spread.
        It is 0 for a one-shot, which should compile nothing slow.
        """


class Fuser(ABC):
    """A backend's way to run fused passes, for each of which it compiles a kernel. Pure."""

    name: str
    plane_bytes: int  # of the largest plane that one pass filters well
    cached_bytes: int  # of data that stays in the cache between passes, even without a pipeline

    @abstractmethod
    def is_worthwhile(self, elements: int, is_bare: bool, once: bool) -> bool:
        """Whether a transform of this size repays compiling. A bare one has nothing around it."""

    @abstractmethod
    def takes(self, length: int, double: bool, sparingly: bool) -> bool:
        """Whether legs can be made of this length. With ``sparingly`` it should be a common one."""

    @abstractmethod
    def padded(self, least: int, sparingly: bool) -> Iterable[int]:
        """The lengths to consider for a convolution that needs at least this one."""

    @abstractmethod
    def guess(self, legs: tuple[Leg, ...], x: Signal, order: Shape, turns: bool) -> float | None:
        """Roughly how many times longer than a copy such a pass takes, and at least 1. It must be quick."""

    @abstractmethod
    def cost(self, fusion: Fusion, order: Shape, read: int, written: int) -> float | None:
        """The expected time, as the bytes that could be copied in it. None declines the pass.

        The data is dense with its axes in ``order``, and the pass reads and writes so many bytes of it.
        """

    @abstractmethod
    def pipeline(self, passes: Sequence[Pass], axes: Shape) -> tuple[float, Pipeline] | None:
        """The cost of these passes as a pipeline, and its slabs, which may be cut along these axes."""

    @abstractmethod
    def in_pipelines(self) -> "Fuser":
        """The one by which to choose passes that are meant to be joined."""

    @abstractmethod
    def takes_fewer_rows(self, step: Pass) -> bool:
        """Whether the kernel of this pass can be launched on only the first rows along axis 0."""


@dataclasses.dataclass(frozen=True, eq=False)
class Rules:
    """What the planner knows of a backend."""

    solvers: tuple[Solver, ...]  # between them they accept every transform over one length
    rank: int  # the most lengths in one core
    tile_bytes: int  # of a slab that a pass loads, transforms and stores
    launch_bytes: int  # starting a core or a map takes as long as this many bytes take to go through memory
    tile_trips: float = 1.0  # of a map to or from a tile; less than 1 if the tile stays in a cache
    pairs_reals: bool = False  # real data must be aligned as complex data is
    maps_scale_freely: bool = True  # otherwise a core applies the scale, as that is cheaper
    # True if "c2r" overwrites its input or needs it exactly Hermitian. A "hermitian" core then comes first.
    # Otherwise "c2r" must leave its input alone, and ignore the imaginary parts that NumPy ignores.
    fragile_c2r: bool = False
    # A core and the one that undoes it always get the same solver and the same parts. Or, at the other
    # extreme, a real core and its inverse share nothing, so that a one-shot should not commit both.
    two_way: bool = False
    separate_reals: bool = False
    cosines: bool = False  # some solver takes "dct" and "dst"; otherwise they are maps around a real core
    # Gets a schedule ready to run, for a backend that loads its vendor's library late. If that fails, it
    # returns the rules by which to plan instead.
    fallback: "Callable[[Schedule], Rules | None] | None" = None
    fuser: Fuser | None = None
    at_once: Solver | None = None  # for ``Whole`` cores. Under one trip, it is faster than the other solvers.

    @property
    def caches_tiles(self) -> bool:
        return self.tile_trips < 1

    @property
    def cached_tile_bytes(self) -> int:
        """The largest tile that leaves room in a cache for what it is loaded from and stored to."""
        return 4 * self.tile_bytes

    @property
    def takes_placements(self) -> bool:
        return any(each.takes_placements for each in self.solvers)

    def names(self) -> list[str]:
        """All that a strategy can ask for."""
        return [each.name for each in (*self.solvers, self.fuser, self.at_once) if each]


class Device(ABC):
    """One memory that has its own budget."""

    idle_seconds: float | None = 30.0  # how long a cached handle stays unused; None for ever
    survives_fork = False
    keeps_freed = True  # what a destroyed handle held goes back to the system only at ``trim``
    # A batch whose passes would need more scratch is taken in slabs of at most this size.
    slab_bytes = 8 << 20

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def capacity(self) -> int:
        """The bytes that this process may use. Called often."""

    def queue(self) -> "Queue":
        """One on which to ask what a commit would take."""
        return Queue(self.name)

    def pooled(self) -> int:
        """Bytes in use in the array library's pool."""
        return 0

    def spare(self) -> int:
        """Bytes that the device's pool holds unused."""
        return 0

    def keeps_idle(self) -> bool:
        """Release the spare memory that has been idle too long, and say whether more will be."""
        return False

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

    def has_openmp(self) -> bool:
        """Whether work on the host may go to the calling thread's OpenMP team."""
        return False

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


# (src, dst, scale, operands, work, queue). All but the scale and the queue are addresses, and ``work`` is
# aligned to 64 bytes. Several threads may call it at once, each with its own work area. That of a ragged
# schedule takes the number of rows last, and its ``on_rows(rows)``, if it has one, gives a function that does
# not, for at most the rows of one piece.
Execute = Callable[..., None]

# The objects that describe a handle and are remembered for as long as it lives, with a plan and its inverse.
_HANDLE_BYTES, _PASS_BYTES = 10 << 10, 6 << 10


class Program(ABC):
    """The native resources of some schedules, in one context or queue. Making one is cheap and acquires
    nothing.

    Any method may be cut short by Ctrl-C, and may be re-entered on the same thread by a finalizer.
    A vendor's out-of-memory status is raised as ``MemoryError``, any other as ``BackendError``.
    """

    least = 0  # ``commit`` will hold at least this many bytes,
    held = 0  # and at most this many. ``commit`` replaces the bound with what it measured.
    passing = 0  # what it takes besides, only while it runs
    stalls = False  # ``destroy`` waits for the whole device, so only the reaper calls it without need

    def __init__(self, schedules: Iterable[Schedule], queue: Queue) -> None:
        self.schedules = tuple(schedules)
        self.queue = queue
        self.tables: dict[Table, Any] = {}
        self.parts: dict[Any, Any] = {}
        self.objects = _HANDLE_BYTES  # which ``least`` and ``held`` must include
        for schedule in self.schedules:
            self.objects += _PASS_BYTES * len(schedule.passes)
            for table in schedule.tables():
                self.tables[table] = None
            for core in schedule.cores():
                for part in self.parts_of(core):
                    self.parts[part] = None

    @abstractmethod
    def parts_of(self, core: Core) -> Iterable[Hashable]:
        """Names the things to commit for a core.

        Cores that can share one, such as two directions, name it alike.
        """

    def serves(self, schedule: Schedule) -> bool:
        """Whether the program holds all that the schedule needs."""
        return all(table in self.tables for table in schedule.tables()) and all(
            part in self.parts for core in schedule.cores() for part in self.parts_of(core)
        )

    @abstractmethod
    def needs(self, schedule: Schedule) -> tuple[int, int]:
        """The bytes of a call's work area, and those that the call takes by itself.

        ``commit`` may correct them.
        """

    def estimate(self, schedule: Schedule) -> int:
        """An upper bound on the bytes that the commit and a call would take, found without keeping any."""
        return self.held + self.passing + sum(self.needs(schedule))

    def lowest_limit(self, schedule: Schedule) -> int:
        """Likewise, the lowest memory limit under which a call is sure to run."""
        return self.estimate(schedule) - self.passing

    @abstractmethod
    def commit(self) -> None:
        """Acquire the parts and the tables. ``destroy`` follows even if this fails."""

    @abstractmethod
    def bind(self, schedule: Schedule) -> Execute:
        """The function that runs a schedule, from after the commit until the destroy."""

    def quiet(self) -> bool:
        """Whether ``destroy`` would now hold up no other thread. May wait for that to be so."""
        return True

    @abstractmethod
    def destroy(self) -> None:
        """Release whatever is still held, from any thread. A second call releases nothing twice."""


class Backend(ABC):
    """A way to compute on one kind of device. Making one loads it, or raises ``BackendUnavailableError``."""

    name: str
    rules: Rules
    # Makes the compiled twin of a bound call on the host, if the backend has one. See fftgc/run/bound.py.
    compile_call: Callable[..., Any] | None = None
    compile_gpu_call: Callable[..., Any] | None = None  # likewise on a GPU

    @abstractmethod
    def describe(self) -> tuple[str, dict[str, str]]:
        """The library's version, and a description of each device by its name."""

    @abstractmethod
    def program(self, schedules: Iterable[Schedule], queue: Queue) -> Program: ...

    def trim(self) -> None:  # noqa: B027
        """Release the buffers that the vendor keeps between calls."""
