"""What fftgc needs from an array library."""

import contextlib
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from fftgc.contract import Queue
from fftgc.layout import Layout, Shape
from fftgc.transform.maps import Derivation

Array = Any
# (x, out). Their addresses and the queue, or None unless a pattern fits them. ``out`` may be None.
Match = Callable[[Any, Any], tuple[int, int, Queue] | None]
Find = Callable[[Any], int | None]  # the address of an array, if it is of the kind that is looked for
Make = Callable[[], Array | None]


class Pattern(NamedTuple):
    """The arrays that a bound call takes. A kind is what ``Adapter.locate`` says of an array."""

    device: str
    kind: Any
    out_kind: Any  # None until a call has come with an ``out``
    alignment: int
    out_alignment: int
    allocates: bool  # there need be no ``out``
    in_place: bool  # ``out`` may be ``x``
    same_start: bool  # ``out`` must begin where ``x`` does
    clashes: range  # or else must not be at these distances from it


def scalar_bytes(dtype: np.dtype) -> int:
    return dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize


def with_whole_scalars(layout: Layout, address: int) -> Layout:
    """Refuse an array that a CUDA kernel would fault on, which would ruin the context for every library."""
    dtype, scalar = layout.dtype, scalar_bytes(layout.dtype)
    if math.gcd(address, *layout.strides) % scalar and all(layout.shape):
        raise ValueError(
            f"a GPU cannot reach {dtype} elements unless their address and strides are "
            f"multiples of {scalar} bytes"
        )
    return layout


