"""The kernels of a program's fused passes, from their compile until they are unloaded."""

import functools
import logging
from collections.abc import Callable, Iterable
from typing import Any

from cuda.bindings import driver

from fftgc.contract import Pass, Schedule, View
from fftgc.devices.cuda import call, failure
from fftgc.errors import BackendError
from fftgc.factors import prime_factors
from fftgc.toolkit.stack import on_new_threads
from fftgc_cufft import compiler
from fftgc_cufft.calls import Place
from fftgc_cufft.fused import kernel, pipeline
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.launches import MOST_SHARED, architecture
from fftgc_cufft.ragged import GridCall, calls_of

log = logging.getLogger("fftgc")
LEAST_CODE, MOST_CODE = 4 << 10, 256 << 10  # bytes of one kernel


def most_code(run: tuple[Pass, ...]) -> int:
    """A large prime factor has long butterflies, and may add as much again."""
    lengths = [leg.length for step in run if step.fusion for leg in step.fusion.legs]
    return MOST_CODE * (len(run) + sum(prime > 16 for n in lengths for prime in prime_factors(n)))


class FusedKernels:
    """Each program loads its own copy of the code, which it counts, and which goes when its handle does.

    A captured graph pins that handle, so the kernels that it launches stay too.
    """

    work = 0

    def __init__(self, schedules: Iterable[Schedule], chip: Chip) -> None:
        # Every other launch goes backwards.
        self._places = {
            run: k for each in schedules for k, run in enumerate(each.launches()) if run[0].fusion
        }
        self.launches: dict[tuple[Pass, ...], Any] = dict.fromkeys(self._places)
        self._chip = chip
        self._code: dict[tuple[Any, str], bytes] = {}  # by macros and source, until it is loaded
        self._nbytes = 0
        self._loaded: list[Any] = []  # what cuModuleLoadData has returned

    def bounds(self) -> tuple[int, int]:
        if self._nbytes:
            return self._nbytes, self._nbytes
        return LEAST_CODE, sum(map(most_code, self.launches))

    def compile(self) -> None:
        """All at once, and each only if it is not on disk."""
        self.launches = {
            run: pipeline.best_kernel(run, self._chip, k % 2 == 1) for run, k in self._places.items()
        }
        sources = dict.fromkeys((each.macros, each.source) for each in self.launches.values())
        compiles = [
            functools.partial(compiler.compiled, kernel.HEADERS, macros, architecture(), source)
            for macros, source in sources
        ]
        try:
            codes = on_new_threads(compiles) if compiles[1:] else [compiles[0]()]
        except BackendError as error:
            log.warning("a kernel was not compiled, so cuFFT runs this transform instead: %s", str(error))
            raise
        self._code, self._nbytes = dict(zip(sources, codes, strict=True)), sum(map(len, codes))

    def commit(self, sizing_only: bool = False) -> None:
        if sizing_only:
            return
        modules = {source: self._load(code) for source, code in self._code.items()}
        for run, each in self.launches.items():
            names = [b"fused"] + [b"clear"] * bool(run[0].pipeline)
            functions = [
                call("cuModuleGetFunction", modules[each.macros, each.source], name) for name in names
            ]
            call("cuFuncSetAttribute", functions[0], MOST_SHARED, each.shared)
            self._check_room(functions[0], each)
            self.launches[run] = each._replace(source=""), list(map(int, functions))
        self._code = {}

    def _load(self, code: bytes) -> Any:
        self._loaded.extend(map(driver.cuModuleLoadData, [code]))  # stored before a Ctrl-C can land
        status, module = self._loaded[-1]
        if status:
            raise failure("cuModuleLoadData", status)
        return module

    def _check_room(self, function: Any, found: kernel.Kernel) -> None:
        """A partitioned card may have too few multiprocessors together for a cluster."""
        if found.cluster > 1:
            config = driver.CUlaunchConfig()
            config.gridDimX, config.gridDimY, config.gridDimZ = found.cluster, 1, 1
            config.blockDimX, config.blockDimY, config.blockDimZ = found.threads, 1, 1
            config.sharedMemBytes = found.shared
            if not call("cuOccupancyMaxActiveClusters", function, config):
                log.warning(
                    "the card has no room for a cluster of %d blocks, so cuFFT runs instead", found.cluster
                )
                raise BackendError("cuOccupancyMaxActiveClusters", -1, "no cluster fits")

    def calls(self, run: tuple[Pass, ...], place: Callable[[View], Place]) -> list[GridCall]:
        found, functions = self.launches[run]
        return calls_of(run, found, functions, place)

    def destroy(self) -> None:
        loaded = self._loaded
        while loaded:
            status, module = loaded[-1]
            del loaded[-1]  # no call comes between forgetting the module and unloading it
            if not status:
                driver.cuModuleUnload(module)
