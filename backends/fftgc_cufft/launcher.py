"""Hands lists of launches to the compiled module, or to its Python twin where that is not built."""

import functools
import importlib
import logging
from collections.abc import Iterable
from typing import Any

from cuda.bindings import driver
from nvmath.bindings import cufft

from fftgc.contract import Execute
from fftgc.devices import cuda
from fftgc_cufft import launches, vendor
from fftgc_cufft.calls import Call, interpreted

log = logging.getLogger("fftgc")
_DRIVER = "cuLaunchKernel", "cuCtxGetId", "cuStreamIsCapturing"
_CUFFT = "cufftSetStream", "cufftSetWorkArea", "cufftXtExec"
_DRIVER_VERSION = 12000  # whose signatures the module has
_LEGACY_STREAM = 1  # CU_GET_PROC_ADDRESS_LEGACY_STREAM: stream 0 means what it means to cuFFT


def _addresses() -> dict[str, int]:
    """Only nvmath knows which copy of cuFFT has made its plans."""
    loaded = importlib.import_module("nvmath.bindings._internal.cufft")._inspect_function_pointers()
    found = {name: loaded[f"__{name}"] for name in _CUFFT}
    for name in _DRIVER:
        found[name] = cuda.call("cuGetProcAddress", name.encode(), _DRIVER_VERSION, _LEGACY_STREAM)
    return {name: int(address) for name, address in found.items()}


def _failure(name: str, status: int) -> Exception:
    if name.startswith("cufft"):
        return vendor.failure(name, cufft.cuFFTError(status))
    return cuda.failure(name, driver.CUresult(status))


@functools.cache
def compiled() -> Any:
    """The module's ``Launcher``, or None."""
    try:
        return importlib.import_module("fftgc_cufft._launcher").Launcher(_addresses(), _failure)
    except Exception as error:  # also whatever another version of the bindings may raise
        log.info("kernels and cuFFT plans are launched from Python: %r", error)
        return None


def prepare(calls: Iterable[Call]) -> Execute:
    launcher = compiled()
    execute: Execute = launcher.prepare(calls) if launcher else interpreted(calls, launches.start)
    return execute
