"""Compiles our CUDA sources with NVRTC, and keeps the results in the user's cache folder."""

import contextlib
import functools
import hashlib
from importlib import resources
from typing import Any

from cuda.bindings import nvrtc

from fftgc.errors import BackendError, BackendUnavailableError
from fftgc.settings import cache_folder, keep
from fftgc.toolkit.stack import with_stack

Macros = tuple[tuple[str, object], ...]


def _call(name: str, *args: Any) -> Any:
    try:
        status, *results = getattr(nvrtc, name)(*args)
    except RuntimeError as error:
        raise BackendError(name, -1, f"NVRTC cannot be loaded: {error}") from error
    if status:
        raise BackendError(name, int(status), status.name)
    return results[0] if len(results) == 1 else results


def architectures() -> list[int]:
    return list(_call("nvrtcGetSupportedArchs"))


@functools.cache
def _file(name: str) -> str:
    return (resources.files("fftgc_cufft") / "kernels" / name).read_text()


def source(files: tuple[str, ...], macros: Macros, generated: str = "") -> str:
    return "\n".join([*(f"#define {name} {value}" for name, value in macros), *map(_file, files), generated])


def target(architecture: int) -> tuple[str, str]:
    """What to compile for a card, as NVRTC's name for the architecture and its name for the product.

    NVRTC's list has gaps. A card that it does not know gets PTX for the nearest older one, which the driver
    then finishes.
    """
    known = architectures()
    if architecture in known:
        return f"sm_{architecture}", "CUBIN"
    if architecture < min(known):
        raise BackendUnavailableError(
            f"this NVRTC compiles for sm_{min(known)} and later, and the card is sm_{architecture}; "
            'for an older card, use CUDA 12 and the "cuda12" extra'
        )
    return f"compute_{max(older for older in known if older < architecture)}", "PTX"


@functools.lru_cache(maxsize=64)
def compiled(files: tuple[str, ...], macros: Macros, architecture: int, generated: str = "") -> bytes:
    """Code that the driver can load on a card of that architecture."""
    text = source(files, macros, generated)
    machine, product = target(architecture)
    options = ["-std=c++17", "-default-device", "-w", f"-arch={machine}"]
    name = hashlib.sha256(repr((text, options, _call("nvrtcVersion"))).encode()).hexdigest()
    path = cache_folder() / "cuda" / name
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return stored[32:]
    code = with_stack(_compile, text, options, product)
    keep(path, hashlib.sha256(code).digest() + code)
    return code


def _compile(text: str, options: list[str], product: str) -> bytes:
    program = _call("nvrtcCreateProgram", text.encode(), b"fftgc.cu", 0, [], [])

    def fetch(what: str) -> bytes:
        buffer = bytearray(_call(f"nvrtcGet{what}Size", program))
        _call(f"nvrtcGet{what}", program, buffer)
        return bytes(buffer)

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        if status:
            raise BackendError(
                "nvrtcCompileProgram", int(status), fetch("ProgramLog").decode(errors="replace")
            )
        return fetch(product)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
