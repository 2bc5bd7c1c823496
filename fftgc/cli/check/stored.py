"""Arrays on a device, laid out as a problem asks, that can tell what a call has changed."""

import math
from typing import Any

import numpy as np

from fftgc.arrays import adapt
from fftgc.cli.devices import Device
from fftgc.cli.links import Data
from fftgc.cli.shapes import Storage


def fetch(x: Any) -> np.ndarray:
    return adapt(x)[0].to_host(x)


def _unused(dtype: np.dtype) -> Any:
    """Fills outputs and the gaps in arrays, where any use of it spoils a result."""
    return dtype.type(127 if dtype.kind in "biu" else 6e4 if dtype == np.float16 else 1e30)


class Stored:
    """An array on the device, as a view of a block whose other elements must never change."""

    def __init__(
        self, device: Device, storage: Storage, data: Data, values: np.ndarray | None = None
    ) -> None:
        shape = data.shape
        self.shape, self.storage = shape, storage.of_rank(len(shape))
        self.steps = [step if device.has_negative_strides else abs(step) for step in self.storage.steps]
        self.extent = [
            shape[axis] * abs(self.steps[axis]) + self.storage.margins[axis] for axis in self.storage.order
        ]
        self.before = np.full(storage.offset + math.prod(self.extent), _unused(np.dtype(data.dtype)))
        if values is not None:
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
        return np.array_equal(fetch(self.block), self.before)

    def gaps_are_unchanged(self) -> bool:
        if self.before.size == math.prod(self.shape):
            return True
        now = np.array(fetch(self.block))
        self.view(now)[...] = self.view(self.before)
        return np.array_equal(now, self.before)


def padded(device: Device, values: np.ndarray, result: Data) -> tuple[Any, Any]:
    """The input and the output of a real transform, in one block: FFTW's padded in-place layout."""
    given = Data(values.shape, values.dtype.name)
    spectrum = given if given.is_complex else result

    def side(block: Any, data: Data, library: Any) -> Any:
        parts = block if data.is_complex else block.view(getattr(library, data.dtype))
        return parts.reshape((*spectrum.shape[:-1], -1))[..., : data.shape[-1]]

    block = np.full(math.prod(spectrum.shape), _unused(np.dtype(spectrum.dtype)))
    side(block, given, np)[...] = values
    placed = device.put(device.exact.array(block))
    return side(placed, given, device.xp), side(placed, result, device.xp)
