"""Tables in the GPU's memory."""

from typing import Any

from cuda.bindings import driver

from fftgc.devices.cuda import call, failure
from fftgc.transform.maps import Table


class DeviceTable:
    work = 0

    def __init__(self, table: Table, stream: int) -> None:
        self.table = table
        self._stream = stream
        self._memory: list[Any] = []

    def bounds(self) -> tuple[int, int]:
        return self.table.nbytes, self.table.nbytes

    @property
    def address(self) -> int:
        return int(self._memory[0][1])

    def commit(self, sizing_only: bool = False) -> None:
        if sizing_only:
            return
        values = self.table.values()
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
