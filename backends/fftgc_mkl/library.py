"""Finds and loads the compiled executor and oneMKL."""

import importlib
import importlib.metadata
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fftgc import onemkl
from fftgc.errors import BackendUnavailableError

OLDEST = (2025, 3)
_RUNTIME = "libmkl_rt.so"
_INSTALL = f'install it with: pip install "mkl>={OLDEST[0]}.{OLDEST[1]}"'


def load() -> tuple[Any, str]:
    """The compiled module with oneMKL loaded into it, and oneMKL's version.

    Only one oneMKL is ever tried, since even a failed attempt can leave parts of it in the process.
    """
    try:
        native = importlib.import_module("fftgc_mkl._native")
    except ImportError as error:
        raise BackendUnavailableError(
            f"the compiled executor is missing ({error}); on x86-64 Linux, install a C++17 compiler and "
            "reinstall fftgc"
        ) from error
    path = onemkl.loaded_runtime()
    if path is None:
        path = next((path for path in _installed() if path.exists()), None)
        if path is None:
            raise BackendUnavailableError(f"oneMKL is not installed; {_INSTALL}")
        onemkl.require_address_space()
    try:
        native.load(str(path))
    except RuntimeError as error:
        raise BackendUnavailableError(f"oneMKL did not load from {path} ({error}); {_INSTALL}") from error
    version = re.search(r"Version ((\d+)\.(\d+)[\d.]*)", native.version())
    if version and (int(version[2]), int(version[3])) < OLDEST:
        raise BackendUnavailableError(
            f"this process uses oneMKL {version[1]}, from {path}; upgrade that to {OLDEST[0]}.{OLDEST[1]} "
            "or later"
        )
    return native, version[1] if version else native.version()


def _installed() -> Iterator[Path]:
    """The places for the library, best first.

    A conda environment's own comes before the ``mkl`` wheel's, because its packages may load it later.
    Only conda has the link without a version.
    """
    folder = Path(sys.prefix, "lib")
    yield (folder / _RUNTIME).resolve()
    try:
        files = importlib.metadata.files("mkl") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    yield from (Path(file.locate()).resolve() for file in files if file.name.startswith(_RUNTIME))
    yield from sorted(folder.glob(_RUNTIME + "*"), reverse=True)
