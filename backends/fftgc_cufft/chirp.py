"""The table that turns a transform of an awkward length into a filter of a fast one (Bluestein's method)."""

from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver

from fftgc_cufft.launches import call, failure


class Chirp(NamedTuple):
    itemsize: int
    length: int
    padded: int

    def table_bounds(self) -> tuple[int, int]:
        return ((self.padded + self.length) * self.itemsize,) * 2

    def values(self) -> np.ndarray:
        """The filter's response, and after it the chirp that multiplies the input and the output."""
        n, k = self.length, np.arange(self.length, dtype=np.int64)
        chirp = np.exp(-1j * np.pi * ((k * k + n) % (2 * n) - n) / n)
        taps = np.zeros(self.padded, complex)
        taps[k] = taps[-k] = chirp.conj()
        return np.concatenate([np.fft.fft(taps, norm="forward"), chirp]).astype(f"c{self.itemsize}")


class ChirpTable:
    work = 0

    def __init__(self, shape: Chirp, stream: int) -> None:
        self.shape = shape
        self._stream = stream
        self._memory: list[Any] = []

    @property
    def address(self) -> int:
        return int(self._memory[0][1])

    def commit(self, sizing_only: bool = False) -> None:
        if sizing_only:
            return
        values = self.shape.values()
        self._memory.extend(map(driver.cuMemAlloc, [values.nbytes]))  # stored before a Ctrl-C can land
        if status := self._memory[0][0]:
            self._memory.clear()
            raise failure("cuMemAlloc", status)
        call("cuMemcpyHtoDAsync", self.address, values.ctypes.data, values.nbytes, self._stream)
        call("cuStreamSynchronize", self._stream)  # later calls may come on any stream

    def destroy(self) -> None:
        if self._memory:
            address = self._memory[0][1]
            del self._memory[0]
            driver.cuMemFree(address)
