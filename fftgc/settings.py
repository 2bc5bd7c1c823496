"""What the environment says about kernels and the cache folder."""

import contextlib
import os
import tempfile
from pathlib import Path


def kernel_switch() -> str:
    """``FFTGC_KERNELS``: "0" for no transform kernels of our own, "1" for any, or the widest SIMD to use."""
    value = os.environ.get("FFTGC_KERNELS") or "1"
    if value not in ("0", "1", "simd128", "avx2", "avx512"):
        raise ValueError(f"FFTGC_KERNELS must be 0, 1, simd128, avx2 or avx512; got {value!r}")
    return value


def cache_folder() -> Path:
    """Where compiled code and measured choices are kept. It may not exist, or not be writable."""
    base = os.environ.get("XDG_CACHE_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "fftgc")


def keep(path: Path, data: bytes) -> None:
    """Write a file of the cache, so that other processes see all of it or none. It is no error to fail."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(data)
        os.replace(file.name, path)
