"""Loads the compiled shim, and declares its functions and statuses."""

import ctypes
import re
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_void_p
from typing import Any

from fftgc.errors import BackendError, BackendUnavailableError
from fftgc_sycl.build import built_shim
from fftgc_sycl.layout import NativeDft
from fftgc_sycl.stages import Stage

_OUT_OF_MEMORY = 1  # the other statuses are 2: invalid argument, 3: unimplemented, 4: anything else
# These come in exceptions of no telling class: from DFTI on the CPU device, from oneMKL's code for GPUs, and
# from the OpenCL and Level Zero drivers.
_NO_MEMORY = re.compile(
    r"not enough memory|ALLOC(ATION)?_FAIL|OUT_OF_((DEVICE_|HOST_)?MEMORY|RESOURCES)", re.IGNORECASE
)


class Shim:
    """The functions of shim.cpp, which release the GIL. dpnp must have loaded their libraries."""

    def __init__(self) -> None:
        with built_shim() as path:
            try:
                self.library = ctypes.CDLL(str(path))
            except OSError as error:
                raise BackendUnavailableError(
                    f"the SYCL shim does not load: {error}; check that dpnp and the oneMKL packages match"
                ) from error

        def declare(name: str, *arguments: Any, result: Any = c_int) -> Any:
            function = self.library[f"fftgc_{name}"]
            function.restype, function.argtypes = result, arguments
            return function

        self.estimate = declare("estimate", POINTER(NativeDft), POINTER(c_int64))
        self.create = declare("create", POINTER(c_void_p), c_void_p)
        self.commit = declare("commit", c_void_p, POINTER(NativeDft), POINTER(c_int64))
        self.run = declare("run", c_void_p, POINTER(Stage), *[c_void_p] * 3, c_double)
        self.destroy = declare("destroy", POINTER(c_void_p))
        self.free_buffers = declare("free_buffers")
        self._last_call = declare("last_call", result=c_char_p)
        self._last_message = declare("last_message", result=c_char_p)
        self._version = declare("version", c_char_p, c_int, result=None)
        ctypes.pythonapi.Py_AtExit(self.library.fftgc_at_exit)

    def version(self) -> str:
        text = ctypes.create_string_buffer(256)
        self._version(text, len(text) - 1)
        return text.value.decode(errors="replace").strip()

    def check(self, status: int) -> None:
        """Raise the failure of the call that this thread has just made."""
        if not status:
            return
        call, message = self._last_call().decode(), self._last_message().decode(errors="replace")
        if status == _OUT_OF_MEMORY or _NO_MEMORY.search(message):
            raise MemoryError(f"{call}: {message}")
        raise BackendError(call, status, message)
