"""Finds cuFFT and the GPUs."""

from collections.abc import Iterable

from cuda.bindings import driver
from nvmath.bindings import cufft

from fftgc import installing
from fftgc.contract import Backend, Program, Queue, Schedule
from fftgc.devices.cuda import call
from fftgc.errors import BackendUnavailableError
from fftgc.settings import kernel_switch
from fftgc_cufft import compiler, launcher
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.program import CufftProgram
from fftgc_cufft.rules import cufft_rules

_FIRST_WITH_CLUSTERS, _PORTABLE_CLUSTER = 90, 8


def _least_chip() -> Chip:
    """What every card in the machine has, since one schedule serves them all."""
    devices = [call("cuDeviceGet", index) for index in range(call("cuDeviceGetCount"))]

    def values(name: str) -> list[int]:
        attribute = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return [int(call("cuDeviceGetAttribute", attribute, device)) for device in devices]

    if not devices:
        return Chip()
    has_clusters = max(compiler.architectures()) >= _FIRST_WITH_CLUSTERS and all(values("CLUSTER_LAUNCH"))
    return Chip(
        processors=min(values("MULTIPROCESSOR_COUNT")),
        shared=min(values("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")),
        threads=min(values("MAX_THREADS_PER_MULTIPROCESSOR")),
        cluster=_PORTABLE_CLUSTER if has_clusters else 1,
        cache=min(values("L2_CACHE_SIZE")),
        double_slowdown=max(values("SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO")),
    )


class CufftBackend(Backend):
    name = "cufft"

    def __init__(self) -> None:
        try:
            call("cuInit", 0)
        except Exception as error:  # the bindings have their own errors for a library that is missing
            raise BackendUnavailableError(
                f"no NVIDIA GPU with a working driver was found: {error}"
            ) from error
        try:
            self.version = cufft.get_version()
            compiler.architectures()  # even the plain route scales with a kernel of ours
        except Exception as error:
            raise BackendUnavailableError(
                f"cuFFT or NVRTC cannot be loaded ({error}); {installing.advice('cuda')}"
            ) from error
        self._chip = _least_chip()
        self.rules = cufft_rules(kernel_switch() != "0", self._chip)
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
        return CufftProgram(schedules, queue, self._chip)
