"""Finds backends, devices and array adapters by name, and loads each at its first use."""

import functools
import importlib
from typing import Any

from fftgc import installing
from fftgc.contract import Backend, Device
from fftgc.errors import BackendUnavailableError
from fftgc.importing import import_after

# Each backend's kind of device and its class. The first that loads is the default for its kind.
BACKENDS = {
    "mkl": ("cpu", "fftgc_mkl.backend:MklBackend"),
    "native": ("cpu", "fftgc_native.backend:NativeBackend"),
    "portable": ("cpu", "fftgc_portable.backend:NumpyBackend"),
    "mkl_fft": ("cpu", "fftgc_portable.backend:MklFftBackend"),
    "sycl": ("sycl", "fftgc_sycl.backend:SyclBackend"),
    "cufft": ("cuda", "fftgc_cufft.backend:CufftBackend"),
}
DEVICES = {
    "cpu": "fftgc.devices.host:HostDevice",
    "sycl": "fftgc.devices.sycl:SyclDevice",
    "cuda": "fftgc.devices.cuda:CudaDevice",
}
# By the package that defines an array's class: the kind of device that it needs, and its adapter.
ADAPTERS = {
    "numpy": ("cpu", "fftgc.arrays.numpy:NumpyAdapter"),
    "cupy": ("cuda", "fftgc.arrays.cupy:CupyAdapter"),
    "dpnp": ("sycl", "fftgc.arrays.dpnp:DpnpAdapter"),
    "torch": ("cpu", "fftgc.interop.torch.adapter:AutogradAdapter"),
    "dask": ("cpu", "fftgc.interop.dask:DaskAdapter"),
}


def register_with_torch() -> None:
    """As soon as it is imported, since a saved model or program may be loaded before any tensor is seen."""
    import_after("torch", "fftgc.interop.torch")


def load(path: str, kind: str) -> Any:
    """Import ``module:attribute``, which serves that kind of device or that library."""
    module, _, attribute = path.partition(":")
    try:
        return getattr(importlib.import_module(module), attribute)
    except ImportError as error:
        raise BackendUnavailableError(f"{error}; {installing.advice(kind)}") from error


def kind_of(device: str) -> str:
    return device.partition(":")[0]


@functools.cache
def find_backend(name: str) -> Backend:
    kind, path = BACKENDS[name]
    backend: Backend = load(path, kind)()
    return backend


@functools.cache
def default_backend(kind: str) -> Backend:
    problems = []
    for name, (serves, _) in BACKENDS.items():
        if serves == kind:
            try:
                return find_backend(name)
            except BackendUnavailableError as error:
                problems.append(f"{name}: {error}")
    raise BackendUnavailableError("; ".join(problems))


@functools.cache
def find_device(name: str) -> Device:
    kind = kind_of(name)
    if kind not in DEVICES:
        raise ValueError(f"unknown device {name!r}; pass None, an array or a plan's .device")
    device: Device = load(DEVICES[kind], kind)(name)
    return device
