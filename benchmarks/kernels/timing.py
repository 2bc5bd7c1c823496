"""Compiles the kernels of trials on all cores, and times them one by one."""

import functools
import multiprocessing
import struct

import cupy

from benchmarks.kernels.trials import PipelineTrial, Trial
from fftgc.contract import INPUT, OUTPUT, WORK
from fftgc_cufft import compiler, launches
from fftgc_cufft.fused import kernel, pipeline

_AREA = 2 << 30  # bytes; more than any array of a drawn case
_LAUNCHES = 4


def _built(architecture: int, trial: Trial | PipelineTrial) -> tuple[kernel.Kernel, bytes]:
    if isinstance(trial, Trial):
        found = kernel.kernel_for(trial.step, trial.shape, trial.chip)
    else:
        found = pipeline.kernel_for(trial.passes, trial.way, trial.chip)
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
    is_pipeline = isinstance(found.grid, pipeline.Steps)
    clear = is_pipeline and launches.call("cuModuleGetFunction", module, b"clear")
    for event in events:
        if is_pipeline:
            launches.start(clear, 1, 256, 0, 0, bytes(arguments))
        launches.start(function, found.blocks, found.threads, found.shared, 0, bytes(arguments))
        event.record()
    events[-1].synchronize()
    launches.call("cuModuleUnload", module)
    return 1000 * float(min(map(cupy.cuda.get_elapsed_time, events, events[1:])))


def timed(trials: list[Trial | PipelineTrial]) -> list[Trial | PipelineTrial]:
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
