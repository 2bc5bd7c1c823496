"""fftgc and its peers behind one interface. Each imports what it needs only when it is made."""

import functools
import importlib
import os
from collections.abc import Callable
from typing import Any

import numpy as np

import fftgc
from fftgc.lifetime.allocator import allocator_for

Array = Any
THREADS = os.cpu_count() or 1
OURS, UNCOUNTED = "fftgc", "fftgc-uncounted"


class Library:
    """A library without plan objects; for such, a plan is only a call that remembers its arguments."""

    package = "numpy"  # whose version is reported

    def __init__(self, device: str) -> None:
        self.device = device
        self.xp: Any = importlib.import_module({"host": "numpy", "sycl": "dpnp", "cuda": "cupy"}[device])

    def version(self) -> str:
        return str(importlib.import_module(self.package).__version__)

    def ones(self, shape: tuple[int, ...], dtype: str) -> Array:
        return self.xp.ones(shape, dtype=dtype)

    def fft(self, x: Array, axis: int) -> Array:
        raise NotImplementedError

    def rfft(self, x: Array) -> Array:
        """Along the last axis."""
        raise NotImplementedError

    def stft(self, x: Array, window: Array, hop: int) -> Array:
        """As audio libraries do it on top of an FFT."""
        return self.rfft(np.lib.stride_tricks.sliding_window_view(x, len(window))[::hop] * window)

    def tensor_fft(self) -> Any:
        """A namespace with ``rfft(x, n)`` and ``irfft(y, n)`` that take tensors and pass gradients."""
        raise NotImplementedError

    def round_trip(self, x: Array, axis: int) -> None:
        """Forward and back, in place where the library can, keeping no plan."""
        raise NotImplementedError

    def plan(self, x: Array, axis: int) -> Callable[[], Array]:
        return functools.partial(self.fft, x, axis)

    def use_cache(self, wanted: bool) -> bool:
        """Say whether the library can be set so."""
        return wanted

    def enter_thread(self) -> None:
        if self.device == "cuda":
            self.xp.cuda.runtime.setDevice(0)

    def synchronize(self) -> None:
        if self.device == "cuda":
            self.xp.cuda.runtime.deviceSynchronize()

    def gpu_bytes(self) -> int:
        free, total = self.xp.cuda.runtime.memGetInfo()
        return int(total - free)

    def release(self) -> None:
        """Give back all that the library lets a user give back."""
        if self.device == "cuda":
            self.xp.get_default_memory_pool().free_all_blocks()


class Fftgc(Library):
    package = "fftgc"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.name = fftgc.plan_fft(self.ones((2,), "complex64")).device

    def fft(self, x: Array, axis: int) -> Array:
        return fftgc.fft(x, axis)

    def stft(self, x: Array, window: Array, hop: int) -> Array:
        return fftgc.stft(x, window, hop)

    def tensor_fft(self) -> Any:
        return importlib.import_module("fftgc.numpy_fft")

    def round_trip(self, x: Array, axis: int) -> None:
        fftgc.plan_fft_(x, axis) * x
        fftgc.plan_ifft_(x, axis) * x

    def plan(self, x: Array, axis: int) -> Callable[[], Array]:
        return functools.partial(fftgc.plan_fft(x, axis), x)

    def use_cache(self, wanted: bool) -> bool:
        fftgc.memory.set_cache_limit(None if wanted else 0, self.name)
        return True

    def release(self) -> None:
        fftgc.memory.reclaim(self.name)

    def set_limit(self, nbytes: int) -> None:
        fftgc.memory.set_limit(1, self.name)  # which starts the peak again
        fftgc.memory.set_limit(nbytes, self.name)

    def stats(self) -> fftgc.memory.Stats:
        return fftgc.memory.stats(self.name)


class Uncounted(Fftgc):
    """No limit, collections, evictions or trims: only finalizers, and a cache of 256 MiB."""

    def __init__(self, device: str) -> None:
        super().__init__(device)
        allocator_for(self.name).budget.switch_off()

    def use_cache(self, wanted: bool) -> bool:
        fftgc.memory.set_cache_limit("256MiB" if wanted else 0, self.name)
        return True


class Scipy(Library):
    package = "scipy"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.module = importlib.import_module("scipy.fft")

    def fft(self, x: Array, axis: int) -> Array:
        return self.module.fft(x, axis=axis, workers=THREADS)

    def rfft(self, x: Array) -> Array:
        return self.module.rfft(x, workers=THREADS)

    def round_trip(self, x: Array, axis: int) -> None:
        y = self.module.fft(x, axis=axis, overwrite_x=True, workers=THREADS)
        self.module.ifft(y, axis=axis, overwrite_x=True, workers=THREADS)


class MklFft(Library):
    package = "mkl_fft"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.module = importlib.import_module("mkl_fft")

    def fft(self, x: Array, axis: int) -> Array:
        return self.module.fft(x, axis=axis)

    def rfft(self, x: Array) -> Array:
        return self.module.rfft(x)

    def round_trip(self, x: Array, axis: int) -> None:
        self.module.ifft(self.module.fft(x, axis=axis, out=x), axis=axis, out=x)


