"""oneMKL's DFT descriptors, committed to a dpctl queue."""

import ctypes
import importlib
import re
from typing import Any

from fftgc import installing, onemkl
from fftgc.backend import Backend, Program, Queue, Schedule
from fftgc.errors import BackendUnavailableError
from fftgc.onemkl_lengths import has_large_factor
from fftgc.stack import with_stack
from fftgc_sycl.layout import SLACK, Layout
from fftgc_sycl.rules import SyclRules
from fftgc_sycl.runtime import expose_cpu_device, refuse_after_fork
from fftgc_sycl.shim import Shim
from fftgc_sycl.stages import Lowered

_WRAPPER_BYTES = 12 << 10  # the C++ and Python objects around a descriptor, which oneMKL does not count
_LONGEST_ESTIMATED = 1 << 48  # the vendor's estimate overflows on absurd lengths


class SyclBackend(Backend):
    name = "sycl"
    rules = SyclRules()

    def __init__(self) -> None:
        refuse_after_fork()
        onemkl.require_importable("dpnp")
        expose_cpu_device()
        if not _devices():
            raise BackendUnavailableError(
                "no SYCL device was found. For the CPU device, pip install intel-opencl-rt, and import "
                "fftgc before dpctl or dpnp first looks for devices"
            )
        self.shim = Shim()

    def describe(self) -> tuple[str, dict[str, str]]:
        refuse_after_fork()
        version = re.search(r"Version (\S+?)(-Product)?\s", self.shim.version())
        devices = {
            f"sycl:{device.filter_string}": device.name.strip()
            + ("" if device.has_aspect_fp64 else " (single precision only)")
            for device in _devices()
        }
        return f"oneMKL {version[1]}" if version else self.shim.version(), devices

    def program(self, schedule: Schedule, queue: Queue) -> "SyclProgram":
        refuse_after_fork()
        return SyclProgram(schedule, queue, self.shim)

    def trim(self) -> None:
        try:
            refuse_after_fork()
        except BackendUnavailableError:
            return
        self.shim.check(self.shim.free_buffers())


def _devices() -> list[Any]:
    try:
        importlib.import_module("dpnp")  # which also loads the libraries that the shim is linked against
        return list(importlib.import_module("dpctl").get_devices())
    except ImportError as error:
        raise BackendUnavailableError(f"{error}; {installing.advice('sycl')}") from error


class SyclProgram(Program):
    """The descriptors and their lock live in the shim, so no Python code ever runs with that lock held."""

    def __init__(self, schedule: Schedule, queue: Queue, shim: Shim) -> None:
        super().__init__(schedule, queue)
        device = queue.native.sycl_device
        if schedule.problem.double and not device.has_aspect_fp64:
            raise TypeError(
                f"{queue.device} has no double precision; convert the array to float32 or complex64"
            )
        self._shim = shim
        self._native = ctypes.c_void_p()  # the shim fills and clears this itself
        self._cpu = device.is_cpu
        lowered = Lowered(schedule, device.max_compute_units if self._cpu else 0)
        self._stages = lowered.stages
        self._bounds = {layout: self._bound(layout) for layout in lowered.layouts}
        self.least = sum(layout.least() for layout in self._bounds)
        self.held = sum(bound + _WRAPPER_BYTES for bound in self._bounds.values())
        self.work = lowered.work[0], lowered.work[1]
        self.transient = lowered.scratch[0], lowered.scratch[1]

    def _bound(self, layout: Layout) -> int:
        """The vendor's estimate is made for GPUs.

        On the CPU device it overstates up to 200 times, and can understate a length with a large factor.
        """
        if max(layout.batch, *layout.lengths) > _LONGEST_ESTIMATED:
            return layout.most_on_cpu()
        if self._cpu and any(map(has_large_factor, layout.lengths)):
            return layout.most_on_cpu()
        estimate = ctypes.c_int64()
        self._shim.check(self._shim.estimate(layout.native(), estimate))
        bound = max(estimate.value + SLACK, layout.least())
        return min(bound, layout.most_on_cpu()) if self._cpu else bound

    def commit(self) -> None:
        with_stack(self._commit)

    def _commit(self) -> None:
        shim, held, measured = self._shim, 0, ctypes.c_int64()
        shim.check(shim.create(self._native, self.queue.native.addressof_ref(), self.schedule.problem.double))
        for layout, bound in self._bounds.items():
            shim.check(shim.commit(self._native, layout.native(), measured))
            # The CPU device is measured by a process-wide counter, which other users of oneMKL move too.
            trusted = not self._cpu or layout.least() < measured.value <= bound
            held += (measured.value if trusted else bound) + _WRAPPER_BYTES
        self.held = held

    def execute(
        self, src: Any, dst: Any, backward: bool, scale: float, response: Any, work: Any, queue: Any
    ) -> None:
        self.queue.synchronize()
        stages = self._stages[backward]
        status = self._shim.run(
            self._native,
            stages,
            len(stages),
            src._pointer,
            dst._pointer,
            None if work is None else work._pointer,
            None if response is None else response._pointer,
            scale,
        )
        if status:
            self._shim.check(status)

    def destroy(self) -> None:
        self._shim.check(self._shim.destroy(self._native))
