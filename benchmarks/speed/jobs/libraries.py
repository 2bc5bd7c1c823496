"""The array libraries that a job can be written in, behind the few operations that the jobs need."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from fftgc.cli.bench import cuda_peers, host_peers
from fftgc.cli.bench.forms import Form, Job, Peer
from fftgc.cli.devices import Shape

Run = Callable[[], Any]
# The ways to write a job in one library, by name. Each does its work in advance and returns what is timed.
Recipes = Mapping[str, Callable[[], Run]]


class Library:
    """NumPy's interface, which the others follow but for what they override."""

    name: str
    arrays = "numpy"
    transforms: str
    signal: str | None = None  # its ``scipy.signal``
    has_dct = False
    multiplies_matrices = False  # NumPy's products would not keep to a case's thread count

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.xp = importlib.import_module(self.arrays)
        self.module = importlib.import_module(self.transforms)

    def forms(self, recipes: Recipes, cleanup: contextlib.ExitStack) -> Iterator[Form]:
        for name, recipe in recipes.items():
            yield Form(self.name, name, functools.partial(_job, recipe))

    def take(self, x: Any) -> Any:
        """One of the device's arrays as one of this library's, without a copy."""
        return x

    def forward(
        self, axes: Shape, real: bool, lengths: Shape | None = None, overwrite: bool = False
    ) -> Callable[[Any], Any]:
        """The forward transform as a function. With ``overwrite`` it may spoil its argument."""
        return self._transform("rfft" if real else "fft", axes, lengths, "backward", overwrite)

    def backward(self, axes: Shape, real: bool, lengths: Shape | None = None) -> Callable[[Any], Any]:
        """The inverse without its scale, as a function that may spoil its argument."""
        return self._transform("irfft" if real else "ifft", axes, lengths if real else None, "forward", True)

    def _transform(
        self, name: str, axes: Shape, lengths: Shape | None, norm: str, overwrite: bool
    ) -> Callable[[Any], Any]:
        function = getattr(self.module, name if len(axes) == 1 else f"{name}n")
        size, along = (lengths and lengths[0], axes[0]) if len(axes) == 1 else (lengths, axes)
        options = self._options(overwrite)
        return lambda x: function(x, size, along, norm, **options)

    def _options(self, overwrite: bool) -> dict[str, Any]:
        return {}

    def padder(self, x: Any, shape: Shape, starts: Shape | None = None) -> Run:
        """A function that copies ``x`` into a buffer, whose zeros are written only once, and returns it."""
        buffer = self.zeros(shape, x)
        starts = starts or (0,) * x.ndim
        inner = buffer[tuple(slice(start, start + n) for start, n in zip(starts, x.shape, strict=True))]

        def pad() -> Any:
            inner[...] = x
            return buffer

        return pad

    def zeros(self, shape: Shape, like: Any) -> Any:
        return self.xp.zeros(shape, like.dtype)

    def frames(self, x: Any, size: int, hop: int) -> Any:
        """A view in which the last axis becomes (frames, size)."""
        shape = (*x.shape[:-1], (x.shape[-1] - size) // hop + 1, size)
        strides = (*x.strides[:-1], hop * x.strides[-1], x.strides[-1])
        return self._stride_tricks.as_strided(x, shape, strides)

    @functools.cached_property
    def _stride_tricks(self) -> Any:
        return importlib.import_module(f"{self.arrays}.lib.stride_tricks")

    def shift(self, x: Any, axes: Shape, inverse: bool = False) -> Any:
        return (self.xp.fft.ifftshift if inverse else self.xp.fft.fftshift)(x, axes)


def _job(recipe: Callable[[], Run]) -> Job:
    return Job(recipe())


class SciPy(Library):
    name, transforms, signal, has_dct = "scipy.fft", "scipy.fft", "scipy.signal", True

    def forms(self, recipes: Recipes, cleanup: contextlib.ExitStack) -> Iterator[Form]:
        for form in super().forms(recipes, cleanup):
            yield form._replace(scope=functools.partial(self.module.set_workers, self.workers))

    def _options(self, overwrite: bool) -> dict[str, Any]:
        return {"overwrite_x": overwrite}


class MklFft(Library):
    name = transforms = "mkl_fft"

    def forms(self, recipes: Recipes, cleanup: contextlib.ExitStack) -> Iterator[Form]:
        for form in super().forms(recipes, cleanup):
            yield host_peers.under_mkl_fft(form, self.workers)

    def _transform(
        self, name: str, axes: Shape, lengths: Shape | None, norm: str, overwrite: bool
    ) -> Callable[[Any], Any]:
        if not overwrite or lengths or name not in ("fft", "ifft"):
            return super()._transform(name, axes, lengths, norm, overwrite)
        if len(axes) == 1:
            function = getattr(self.module, name)
            return lambda x: function(x, None, axes[0], norm, out=x)
        # Without the lengths, mkl_fft takes a norm's scale from the batch as well.
        function = getattr(self.module, f"{name}n")
        return lambda x: function(x, [x.shape[axis] for axis in axes], axes, norm, out=x)


class CuPy(Library):
    name, arrays, transforms, signal = "CuPy", "cupy", "cupyx.scipy.fft", "cupyx.scipy.signal"
    has_dct = multiplies_matrices = True

    def forms(self, recipes: Recipes, cleanup: contextlib.ExitStack) -> Iterator[Form]:
        cleanup.callback(lambda: self.xp.fft.config.get_plan_cache().clear())
        return super().forms(recipes, cleanup)

    def _options(self, overwrite: bool) -> dict[str, Any]:
        return {"overwrite_x": overwrite}


class Torch(Library):
    name, arrays, transforms = "torch", "torch", "torch.fft"
    multiplies_matrices = True

    def forms(self, recipes: Recipes, cleanup: contextlib.ExitStack) -> Iterator[Form]:
        cleanup.callback(self.xp.cuda.empty_cache)
        return super().forms(recipes, cleanup)

    def take(self, x: Any) -> Any:
        return self.xp.from_dlpack(x)

    def zeros(self, shape: Shape, like: Any) -> Any:
        return like.new_zeros(shape)

    def frames(self, x: Any, size: int, hop: int) -> Any:
        return x.unfold(-1, size, hop)


_LIBRARIES: dict[Peer, type[Library]] = {
    host_peers.scipy: SciPy,
    host_peers.mkl_fft: MklFft,
    cuda_peers.cupy: CuPy,
    cuda_peers.torch: Torch,
}


def installed(peers: Sequence[Peer], workers: int) -> list[Library]:
    return [_LIBRARIES[peer](workers) for peer in peers if peer in _LIBRARIES]
