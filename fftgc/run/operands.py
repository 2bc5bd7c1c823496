"""The arrays that a plan multiplies by: the user's own, which it holds, or constants, which it has copied."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from fftgc.arrays import adapter_of
from fftgc.arrays.adapter import Adapter, Array
from fftgc.contract import Queue
from fftgc.devices.host import HOST_QUEUE
from fftgc.layout import Layout, Shape
from fftgc.lifetime.allocator import allocator_for, plan_first
from fftgc.run.results import allocate
from fftgc.transform.chain import Transform
from fftgc.transform.maps import Derivation
from fftgc.transform.striping import stripe, striped_shape, unstriped


class Placed(NamedTuple):
    """An array in one memory."""

    array: Array
    adapter: Adapter
    home: Queue | None = None  # that it was allocated for; None if it is the user's


def _rounded(array: Array) -> Array:
    """No backend reads long double, which only NumPy has."""
    if isinstance(array, np.ndarray) and array.dtype.char in "gG":
        return array.astype(complex if array.dtype.kind == "c" else float)
    return array


class Operand(ABC):
    __slots__ = ("arrays", "original", "rows", "shape")

    def __init__(self, original: Placed, rows: int = 0) -> None:
        """``rows`` is 0 unless the array is striped."""
        self.original, self.shape, self.rows = original, original.array.shape, rows
        # The latest of each, for the compiled call.
        self.arrays: dict[Derivation | None, Placed] = {None: original}

    @abstractmethod
    def on(self, adapter: Adapter, x: Array, queue: Queue, derivation: Derivation | None) -> Placed:
        """The array for a call on ``x``."""

    def check(self) -> None:
        if (now := self.original.array.shape) != self.shape:
            raise ValueError(
                f"an array that the plan multiplies by now has shape {tuple(now)}, and was planned as "
                f"{tuple(self.shape)}"
            )

    def on_host(self) -> np.ndarray:
        array, adapter, home = self.original
        with (home or adapter.queue(array)).current():
            return np.asarray(_rounded(adapter.to_host(array)))

    def stored(self, shape: Shape) -> Shape:
        """The shape of the array for a source of this shape."""
        return striped_shape(shape, self.rows) if self.rows else shape

    def dense_layout(self, shape: Shape) -> Layout:
        return Layout.dense(self.stored(shape), self.original.adapter.dtype(self.original.array))

    def layout(self, shape: Shape) -> Layout:
        """As a call would find it."""
        return self.dense_layout(shape)


class Held(Operand):
    """The user's array itself, so each call sees what it then holds."""

    __slots__ = ()

    def on(self, adapter: Adapter, x: Array, queue: Queue, derivation: Derivation | None) -> Placed:
        self.check()
        array, own, _ = self.original
        if (device := own.device(array)) != queue.device or own.lazy:
            what = "a lazy array" if own.lazy else f"an array on {device}"
            raise TypeError(f"the plan multiplies by {what}, and the input is an array on {queue.device}")
        if own is adapter:
            adapter.check_together(x, array, "w")
        array = _rounded(own.readable(array))
        return Placed(own.derived(array, derivation) if derivation else array, own)

    def layout(self, shape: Shape) -> Layout:
        array, own, _ = self.original
        if own.lazy:
            return self.dense_layout(shape)
        array = _rounded(own.readable(array))
        return own.layout(array, own.address(array)).reshaped(shape)

    def copied(self, memo: dict[int, Any]) -> "Held":
        """Like ``copy.deepcopy``, which by itself cannot copy a dpnp array."""
        self.check()
        array = self.original.array
        if not hasattr(array, "__deepcopy__"):
            memo.setdefault(id(array), array.copy())
        return Held(self.original._replace(array=copy.deepcopy(array, memo)))


