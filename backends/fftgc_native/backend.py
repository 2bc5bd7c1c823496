"""fftgc's own kernels on the host."""

import importlib
from collections.abc import Iterable
from typing import Any

from fftgc.contract import Backend, Program, Queue, Schedule
from fftgc.devices.host import processor
from fftgc.errors import BackendUnavailableError
from fftgc.settings import kernel_switch
from fftgc_native.program import ExecutorProgram
from fftgc_native.rules import VECTOR_BYTES, host_rules, kernels

_WIDEST = {"0": 0, "1": max(VECTOR_BYTES.values()), **VECTOR_BYTES}  # for each value of the switch


class ExecutorBackend(Backend):
    """A backend whose schedules the compiled executor runs."""

    def __init__(self) -> None:
        widest = _WIDEST[kernel_switch()]
        try:
            self.executor: Any = importlib.import_module("fftgc_native._executor")
        except ImportError as error:
            raise BackendUnavailableError(
                f"the compiled executor is missing ({error}); install a C++17 compiler, GCC or Clang, and "
                "reinstall fftgc"
            ) from error
        usable = [isa for isa in self.executor.instruction_sets() if VECTOR_BYTES[isa] <= widest]
        self.isa: str | None = usable[-1] if usable else None
        self.compile_call = self.executor.bound_call

    def devices(self) -> dict[str, str]:
        return {"cpu": f"{processor()}, " + (f"{self.isa} kernels" if self.isa else "kernels off")}

    def program(self, schedules: Iterable[Schedule], queue: Queue) -> Program:
        return ExecutorProgram(schedules, queue, self.executor, self.isa or "")


class NativeBackend(ExecutorBackend):
    name = "native"

    def __init__(self) -> None:
        super().__init__()
        if self.isa is None:
            raise BackendUnavailableError(
                "this backend has only fftgc's own kernels, and FFTGC_KERNELS=0 turns them off"
            )
        self.rules = host_rules(kernels(self.executor, self.isa))

    def describe(self) -> tuple[str, dict[str, str]]:
        return "fftgc's own kernels", self.devices()
