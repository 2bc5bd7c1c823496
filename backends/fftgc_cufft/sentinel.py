"""Waits for a whole context to finish its work, without disturbing it.

cufftDestroy waits for every stream and meanwhile blocks every thread's launches, so the waiting is better
done first. cuCtxSynchronize and cuCtxRecordEvent would break a graph capture on any stream. Unloading a
module waits for the whole device too, and harms neither launches nor captures. Loading one does block
launches, so each context keeps an empty module ready, loaded when the device has just been waited for.
"""

from collections.abc import Hashable
from typing import Any

from cuda.bindings import driver

from fftgc.devices.cuda import call, failure
from fftgc_cufft import compiler
from fftgc_cufft.launches import architecture

_modules: dict[Hashable, Any] = {}


def prepare(scope: Hashable) -> None:
    """``scope`` names the current context."""
    if scope in _modules:
        return
    code = compiler.compiled(("empty.cu",), (), architecture())
    loaded: list[Any] = []  # each ``extend`` stores its result before a Ctrl-C can land
    kept: list[Any] = []
    try:
        loaded.extend(map(driver.cuModuleLoadData, [code]))
        status, module = loaded[0]
        if status:
            raise failure("cuModuleLoadData", status)
        call("cuModuleGetFunction", module, b"nothing")  # or it would be loaded lazily, which is never
        kept.extend(map(_modules.setdefault, [scope], [module]))  # only now may another thread unload it
    finally:
        for status, module in loaded:
            if not (status or (kept and kept[0] is module)):
                driver.cuModuleUnload(module)


def wait_for_device(scope: Hashable) -> None:
    taken: list[Any] = []
    status = 0
    try:
        taken.extend(map(_modules.pop, [scope], [None]))
    finally:
        if taken and taken[0] is not None:
            (status,) = driver.cuModuleUnload(taken[0])
    if status:
        raise failure("cuModuleUnload", status)
    prepare(scope)