class Constant(Operand):
    """A plan's own copy, shared with the plans that derive from it.

    Uploads and derived arrays are made at first use.
    """

    def __init__(self, original: Placed, rows: int = 0) -> None:
        assert original.home is not None
        super().__init__(original, rows)
        self._copies: dict[Hashable, Placed] = {(original.home.space, None): original}

    @classmethod
    def of_host(cls, array: np.ndarray) -> "Constant":
        return cls(Placed(array, adapter_of("numpy"), HOST_QUEUE))

    @classmethod
    def copy_of(cls, source: Adapter, array: Array, dtype: np.dtype, adapter: Adapter, x: Array) -> Operand:
        """Copy ``array`` to where the work on ``x`` runs."""
        if adapter.is_abstract(x):
            return Held(Placed(adapter.cloned(brought(source, array, dtype, adapter, x), dtype), adapter))
        if adapter.lazy:
            return cls.of_host(np.array(source.to_host(array), dtype, order="C"))
        queue = adapter.queue(x)
        if queue.capture:
            raise plan_first()
        with queue.current():
            return cls(_own_copy(adapter, brought(source, array, dtype, adapter, x), dtype, queue))

    def on(self, adapter: Adapter, x: Array, queue: Queue, derivation: Derivation | None) -> Placed:
        key = queue.space, derivation
        if key not in self._copies:
            if queue.capture:
                raise plan_first()
            values = Operand.on_host(self)  # as they are stored
            values = np.array(derivation(values) if derivation else values, order="C")
            with queue.current():
                own = _own_copy(adapter, _uploaded(adapter, values, queue), values.dtype, queue)
            self.arrays[derivation] = self._copies.setdefault(key, own)
        return self._copies[key]


class Striped(Constant):
    """A long filter's response, stored as transform/striping.py says. Its derivations are elementwise."""

    def __init__(self, original: Placed, bins: int) -> None:
        super().__init__(original, original.array.shape[-2])
        self.bins = bins

    @classmethod
    def of(cls, array: Array, rows: int, dtype: np.dtype, adapter: Adapter, queue: Queue) -> "Striped":
        """Of an array that the queue can read."""
        shape = tuple(array.shape)
        with queue.current():
            own = _own_array(adapter, striped_shape(shape, rows), dtype, queue)
            stripe(own, array, adapter.copy)
            queue.synchronize()  # later calls may come on any queue
        return cls(Placed(own, adapter, queue), shape[-1])

    def on_host(self) -> np.ndarray:
        return np.asarray(unstriped(super().on_host(), self.bins))


def brought(source: Adapter, array: Array, dtype: np.dtype, adapter: Adapter, x: Array) -> Array:
    """``array`` if it has the library and the context of ``x``; otherwise a copy there, of that dtype."""
    if source is adapter and adapter.share_scope(x, array):
        return array
    queue = adapter.queue(x)
    if queue.capture:
        raise plan_first()
    with queue.current():
        return _uploaded(adapter, np.array(source.to_host(array), dtype, order="C"), queue)


def _uploaded(adapter: Adapter, values: np.ndarray, queue: Queue) -> Array:
    return allocator_for(queue.device).retry(adapter.from_host, values, queue)


def _own_array(adapter: Adapter, shape: Shape, dtype: np.dtype, queue: Queue) -> Array:
    with adapter.for_later():
        return allocate(allocator_for(queue.device), adapter, shape, dtype, queue)


def _own_copy(adapter: Adapter, array: Array, dtype: np.dtype, queue: Queue) -> Placed:
    own = _own_array(adapter, tuple(array.shape), dtype, queue)
    adapter.copy(own, array)
    queue.synchronize()  # later calls may come on any queue
    return Placed(own, adapter, queue)


