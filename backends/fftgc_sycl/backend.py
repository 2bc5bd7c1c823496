"""oneMKL's DFT descriptors, committed to a dpctl queue."""

import importlib
import re
from collections.abc import Iterable
from typing import Any

from fftgc import installing
from fftgc.contract import Backend, Program, Queue, Schedule
from fftgc.devices.sycl_runtime import expose_cpu_device, refuse_after_fork
from fftgc.errors import BackendUnavailableError
from fftgc.toolkit import onemkl
from fftgc_sycl.rules import RULES
from fftgc_sycl.shim import Shim


class SyclBackend(Backend):
    name = "sycl"
    rules = RULES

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

    def program(self, schedules: Iterable[Schedule], queue: Queue) -> Program:
        refuse_after_fork()
        from fftgc_sycl.program import (
            SyclProgram,  # which imports dpnp, and so must wait for the checks above
        )

        return SyclProgram(schedules, queue, self.shim)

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
