"""oneMKL on the host, beside the kernels of the native backend and in the same executor."""

from fftgc.errors import BackendUnavailableError
from fftgc_mkl import library
from fftgc_mkl.rules import mkl_rules
from fftgc_native.backend import ExecutorBackend


class MklBackend(ExecutorBackend):
    name = "mkl"

    def __init__(self) -> None:
        super().__init__()
        if not hasattr(self.executor, "mkl"):
            raise BackendUnavailableError("fftgc was built without oneMKL's solvers; reinstall it")
        self._version = library.load(self.executor.mkl)
        self.rules = mkl_rules(self.executor, self.isa, intel=self.executor.mkl.is_intel())

    def describe(self) -> tuple[str, dict[str, str]]:
        return self._version, self.devices()

    def trim(self) -> None:
        self.executor.mkl.free_buffers()
