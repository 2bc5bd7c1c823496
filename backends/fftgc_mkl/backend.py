"""oneMKL on the host. The passes themselves run in the compiled executor."""

import math
import re
from pathlib import Path
from typing import Any

from fftgc.backend import Backend, Pass, Problem, Program, Queue, Schedule, kernel_switch
from fftgc_mkl import library
from fftgc_mkl.rules import MklRules

# No machine addresses this many bytes, and the executor's 64-bit arithmetic is safe below it.
_ADDRESSABLE = 1 << 52
# Less scratch than this is counted as held, which spares a short call the cost of reserving it.
_SMALL_TRANSIENT = 64 << 10
_SWITCH = {"0": (), "1": ("avx2", "avx512"), "avx2": ("avx2",), "avx512": ("avx2", "avx512")}


class MklBackend(Backend):
    name = "mkl"

    def __init__(self) -> None:
        wanted = _SWITCH[kernel_switch()]
        self._native, self._version = library.load()
        usable = [isa for isa in self._native.instruction_sets() if isa in wanted]
        self.isa: str | None = usable[-1] if usable else None
        self.rules = MklRules(self.isa, intel=self._native.is_intel())

    def describe(self) -> tuple[str, dict[str, str]]:
        kernels = f"{self.isa} kernels" if self.isa else "kernels off"
        return self._version, {"cpu": f"{_processor()}, {kernels}"}

    def program(self, schedule: Schedule, queue: Queue) -> Program:
        return MklProgram(schedule, queue, self._native, self.isa)

    def algorithm(self, step: Pass, problem: Problem) -> str:
        alone = Schedule(problem, (step,), ())
        return str(self._native.Executor(alone, self.isa, *_array_bytes(problem)).algorithm())

    def numpy_entry(self, *expected: Any) -> Any:
        return self._native.numpy_entry(*expected)

    def trim(self) -> None:
        self._native.free_buffers()


class MklProgram(Program):
    def __init__(self, schedule: Schedule, queue: Queue, native: Any, isa: str | None) -> None:
        super().__init__(schedule, queue)
        sizes = _array_bytes(schedule.problem)
        self._executor = None
        if max(sizes) > _ADDRESSABLE:
            self.least = self.held = max(sizes)
            return
        self._executor = native.Executor(schedule, isa or "", *sizes)
        self.least, self.held, self.work, transient = self._executor.needs()
        self._kept_scratch = 0
        if max(transient) < _SMALL_TRANSIENT:
            self._kept_scratch = max(transient)
            self.held += self._kept_scratch
        else:
            self.transient = transient

    def commit(self) -> None:
        if self._executor is None:
            raise MemoryError(f"no array can have the shape {self.schedule.problem.shape}")
        self.held = self._executor.commit() + self._kept_scratch
        # Shadows the method, so that a call runs no Python frame. It refers to the executor, not to self.
        self.execute = self._executor.entry()  # type: ignore[method-assign]

    def execute(
        self, src: Any, dst: Any, backward: bool, scale: float, response: Any, work: Any, queue: Any
    ) -> None:
        raise ValueError("the program has not been committed")

    def destroy(self) -> None:
        if self._executor is not None:
            self._executor.destroy()


def _array_bytes(problem: Problem) -> tuple[int, int, int]:
    """The sizes of a forward call's input, output and response."""
    signal = math.prod(problem.shape) * problem.itemsize // (1 if problem.halved is None else 2)
    if problem.varies is None:
        return signal, math.prod(problem.spectrum) * problem.itemsize, 0
    response = math.prod(n for n, varies in zip(problem.spectrum, problem.varies, strict=True) if varies)
    return signal, signal, response * problem.itemsize


def _processor() -> str:
    try:
        model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    except OSError:
        model = None
    return model[1] if model else "x86-64"