class Factors(NamedTuple):
    """The arrays that one call multiplies by, in the order of its transform's sources."""

    arrays: tuple[Placed, ...] = ()
    layouts: tuple[Layout, ...] = ()
    addresses: tuple[int, ...] = ()

    @classmethod
    def find(
        cls, transform: Transform, operands: tuple[Operand, ...], adapter: Adapter, x: Array, queue: Queue
    ) -> "Factors":
        found = []
        for source, shape in transform.sources.items():
            operand = operands[source.operand]
            placed = operand.on(adapter, x, queue, source.derivation)
            address = placed.adapter.address(placed.array)
            layout = placed.adapter.layout(placed.array, address)
            if layout.dtype.kind not in ("biufV" if source in transform.real_sources else "biufcV"):
                raise TypeError(f"an array that the plan multiplies by now has dtype {layout.dtype}")
            found.append((placed, layout.reshaped(operand.stored(shape)), address))
        return cls(*zip(*found, strict=True))

    def clash(self, layout: Layout, address: int) -> bool:
        """Whether writing that array might change one of these."""
        return any(
            address - at in each.clashes(layout)
            for each, at in zip(self.layouts, self.addresses, strict=True)
        )

    def may_need_keeping(self, queue: Queue) -> bool:
        """Not while all work is on the default stream."""
        return any(home is not None and (home.stream or queue.stream) for _, _, home in self.arrays)

    def keep(self, queue: Queue) -> None:
        """Keep the constants' memory safe for the work that ``queue`` has just been given."""
        for array, adapter, home in self.arrays:
            if home is not None:
                adapter.keep(array, home, queue)


NO_FACTORS = Factors()


class KnownFactors(NamedTuple):
    """Recognises operands like those of an earlier call, in a fraction of the time of ``Factors.find``.

    It holds no array, since it outlives the plans.
    """

    adapter: Adapter
    layouts: tuple[Layout, ...]
    # For each source: its operand, its derivation, the operand's shape, and the array's kind and alignment.
    sources: tuple[tuple[int, Derivation | None, Shape, Hashable, int], ...]

    @classmethod
    def like(
        cls, factors: Factors, transform: Transform, operands: tuple[Operand, ...], adapter: Adapter
    ) -> "KnownFactors | None":
        """None unless each array is aligned, is of the call's library, and needed no conversion."""
        sources = []
        for source, placed, layout in zip(transform.sources, factors.arrays, factors.layouts, strict=True):
            operand = operands[source.operand]
            stored = operand.arrays.get(source.derivation)
            is_derived = type(operand) is Held and source.derivation is not None
            if placed.adapter is not adapter or not layout.aligned:
                return None
            kind, _ = place = adapter.locate(placed.array)
            # A tensor that needs a gradient is read through a detached one, which lies in the same place.
            if kind is None or not (is_derived or _is_at(stored, adapter, place)):
                return None
            alignment = adapter.alignment(layout.dtype)
            sources.append((source.operand, source.derivation, operand.shape, kind, alignment))
        return cls(adapter, factors.layouts, tuple(sources))

    def find(self, operands: tuple[Operand, ...], x: Array, queue: Queue) -> Factors | None:
        adapter, arrays, addresses = self.adapter, [], []
        for index, derivation, shape, kind, alignment in self.sources:
            operand = operands[index]
            placed = operand.arrays.get(derivation)
            is_held = type(operand) is Held and operand.original.adapter is adapter
            if placed is None and is_held and adapter.locate(operand.original.array)[0]:
                placed = operand.on(adapter, x, queue, derivation)
            if placed is None or placed.adapter is not adapter or operand.shape != shape:
                return None
            array, _, home = placed
            found, address = adapter.locate(array)
            if found != kind or address % alignment:
                return None
            if home is None:
                if adapter.device(array) != queue.device:
                    return None
                adapter.check_together(x, array, "w")
            elif home.space != queue.space:
                return None
            arrays.append(placed)
            addresses.append(address)
        return Factors(tuple(arrays), self.layouts, tuple(addresses))


def _is_at(stored: Placed | None, adapter: Adapter, place: tuple[Hashable, int]) -> bool:
    return stored is not None and stored.adapter is adapter and adapter.locate(stored.array) == place
