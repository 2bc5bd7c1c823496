"""Finds and loads the compiled executor and oneMKL."""

import importlib
import importlib.metadata
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fftgc.errors import BackendUnavailableError

_RUNTIME = "libmkl_rt.so"


def load() -> Any:
    """The compiled module, with oneMKL loaded into it."""
    try:
        native = importlib.import_module("fftgc_mkl._native")
    except ImportError as error:
        raise BackendUnavailableError(
            f"the compiled executor is missing ({error}); on x86-64 Linux, install a C++17 compiler and "
            "reinstall fftgc"
        ) from error
    failure = "oneMKL is not installed"
    for path in _runtimes():
        try:
            native.load(str(path))
        except RuntimeError as error:
            failure = f"oneMKL did not load ({error})"
        else:
            return native
    raise BackendUnavailableError(f'{failure}; install it with: pip install "mkl>=2026"')


def _runtimes() -> Iterator[Path]:
    """The ``mkl`` wheel's library wherever pip put it, then that of a conda environment."""
    try:
        files = importlib.metadata.files("mkl") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    yield from (Path(file.locate()).resolve() for file in files if file.name.startswith(_RUNTIME))
    yield from sorted(Path(sys.prefix, "lib").glob(_RUNTIME + "*"), reverse=True)
