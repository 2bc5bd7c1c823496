"""Loads our kernels into a context, and launches them."""

import ctypes
import functools
import struct
from collections.abc import Sequence
from typing import Any

from cuda.bindings import driver

from fftgc.errors import BackendError
from fftgc_cufft import compiler
from fftgc_cufft.calls import KernelCall, Place
from fftgc_cufft.geometry import Geometry

BLOCK, EACH, TILE = 256, 4, 32  # as in sweeps.cu and box.cu
MAX_TRANSFORM_KERNELS = 256  # loaded code is never unloaded, since a captured graph may still run it
_SWEEPS = ("complex.cuh", "sweeps.cu")
_BOXES = ("complex.cuh", "box.cu")
_TRANSFORM = ("complex.cuh", "butterfly.cuh", "fft.cu")
_pack_common = struct.Struct("QQQd").pack
_libraries: dict[tuple[Any, ...], tuple[Any, bytes]] = {}


def call(name: str, *args: Any) -> Any:
    status, *results = getattr(driver, name)(*args)
    if status:
        raise failure(name, status)
    return results[0] if results else None


def failure(name: str, status: Any) -> Exception:
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        return MemoryError(f"{name} ran out of device memory")
    return BackendError(name, int(status), status.name)


def architecture() -> int:
    """Of the current context's device."""
    return _architecture_of(int(call("cuCtxGetDevice")))


@functools.cache
def _architecture_of(index: int) -> int:
    device, names = call("cuDeviceGet", index), driver.CUdevice_attribute
    major = call("cuDeviceGetAttribute", names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    minor = call("cuDeviceGetAttribute", names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    return int(10 * major + minor)


def precision(itemsize: int) -> compiler.Macros:
    return (("REAL", "float" if itemsize == 8 else "double"),)


def transform_macros(shape: Geometry, itemsize: int, twist: int) -> compiler.Macros:
    values = {
        "LENGTH": shape.length,
        "RADICES": ", ".join(map(str, shape.radices)),
        "THREADS": shape.threads,
        "LINES": shape.lines,
        "BLOCKS": shape.blocks,
        "PITCH": shape.pitch,
        "COLUMNS": int(shape.columns),
        "MODE": shape.mode.upper(),
        "TWIST": twist,
    }
    return (*precision(itemsize), *values.items())


def _function(files: tuple[str, ...], macros: compiler.Macros, name: str) -> Any:
    key = files, macros, architecture()
    if key not in _libraries:
        if files is _TRANSFORM and len(_libraries) >= MAX_TRANSFORM_KERNELS:
            raise BackendError("cuLibraryLoadData", -1, "this process has loaded enough kernels")
        code = compiler.compiled(*key)
        _libraries.setdefault(key, (call("cuLibraryLoadData", code, [], [], 0, [], [], 0), code))
    return call("cuKernelGetFunction", call("cuLibraryGetKernel", _libraries[key][0], name.encode()))


def box_function(itemsize: int, name: str) -> Any:
    return _function(_BOXES, precision(itemsize), name)


def start(function: Any, blocks: int, threads: int, shared: int, stream: int, arguments: bytes) -> None:
    """Launch a kernel whose one parameter is the structure ``arguments``."""
    pointer = ctypes.c_char_p(arguments)
    (status,) = driver.cuLaunchKernel(
        function, blocks, 1, 1, threads, 1, 1, shared, stream, ctypes.addressof(pointer), 0
    )
    if status:
        raise failure("cuLaunchKernel", status)


class Launch:
    """A kernel with its grid and all its arguments but the four that change from call to call."""

    __slots__ = ("blocks", "fixed", "function", "shared", "threads")

    def __init__(self, function: Any, blocks: int, threads: int, shared: int, fixed: Sequence[int]) -> None:
        self.function, self.blocks, self.threads, self.shared = function, blocks, threads, shared
        self.fixed = struct.pack(f"{len(fixed)}q", *fixed)

    def __call__(self, src: int, dst: int, scale: float, response: int, scratch: int, stream: int) -> None:
        start(
            self.function,
            self.blocks,
            self.threads,
            self.shared,
            stream,
            _pack_common(src, dst, response, scale) + self.fixed,
        )


def _sweep(itemsize: int, name: str, blocks: int, fixed: Sequence[int]) -> KernelCall:
    """It has no addresses yet; see ``between``."""
    function = int(_function(_SWEEPS, precision(itemsize), name))
    arguments = struct.pack(f"2Q2d{len(fixed)}q", 0, 0, 1.0, 0.0, *fixed)
    return KernelCall(function, max(1, blocks), BLOCK, 0, arguments, (), -1)


def between(sweep: KernelCall, src: Place, dst: Place, scaled: bool = False) -> KernelCall:
    """Fills in ``Common`` of sweeps.cu."""
    return sweep._replace(places=((0, *src), (8, *dst)), scale_at=16 if scaled else -1)


def _blocks(count: int, each: int = BLOCK * EACH) -> int:
    return -(-count // each)


def scale(itemsize: int, reals: int) -> KernelCall:
    return _sweep(itemsize, "scale", _blocks(reals // 2), [reals])


def hermitian(itemsize: int, outer: int, lengths: tuple[int, ...], inner: int) -> KernelCall:
    n0, n1, n = (1, 1, *lengths)[-3:]
    planes = 2 - n % 2
    count = outer * n0 * n1 * planes * inner
    return _sweep(itemsize, "hermitian", _blocks(count, BLOCK), [count, n0, n1, n // 2 + 1, inner, planes])


def transpose(
    itemsize: int, real: bool, shape: tuple[int, int, int], src: tuple[int, int], dst: tuple[int, int]
) -> KernelCall:
    """``shape`` is (matrices, rows, columns); ``src`` and ``dst`` are the strides of a matrix and a row."""
    matrices, rows, columns = shape
    kind = "real" if real else "complex"
    if min(rows, columns) < TILE // 2:
        return _sweep(itemsize, f"narrow_{kind}", _blocks(matrices * rows * columns), [*shape, *src, *dst])
    tiles = matrices * _blocks(rows, TILE) * _blocks(columns, TILE)
    return _sweep(itemsize, f"tiles_{kind}", tiles, [*shape, *src, *dst])


def transform(shape: Geometry, itemsize: int, twist: int, fixed: Sequence[int]) -> Launch:
    """``fixed`` is the rest of ``Arguments`` in fft.cu, from ``backward`` on."""
    function = _function(_TRANSFORM, transform_macros(shape, itemsize, twist), "transform")
    shared = shape.pitch * shape.lines * itemsize
    attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    call("cuFuncSetAttribute", function, attribute, shared)
    return Launch(function, _blocks(fixed[1], shape.lines), shape.threads * shape.lines, shared, fixed)
