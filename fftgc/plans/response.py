"""A filter's own copy of its response."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from fftgc.arrays import adapt, adapter_of
from fftgc.arrays.adapter import Adapter, Array, Shape
from fftgc.arrays.host import HOST_QUEUE
from fftgc.backend import Queue
from fftgc.lifetime.allocator import Allocator, plan_first
from fftgc.plans import launch
from fftgc.plans.arguments import is_double


class Placed(NamedTuple):
    """The response as a C-contiguous array in one memory."""

    adapter: Adapter
    array: Array
    home: Queue
    view: Any


def full_shape(given: Shape, spectrum: Shape, dims: Shape) -> Shape:
    """The response's shape with every dimension, if it suits the spectrum."""
    missing = len(spectrum) - len(given)
    if missing > 0 and sorted(dims) != list(range(len(spectrum) - len(dims), len(spectrum))):
        raise ValueError(
            f"the response needs {len(spectrum)} dimensions, each 1 or the spectrum's {spectrum}, "
            f"because dims {dims} are not the trailing ones; got shape {given}"
        )
    shape = (1,) * missing + given
    if missing < 0 or any(n not in (1, full) for n, full in zip(shape, spectrum, strict=True)):
        raise ValueError(f"a response of shape {given} does not broadcast to the spectrum's {spectrum}")
    return shape


def checked(response: Any) -> tuple[Adapter, Array]:
    adapter, array = adapt(response)
    is_double(adapter.dtype(array))
    adapter.check_constant(array, "a filter's response")
    return adapter, array


def place(adapter: Adapter, array: Array, queue: Queue) -> Placed:
    queue.synchronize()  # later calls may come on any queue
    return Placed(adapter, array, queue, adapter.view(array) if adapter.view else array)


def _own_copy(allocator: Allocator, adapter: Adapter, array: Array, dtype: np.dtype, queue: Queue) -> Placed:
    own = launch.allocate(allocator, adapter, tuple(array.shape), dtype, queue)
    adapter.copy(own, array)
    return place(adapter, own, queue)


class Response:
    """Shared by a filter, its adjoint and its multiples. Conjugates and uploads are made at first use."""

    def __init__(self, original: Placed) -> None:
        self.original = original
        self._copies: dict[Hashable, Placed] = {(original.home.space, False): original}

    @classmethod
    def of_host(cls, array: np.ndarray) -> "Response":
        return cls(place(adapter_of("numpy"), array, HOST_QUEUE))

    @classmethod
    def copy_of(
        cls,
        source: Adapter,
        array: Array,
        dtype: np.dtype,
        allocator: Allocator,
        adapter: Adapter,
        queue: Queue,
    ) -> "Response":
        """Copy ``array`` to where ``queue`` runs."""
        if queue.capture:
            raise plan_first()
        if source is not adapter or source.queue(array).scope != queue.scope:
            array = adapter.from_host(np.array(source.to_host(array), dtype, order="C"), queue)
        return cls(_own_copy(allocator, adapter, array, dtype, queue))

    def on_host(self) -> np.ndarray:
        adapter, array, home, _ = self.original
        with home.current():
            return adapter.to_host(array)

    def on(self, allocator: Allocator, adapter: Adapter, queue: Queue, conjugate: bool) -> Placed:
        key = queue.space, conjugate
        if key not in self._copies:
            if queue.capture:
                raise plan_first()
            values = np.array(self.on_host(), order="C")
            if conjugate:
                np.conjugate(values, out=values)
            with queue.current():
                own = _own_copy(allocator, adapter, adapter.from_host(values, queue), values.dtype, queue)
                self._copies.setdefault(key, own)
        return self._copies[key]
