"""Compiles the kernels of trials on all cores, and times them one by one."""

import functools
import multiprocessing
import struct

import cupy

from benchmarks.kernels.trials import Trial
from fftgc.contract import INPUT, OUTPUT, WORK
from fftgc_cufft import compiler, launches
from fftgc_cufft.fused import kernel

_AREA = 2 << 30  # bytes; more than any array of a drawn case
_LAUNCHES = 4


def _built(architecture: int, trial: Trial) -> tuple[kernel.Kernel, bytes]:
    found = kernel.kernel_for(trial.step, trial.shape, trial.chip)
    return found, compiler.compiled(kernel.HEADERS, found.macros, architecture, found.source)


def _microseconds(found: kernel.Kernel, code: bytes, areas: dict[object, cupy.ndarray]) -> float:
    """Factors and tables are only read, so they all lie in the area of None."""
    arguments = bytearray(found.arguments)
    for position, view in found.views:
        struct.pack_into("Q", arguments, position, areas.get(view.buffer, areas[None]).data.ptr + view.offset)
    module = launches.call("cuModuleLoadData", code)
    function = launches.call("cuModuleGetFunction", module, b"fused")
    launches.call("cuFuncSetAttribute", function, launches.MOST_SHARED, found.shared)
    events = [cupy.cuda.Event() for _ in range(_LAUNCHES)]
    for event in events:
        launches.start(function, found.blocks, found.threads, found.shared, 0, bytes(arguments))
        event.record()
    events[-1].synchronize()
    launches.call("cuModuleUnload", module)
    return 1000 * float(min(map(cupy.cuda.get_elapsed_time, events, events[1:])))


def timed(trials: list[Trial]) -> list[Trial]:
    areas: dict[object, cupy.ndarray] = {
        key: cupy.ones(_AREA // 4, "f") for key in (INPUT, OUTPUT, WORK, None)
    }
    build = functools.partial(_built, launches.architecture())
    with multiprocessing.get_context("spawn").Pool() as pool:
        built = pool.map(build, trials, 4)  # all first, since a busy host would leave gaps between launches
    return [
        trial._replace(microseconds=_microseconds(*each, areas))
        for trial, each in zip(trials, built, strict=True)
    ]
