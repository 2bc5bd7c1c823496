"""oneMKL on the host, beside the kernels of the native backend and in the same executor.

Loading oneMKL changes which code pyFFTW and torch call. So it is loaded only once a schedule uses it.
"""

import dataclasses
import logging
from collections.abc import Iterable

from fftgc.contract import Program, Queue, Rules, Schedule
from fftgc.errors import BackendUnavailableError
from fftgc_mkl import library
from fftgc_mkl.rules import mkl_rules
from fftgc_native.backend import ExecutorBackend
from fftgc_native.rules import host_rules, kernels

log = logging.getLogger("fftgc")


class MklBackend(ExecutorBackend):
    name = "mkl"

    def __init__(self) -> None:
        super().__init__()
        if not hasattr(self.executor, "mkl"):
            raise BackendUnavailableError(
                "fftgc was built without oneMKL's solvers, which are for x86-64 Linux; there, reinstall it"
            )
        self._version = self._failure = ""  # the first once oneMKL is loaded, the second if it did not load
        self.rules = mkl_rules(self.executor, self.isa, intel=self.executor.mkl.is_intel())
        self._vendor_solvers = {solver.name for solver in self.rules.solvers if not solver.is_kernel}
        if self.isa is None:
            self._version = library.load(self.executor.mkl)
        else:
            library.find()
            self._kernels_alone = host_rules(kernels(self.executor, self.isa))
            self.rules = dataclasses.replace(self.rules, fallback=self._fallback)

    def _loads(self) -> bool:
        if not (self._version or self._failure):
            try:
                self._version = library.load(self.executor.mkl)
            except BackendUnavailableError as error:
                self._failure = str(error)
                log.warning("fftgc's own kernels take oneMKL's share, because %s", self._failure)
        return bool(self._version)

    def _uses_vendor(self, schedule: Schedule) -> bool:
        return any(step.core and step.core.solver in self._vendor_solvers for step in schedule.passes)

    def _fallback(self, schedule: Schedule) -> Rules | None:
        if self._version or not self._uses_vendor(schedule) or self._loads():
            return None
        return self._kernels_alone

    def program(self, schedules: Iterable[Schedule], queue: Queue) -> Program:
        schedules = tuple(schedules)
        if not self._version and any(map(self._uses_vendor, schedules)) and not self._loads():
            raise BackendUnavailableError(self._failure)
        return super().program(schedules, queue)

    def describe(self) -> tuple[str, dict[str, str]]:
        """Only oneMKL can tell its version, so this loads it."""
        return self._version if self._loads() else f"kernels alone, because {self._failure}", self.devices()

    def trim(self) -> None:
        if self._version:
            self.executor.mkl.free_buffers()
