"""Making, fetching and comparing arrays on each kind of device."""

import importlib.util
import math
from typing import Any

import numpy as np

from fftgc import installing
from fftgc.cli.terminal import progress
from fftgc.devices.host import processor
from fftgc.errors import BackendUnavailableError
from fftgc.registry import DEVICES, default_backend, kind_of

Shape = tuple[int, ...]
_CHUNK = 1 << 15  # elements compared at a time

# SplitMix64 of the index, as a number in [-1, 1). CuPy's own generators would need cuRAND.
_NOISE = """
unsigned long long z = (seed + (unsigned long long)i + 1ULL) * 0x9E3779B97F4A7C15ULL;
z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
value = (T)((double)((z ^ (z >> 31)) >> 11) / 4503599627370496.0 - 1.0);
"""


def tolerance(dtype: Any) -> float:
    """The relative L2 error above which a result is wrong. It allows for awkward lengths and round trips."""
    return 5e-6 if np.finfo(dtype).bits == 32 else 1e-13


def noise(shape: Shape, dtype: Any, seed: int = 0) -> np.ndarray:
    """Seeded random numbers whose parts lie in [-1, 1)."""
    x = np.empty(shape, dtype)
    parts = x.view(np.finfo(dtype).dtype)
    np.random.default_rng(seed).random(dtype=parts.dtype, out=parts)
    parts *= 2
    parts -= 1
    return x


def relative_error(got: Any, wanted: Any, chunk: int = _CHUNK) -> float:
    """In the L2 norm. It is infinite for another shape, or for values that are not finite."""
    if got.shape != wanted.shape:
        return math.inf
    got, wanted = got.reshape(-1), wanted.reshape(-1)
    residual = total = 0.0
    for start in range(0, got.size, chunk):
        part = slice(start, start + chunk)
        exact = wanted[part].astype(np.result_type(wanted.dtype, np.float64), copy=False)
        residual += _energy(got[part] - exact)
        total += _energy(exact)
    return math.sqrt(residual / total) if math.isfinite(residual) else math.inf


class Device:
    """The host, with NumPy arrays. The other kinds override what differs."""

    xp: Any = np
    exact: Any = np  # the library that computes and holds double-precision references
    is_gpu = False
    has_double = True
    has_negative_strides = True
    _chunk = _CHUNK

    def __init__(self, name: str) -> None:
        self.name = name
        self.backend = default_backend(kind_of(name))
        self.version, devices = self.backend.describe()
        self.model = processor() if name == "cpu" else devices[name]

    def empty(self, shape: Shape, dtype: Any) -> Any:
        """A C-contiguous array that is aligned to 64 bytes."""
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        block = np.empty(nbytes + 64, np.uint8)
        start = -block.ctypes.data % 64
        return block[start : start + nbytes].view(dtype).reshape(shape)

    def noise(self, shape: Shape, dtype: Any, seed: int = 0) -> Any:
        """The function ``noise``, or numbers like its, on this device."""
        return self.put(noise(shape, dtype, seed))

    def put(self, x: Any) -> Any:
        """An array of the ``exact`` library, as one of this device's."""
        return x

    def get(self, x: Any) -> Any:
        """A result, as an array of the ``exact`` library."""
        return x

    def double(self, x: Any) -> Any:
        """A copy in double precision, as an array of the ``exact`` library."""
        x = self.get(x)
        return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)

    def error(self, got: Any, wanted: Any) -> float:
        """``wanted`` is an array of the ``exact`` library."""
        return relative_error(self.get(got), wanted, self._chunk)

    def synchronize(self) -> None:
        """Wait for all the work submitted so far."""


class SyclDevice(Device):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.xp = importlib.import_module("dpnp")
        self._queue = self.xp.empty(1, dtype=np.float32, device=name.partition(":")[2]).sycl_queue
        self.is_gpu = self._queue.sycl_device.is_gpu
        self.has_double = self._queue.sycl_device.has_aspect_fp64

    def empty(self, shape: Shape, dtype: Any) -> Any:
        return self.xp.empty(shape, dtype=dtype, sycl_queue=self._queue)

    def put(self, x: Any) -> Any:
        return self.xp.asarray(x, sycl_queue=self._queue)

    def get(self, x: Any) -> Any:
        return self.xp.asnumpy(x)

    def synchronize(self) -> None:
        self._queue.wait()


class CudaDevice(Device):
    """Opening one makes it CuPy's current device."""

    is_gpu = True
    _chunk = 1 << 26

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.xp = self.exact = importlib.import_module("cupy")
        self.xp.cuda.Device(int(name.partition(":")[2])).use()
        self._noise = self.xp.ElementwiseKernel("uint64 seed", "T value", _NOISE, "fftgc_noise")

    def empty(self, shape: Shape, dtype: Any) -> Any:
        return self.xp.empty(shape, dtype)

    def noise(self, shape: Shape, dtype: Any, seed: int = 0) -> Any:
        x = self.empty(shape, dtype)
        self._noise(np.uint64(seed << 40), x.reshape(-1).view(np.finfo(dtype).dtype))
        return x

    def get(self, x: Any) -> Any:
        return x if isinstance(x, self.xp.ndarray) else self.xp.from_dlpack(x)

    def synchronize(self) -> None:
        self.xp.cuda.runtime.deviceSynchronize()


class TorchCudaDevice(Device):
    """A GPU without CuPy. References are computed on the host."""

    is_gpu = True
    has_negative_strides = False

    def __init__(self, name: str) -> None:
        self.xp = importlib.import_module(
            "torch"
        )  # first, so that its own NVIDIA libraries are the ones used
        if not self.xp.cuda.is_available():
            raise BackendUnavailableError(
                f"the installed torch cannot use {name}; {installing.advice('cuda')}"
            )
        super().__init__(name)

    def empty(self, shape: Shape, dtype: Any) -> Any:
        return self.xp.empty(shape, dtype=getattr(self.xp, np.dtype(dtype).name), device=self.name)

    def put(self, x: Any) -> Any:
        return self.xp.from_numpy(x).to(self.name)

    def get(self, x: Any) -> Any:
        return x if isinstance(x, np.ndarray) else x.numpy(force=True)

    def synchronize(self) -> None:
        self.xp.cuda.synchronize(self.name)


def _energy(x: Any) -> float:
    parts = x.view(np.float64)
    return float((parts * parts).sum())


def device_names(kind: str) -> list[str]:
    """The devices of one kind: "cpu", "sycl" or "cuda". Raises ``BackendUnavailableError`` if it must."""
    return list(default_backend(kind).describe()[1])


def present_devices() -> tuple[list[str], list[str]]:
    """The names of all the devices that can be used, and the kinds of which none can."""
    names, absent = [], []
    for kind in DEVICES:
        progress(f"looking for {kind} devices ...")
        try:
            names += device_names(kind)
        except BackendUnavailableError:
            absent.append(kind)
    return names, absent


def open_device(name: str) -> Device:
    if kind_of(name) != "cuda":
        return SyclDevice(name) if kind_of(name) == "sycl" else Device(name)
    if importlib.util.find_spec("cupy"):
        return CudaDevice(name)
    if importlib.util.find_spec("torch"):
        return TorchCudaDevice(name)
    raise BackendUnavailableError(f"arrays on {name} need CuPy or torch; {installing.advice('cuda')}")
