"""Finds cuFFT and the GPUs."""

from collections.abc import Iterable

from cuda.bindings import driver
from nvmath.bindings import cufft

from fftgc import installing
from fftgc.contract import Backend, Program, Queue, Schedule
from fftgc.errors import BackendUnavailableError
from fftgc.settings import kernel_switch
from fftgc_cufft import compiler, launcher
from fftgc_cufft.launches import call
from fftgc_cufft.program import CufftProgram
from fftgc_cufft.rules import cufft_rules


class CufftBackend(Backend):
    name = "cufft"

    def __init__(self) -> None:
        try:
            call("cuInit", 0)
        except Exception as error:  # the bindings have their own errors for a library that is missing
            raise BackendUnavailableError(
                f"no NVIDIA GPU with a working driver was found: {error}"
            ) from error
        limit = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        devices = [call("cuDeviceGet", index) for index in range(call("cuDeviceGetCount"))]
        self._shared = min((call("cuDeviceGetAttribute", limit, device) for device in devices), default=0)
        self.rules = cufft_rules(kernel_switch() != "0", self._shared)
        try:
            self.version = cufft.get_version()
            compiler.architectures()  # even the plain route scales with a kernel of ours
        except Exception as error:
            raise BackendUnavailableError(
                f"cuFFT or NVRTC cannot be loaded ({error}); {installing.advice('cuda')}"
            ) from error
        if compiled := launcher.compiled():
            self.compile_gpu_call = compiled.bound_call

    def describe(self) -> tuple[str, dict[str, str]]:
        devices = {}
        for index in range(call("cuDeviceGetCount")):
            device = call("cuDeviceGet", index)
            name = call("cuDeviceGetName", 128, device).partition(b"\0")[0].decode()
            devices[f"cuda:{index}"] = f"{name}, {call('cuDeviceTotalMem', device) / 2**30:.0f} GiB"
        return f"cuFFT {self.version // 1000}.{self.version % 1000 // 100}.{self.version % 100}", devices

    def program(self, schedules: Iterable[Schedule], queue: Queue) -> Program:
        return CufftProgram(schedules, queue, self._shared)
