"""Finds and loads oneMKL."""

import importlib.metadata
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fftgc.errors import BackendUnavailableError
from fftgc.toolkit import onemkl

OLDEST = (2025, 3)
_RUNTIME = "libmkl_rt.so"
_INSTALL = f'install it with: pip install "mkl>={OLDEST[0]}.{OLDEST[1]}"'


def find() -> Path:
    """The oneMKL that the process has, or else the best that is installed. Loads none of it."""
    path = onemkl.loaded_runtime() or next((path for path in _installed() if path.exists()), None)
    if path is None:
        raise BackendUnavailableError(f"oneMKL is not installed; {_INSTALL}")
    return path


def load(native: Any) -> str:
    """Load oneMKL into the executor's submodule for it, and return oneMKL's version.

    Only one oneMKL is ever tried, since even a failed attempt can leave parts of it in the process.
    """
    path = find()
    if onemkl.loaded_runtime() is None:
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
    return str(version[1] if version else native.version())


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
