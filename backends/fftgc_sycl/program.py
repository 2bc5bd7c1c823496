"""The descriptors and tables of some schedules, committed to one queue."""

import ctypes
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import dpctl.memory

from fftgc.contract import Core, Execute, Queue, Schedule
from fftgc.devices.sycl import require_double, turn
from fftgc.toolkit.boxes import Box
from fftgc.toolkit.onemkl_lengths import has_large_factor
from fftgc.toolkit.stack import with_stack
from fftgc.toolkit.stepwise import Launch, StepwiseProgram
from fftgc.transform.maps import Table
from fftgc_sycl.boxes import DpnpBoxes
from fftgc_sycl.layout import SLACK, Dft
from fftgc_sycl.shim import Shim
from fftgc_sycl.stages import Lowered

_WRAPPER_BYTES = 12 << 10  # the C++ and Python objects around a descriptor, which oneMKL does not count
_LONGEST_ESTIMATED = 1 << 48  # the vendor's estimate overflows on absurd lengths


class SyclProgram(StepwiseProgram):
    """The descriptors and their lock live in the shim, so no Python code ever runs with that lock held."""

    def __init__(self, schedules: Iterable[Schedule], queue: Queue, shim: Shim) -> None:
        device = queue.native.sycl_device
        self._cpu = device.is_cpu
        self._lowered = functools.cache(
            functools.partial(Lowered, threads=device.max_compute_units if self._cpu else 0)
        )
        super().__init__(schedules, queue)
        if any(dft.double for dft in self.parts):
            require_double(queue)
        self._shim = shim
        self._native = ctypes.c_void_p()  # the shim fills and clears this itself
        self.parts = {dft: self._bound(dft) for dft in self.parts}
        self._beside = self.objects + sum(table.nbytes for table in self.tables)
        self.least = self._beside + sum(dft.least() for dft in self.parts)
        self.held = self._beside + sum(bound + _WRAPPER_BYTES for bound in self.parts.values())

    def parts_of(self, core: Core) -> list[Dft]:
        return [self._lowered(core).dft]

    def _bound(self, dft: Dft) -> int:
        """The vendor's estimate is made for GPUs.

        On the CPU device it overstates up to 200 times, and can understate a length with a large factor.
        """
        if max(dft.batch, *dft.lengths) > _LONGEST_ESTIMATED:
            return dft.most_on_cpu()
        if self._cpu and any(map(has_large_factor, dft.lengths)):
            return dft.most_on_cpu()
        estimate = ctypes.c_int64()
        self._shim.check(self._shim.estimate(dft.native(), estimate))
        bound = max(estimate.value + SLACK, dft.least())
        return min(bound, dft.most_on_cpu()) if self._cpu else bound

    def core_needs(self, core: Core) -> tuple[int, int]:
        return self._lowered(core).scratch, self._lowered(core).transient

    def box_scratch(self, box: Box) -> int:
        return DpnpBoxes.scratch_bytes(box)

    def commit(self) -> None:
        with_stack(self._commit)

    def _commit(self) -> None:
        shim, queue, held, measured = self._shim, self.queue.native, self._beside, ctypes.c_int64()
        shim.check(shim.create(self._native, queue.addressof_ref()))
        for dft, bound in self.parts.items():
            shim.check(shim.commit(self._native, dft.native(), measured))
            # The CPU device is measured by a process-wide counter, which other users of oneMKL move too.
            trusted = not self._cpu or dft.least() < measured.value <= bound
            held += (measured.value if trusted else bound) + _WRAPPER_BYTES
        for table in self.tables:
            try:
                memory = self.tables[table] = dpctl.memory.MemoryUSMDevice(
                    table.nbytes, alignment=64, queue=queue
                )
            except dpctl.memory.USMAllocationError as error:
                raise MemoryError(str(error)) from None
            with turn(queue):
                memory.copy_from_host(table.values().view("u1"))
        self.held = held

    def table_address(self, table: Table) -> int:
        return int(self.tables[table]._pointer)

    def core_launch(self, core: Core) -> Launch:
        lowered, shim, native = self._lowered(core), self._shim, self._native
        stage = lowered.stage
        stage.transform = list(self.parts).index(lowered.dft)

        def launch(addresses: Sequence[int], scale: float, scratch: int, queue: Any) -> None:
            if status := shim.run(native, stage, addresses[1], addresses[0], scratch, scale):
                shim.check(status)

        return launch

    def box_launch(self, box: Box) -> Launch:
        if box.arrays[0].view.dtype.char in "dD":
            require_double(self.queue)
        return lambda addresses, scale, scratch, queue: DpnpBoxes(queue).run(box, addresses, scale, scratch)

    def bind(self, schedule: Schedule) -> Execute:
        run, synchronize = super().bind(schedule), self.queue.synchronize

        def execute(*arguments: Any) -> None:
            synchronize()
            run(*arguments)

        return execute

    def destroy(self) -> None:
        self.tables = dict.fromkeys(self.tables)
        self._shim.check(self._shim.destroy(self._native))
