"""Loads and launches the few kernels that suit every shape. They stay for the life of the process."""

import ctypes
import functools
import struct
from collections.abc import Sequence
from typing import Any

from cuda.bindings import driver

from fftgc.contract import Core
from fftgc.devices.cuda import call, failure
from fftgc_cufft import compiler
from fftgc_cufft.calls import KernelCall, Place
from fftgc_cufft.fused.geometry import Chip
from fftgc_cufft.small import FILES, Launch

BLOCK, EACH, TILE = 256, 4, 32  # as in sweeps.cu and box.cu
_SWEEPS = ("complex.cuh", "sweeps.cu")
_BOXES = ("complex.cuh", "narrow.cuh", "box.cu")
MOST_SHARED = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
_libraries: dict[tuple[Any, ...], tuple[Any, bytes]] = {}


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


def _function(files: tuple[str, ...], macros: compiler.Macros, name: str) -> Any:
    key = files, macros, architecture()
    if key not in _libraries:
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


def _sweep(itemsize: int, name: str, blocks: int, fixed: Sequence[int]) -> KernelCall:
    """It has no addresses yet; see ``between``."""
    function = int(_function(_SWEEPS, precision(itemsize), name))
    arguments = struct.pack(f"2Q2d{len(fixed)}q", 0, 0, 1.0, 0.0, *fixed)
    return KernelCall(function, max(1, blocks), BLOCK, 0, arguments, (), -1)


def between(sweep: KernelCall, src: Place, dst: Place, scaled: bool = False) -> KernelCall:
    """Fills in ``Common`` of sweeps.cu, with which the arguments of small.cu start too."""
    return sweep._replace(places=((0, *src), (8, *dst)), scale_at=16 if scaled else -1)


def small(core: Core, chip: Chip) -> KernelCall:
    function, launch = _function(FILES, precision(core.itemsize), "small"), Launch(core, chip)
    call("cuFuncSetAttribute", function, MOST_SHARED, chip.shared)
    return KernelCall(int(function), launch.blocks, launch.threads, launch.shared, launch.arguments(), (), -1)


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
