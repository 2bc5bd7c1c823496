"""Waits for a whole context to finish its work, without disturbing it.

cufftDestroy waits for every stream and meanwhile blocks every thread's launches, so the waiting is better
done first. cuCtxSynchronize and cuCtxRecordEvent would break a graph capture on any stream. Unloading a
module waits for the whole device too, and harms neither launches nor captures. Loading one does block
launches, so each context keeps an empty module ready, loaded when the device has just been waited for.
"""

from collections.abc import Hashable
from typing import Any

from fftgc_cufft import compiler
from fftgc_cufft.launches import architecture, call

_modules: dict[Hashable, Any] = {}


def prepare(scope: Hashable) -> None:
    """``scope`` names the current context."""
    if scope not in _modules:
        code = compiler.compiled(("empty.cu",), (), architecture())
        module = call("cuModuleLoadData", code)
        call("cuModuleGetFunction", module, b"nothing")  # or it would be loaded lazily, which is never
        # Only now may another thread find it, and unload it.
        if _modules.setdefault(scope, module) is not module:
            call("cuModuleUnload", module)


def wait_for_device(scope: Hashable) -> None:
    if (module := _modules.pop(scope, None)) is not None:
        call("cuModuleUnload", module)
    prepare(scope)