class Adapter(ABC):
    """One array library. Its arrays must also have ``shape`` and basic slicing that gives views."""

    # Results of this many bytes are counted. A check for garbage needs at least ``check_every`` new bytes.
    large = check_every = 1 << 17
    lazy = False  # its arrays are recipes, so planning for one commits nothing
    # ``intercept(operator, x, out)`` takes over a whole call, to record it or to defer it.
    intercept: Callable[[Any, Array, Array], Array] | None = None
    # ``claim(x, out)`` says whether a bound call on ``x`` may write to ``out``, and tells the library that it
    # does.
    claim: Callable[[Array, Array], bool] | None = None
    # ``finder(layout, device)`` gives a quicker test than ``locate``, which also checks the alignment. The
    # compiled calls use it, and ``address_of_new``, for arrays that are neither NumPy's nor CuPy's.
    finder: Callable[[Layout, str], Find] | None = None
    # For the compiled call on a GPU: the arrays' class, and the function that gives the current stream of a
    # device's number.
    gpu_access: tuple[type, Callable[[int], Any]] | None = None
    # Gives the number of threads that the library itself is set to use on the host.
    thread_setting: Callable[[], int] | None = None

    def coerce(self, x: Any) -> Array:
        """``x`` as an array of this library that the other methods take, sharing its memory if it has any."""
        return x

    @abstractmethod
    def dtype(self, x: Array) -> np.dtype: ...

    @abstractmethod
    def device(self, x: Array) -> str: ...

    def signature(self, x: Array) -> Hashable:
        """Stands for the shape, dtype and device, at the least cost."""
        return x.shape, x.dtype, self.device(x)

    def is_gpu_batch(self, x: Array) -> bool:
        """Whether ``x`` has rows, on a GPU. Then its signature and its kind begin with its shape."""
        return False

    @abstractmethod
    def queue(self, x: Array) -> Queue:
        """Where work on ``x`` runs now."""

    @abstractmethod
    def locate(self, x: Array) -> tuple[Hashable, int]:
        """For a bound call, at the least cost: something that stands for the layout, and the address.

        The first is None if the array needs a closer look.
        """

    @abstractmethod
    def ready(self, x: Array, device: str) -> Queue | None:
        """``queue``, if it is on that device, its context is current, and it is not being captured."""

    def matcher(self, pattern: Pattern) -> Match | None:
        """A quicker test than ``locate`` and ``ready`` make, if the library has one for this pattern."""
        return None

    @abstractmethod
    def address(self, x: Array) -> int:
        """Of the first element."""

    def address_of_new(self, x: Array) -> int:
        """Likewise for an array that this adapter has just allocated."""
        return self.address(x)

    def strides(self, x: Array) -> Shape:
        """In bytes."""
        return tuple(x.strides)

    def is_c_ordered(self, x: Array) -> bool:
        return bool(x.flags.c_contiguous)

    def is_aligned(self, x: Array) -> bool:
        return not self.address(x) % self.alignment(self.stored_dtype(x))

    def stored_dtype(self, x: Array) -> np.dtype:
        return self.dtype(x)

    def layout(self, x: Array, address: int) -> Layout:
        dtype = self.stored_dtype(x)
        return Layout.of(tuple(x.shape), self.strides(x), dtype, not address % self.alignment(dtype))

    def is_askew(self, x: Array) -> bool:
        """Whether no kernel can reach its elements, but ``copy`` can move them to and from a new array."""
        return False

    def readable(self, x: Array) -> Array:
        """``x``, or a copy if its memory does not hold its values as they are."""
        return x

    def alignment(self, dtype: np.dtype) -> int:
        """What the address of an array must be a multiple of, for a transform to work on it where it lies."""
        return dtype.itemsize * (1 if dtype.kind == "c" else 2)

    def writable(self, x: Array) -> bool:
        return True

    def native_queue(self, x: Array) -> Any:
        """The library's own object for ``queue``."""
        return self.queue(x).native

    def share_scope(self, x: Array, other: Array) -> bool:
        """Whether the two are in one context."""
        return self.queue(x).scope == self.queue(other).scope

    def check_together(self, x: Array, other: Array, name: str) -> None:  # noqa: B027
        """Refuse an array on the device of ``x`` that the queue of ``x`` cannot reach."""

    def check_constant(self, x: Array, name: str) -> None:  # noqa: B027
        """Refuse an array whose values cannot be copied, and warn if a copy would lose its derivative."""

    def detached(self, x: Array) -> Array:
        """``x`` as a constant, which no derivative follows."""
        return x

    def with_learned_operand(self, operator: Any, x: Array, making: Any, source: Array) -> Array | None:
        """``operator`` on ``x``, with the operand ``making(source)``, if that can be recorded as one call."""
        return None

    def has_derivative(self, x: Array) -> bool:
        """Whether automatic differentiation is following ``x``."""
        return False

    def is_parameter(self, x: Array) -> bool:
        """Whether ``x`` belongs to a model that is trained."""
        return False

    def is_nowhere(self, x: Array) -> bool:
        """Whether ``x`` has only a shape and a dtype. Its plans are the host's, and any plan takes it."""
        return False

    def is_abstract(self, x: Array) -> bool:
        """Whether ``x`` has no values, or a tracer or a transform must see all that is done for it.

        Planning for it then commits nothing, and a plan's own copy of an array comes from ``cloned``.
        """
        return False

    def cloned(self, x: Array, dtype: np.dtype) -> Array:
        """A constant copy, by the library's own operations."""
        raise NotImplementedError

    def derived(self, x: Array, derivation: Derivation) -> Array:
        """Likewise an array that is derived from a held one."""
        raise NotImplementedError

    def is_traced(self) -> bool:
        """Whether something is recording the library's operations, so that timing them would spoil both."""
        return False

    @abstractmethod
    def empty(self, shape: Shape, dtype: np.dtype, queue: Queue, like: Array = None) -> Array:
        """A C-contiguous array, or ``MemoryError``. Large ones are aligned to 64 bytes.

        A result takes from ``like`` whatever else the library's arrays have, such as a kind of memory.
        """

    def for_later(self) -> contextlib.AbstractContextManager[Any]:
        """Arrays that are made in this context suit any later call, whatever mode the library is in now."""
        return contextlib.nullcontext()

    def scratch(self, nbytes: int, queue: Queue) -> Array:
        """A work area, aligned to 64 bytes. A captured graph reuses it at each replay."""
        return self.empty((nbytes,), np.dtype(np.uint8), queue)

    def maker(self, shape: Shape, dtype: np.dtype, device: str) -> Make | None:
        """A quicker ``empty``, for a queue that is ``ready``.

        If it gives None, a ``MemoryError`` or a ``RuntimeError``, the array is left to ``empty``.
        """
        return None

    def owner(self, x: Array) -> object | None:
        """A weakly referable object that lives as long as the memory of a new ``x``.

        None if the device's pool counts that memory already.
        """
        return None

    def permute(self, x: Array, order: Shape) -> Array:
        return x.transpose(order)

    def copy(self, dst: Array, src: Array) -> None:
        """Copy between arrays of any layout that do not overlap, converting the dtype."""
        dst[...] = src

    def roll(self, x: Array, shifts: Shape, axes: Shape) -> Array:
        roll = sys.modules[type(x).__module__.partition(".")[0]].roll
        return roll(x, shifts, axes) if axes else roll(x, 0)

    @abstractmethod
    def to_host(self, x: Array) -> np.ndarray: ...

    @abstractmethod
    def from_host(self, x: np.ndarray, queue: Queue) -> Array:
        """An array for ``queue`` with the values of the C-contiguous ``x``. It may share their memory."""

    def keep(self, x: Array, home: Queue, queue: Queue) -> None:  # noqa: B027
        """Keep the memory of ``x``, allocated for ``home``, safe for the work now on ``queue``."""

    def continue_on(self, native: Any, x: Array) -> Array:
        """Order ``native`` after the work on ``x`` so far, and return ``x`` as usable there."""
        if native is not None:
            raise TypeError(f"host arrays have no queue, so theirs is None; got {type(native).__name__}")
        return x