class Pyfftw(Library):
    package = "pyfftw"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.module = importlib.import_module("pyfftw")
        self.module.config.NUM_THREADS = THREADS

    def fft(self, x: Array, axis: int) -> Array:
        return self.module.interfaces.numpy_fft.fft(x, axis=axis)

    def rfft(self, x: Array) -> Array:
        return self.module.interfaces.numpy_fft.rfft(x)

    def round_trip(self, x: Array, axis: int) -> None:
        for direction in ("FFTW_FORWARD", "FFTW_BACKWARD"):
            self.module.FFTW(x, x, (axis,), direction, ("FFTW_ESTIMATE",), THREADS)()

    def plan(self, x: Array, axis: int) -> Callable[[], Array]:
        return self.module.builders.fft(x, axis=axis)

    def use_cache(self, wanted: bool) -> bool:
        if wanted:
            self.module.interfaces.cache.enable()
        return wanted  # its plan objects are never cached


class Dpnp(Library):
    package = "dpnp"

    def fft(self, x: Array, axis: int) -> Array:
        y = self.xp.fft.fft(x, axis=axis)
        y.sycl_queue.wait()
        return y

    def round_trip(self, x: Array, axis: int) -> None:
        self.xp.fft.ifft(self.xp.fft.fft(x, axis=axis, out=x), axis=axis, out=x).sycl_queue.wait()


class Cupy(Library):
    package = "cupy"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.module = importlib.import_module("cupyx.scipy.fft")
        self.default_size = self.xp.fft.config.get_plan_cache().get_size()

    def fft(self, x: Array, axis: int) -> Array:
        return self.xp.fft.fft(x, axis=axis)

    def round_trip(self, x: Array, axis: int) -> None:
        self.module.ifft(self.module.fft(x, axis=axis, overwrite_x=True), axis=axis, overwrite_x=True)

    def plan(self, x: Array, axis: int) -> Callable[[], Array]:
        return functools.partial(self.module.fft, x, axis=axis, plan=self.module.get_fft_plan(x, axes=axis))

    def use_cache(self, wanted: bool) -> bool:
        self.xp.fft.config.get_plan_cache().set_size(self.default_size if wanted else 0)
        return True

    def release(self) -> None:
        self.xp.fft.config.get_plan_cache().clear()
        super().release()


class Torch(Library):
    package = "torch"

    def __init__(self, device: str) -> None:
        self.device = device
        self.torch = importlib.import_module("torch")
        self.torch.cuda.init()
        self.cache = self.torch.backends.cuda.cufft_plan_cache[0]
        self.default_size = self.cache.max_size

    def ones(self, shape: tuple[int, ...], dtype: str) -> Array:
        return self.torch.ones(shape, dtype=getattr(self.torch, dtype), device="cuda")

    def fft(self, x: Array, axis: int) -> Array:
        return self.torch.fft.fft(x, dim=axis)

    def tensor_fft(self) -> Any:
        return self.torch.fft

    def round_trip(self, x: Array, axis: int) -> None:
        self.torch.fft.ifft(self.torch.fft.fft(x, dim=axis), dim=axis)

    def use_cache(self, wanted: bool) -> bool:
        self.cache.max_size = self.default_size if wanted else 0
        return True

    def enter_thread(self) -> None:
        self.torch.cuda.synchronize()

    def synchronize(self) -> None:
        self.torch.cuda.synchronize()

    def gpu_bytes(self) -> int:
        free, total = self.torch.cuda.mem_get_info()
        return int(total - free)

    def release(self) -> None:
        self.cache.clear()
        self.torch.cuda.empty_cache()


class Nvmath(Library):
    """On CuPy arrays. Its plans are meant to be freed by hand; like everyone's here, they are dropped."""

    package = "nvmath"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.module = importlib.import_module("nvmath.fft")

    def fft(self, x: Array, axis: int) -> Array:
        return self.module.fft(x, axes=[axis])

    def round_trip(self, x: Array, axis: int) -> None:
        rows = self.xp.ascontiguousarray(self.xp.moveaxis(x, axis, -1))  # it refuses a middle axis
        last = [x.ndim - 1]
        back = self.module.ifft(self.module.fft(rows, axes=last), axes=last)
        self.xp.multiply(self.xp.moveaxis(back, -1, axis), np.float32(1 / x.shape[axis]), out=x)

    def plan(self, x: Array, axis: int) -> Callable[[], Array]:
        plan = self.module.FFT(x, axes=[axis])
        plan.plan()
        return plan.execute


_BOTH: dict[str, type[Library]] = {OURS: Fftgc, UNCOUNTED: Uncounted}
LIBRARIES: dict[str, dict[str, type[Library]]] = {
    "host": {**_BOTH, "scipy.fft": Scipy, "mkl_fft": MklFft, "pyFFTW": Pyfftw},
    "sycl": {**_BOTH, "dpnp": Dpnp},
    "cuda": {**_BOTH, "CuPy": Cupy, "torch": Torch, "nvmath": Nvmath},
}
