"""Compiles the shim against the installed oneMKL, once for each version, into the user's cache."""

import contextlib
import fcntl
import glob
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fftgc.devices.sycl_runtime import find_installed
from fftgc.errors import BackendUnavailableError
from fftgc.settings import cache_folder

SOURCE = Path(__file__).with_name("shim.cpp")
# No run path is recorded: dpnp has loaded these libraries already, so one build serves every environment.
_FLAGS = ("-std=c++17", "-O1", "-w", "-shared", "-fPIC", "-pthread", "-DMKL_ILP64")
_LIBRARIES = ("mkl_sycl_dft", "mkl_sycl_blas", "mkl_intel_ilp64", "sycl")
_HEADERS = {
    "mkl_version.h": "mkl-include",
    "sycl/version.hpp": "intel-sycl-rt",
    "oneapi/mkl/dft.hpp": "onemkl-sycl-include",
}


@contextlib.contextmanager
def built_shim() -> Iterator[Path]:
    """The compiled shim, to be loaded inside the block. With no writable cache it is a temporary file."""
    headers = {name: _header(name) for name in _HEADERS}
    libraries = [_library(name) for name in _LIBRARIES]
    target = cache_folder() / _file_name(headers, libraries)
    with contextlib.ExitStack() as stack:
        if not _is_whole(target):
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                lock = stack.enter_context(open(target.with_suffix(".lock"), "a"))
            except OSError:
                target = Path(stack.enter_context(tempfile.TemporaryDirectory())) / target.name
            else:
                # The lock only spares a second compilation; the rename is what makes the file safe to load.
                with contextlib.suppress(OSError):
                    fcntl.flock(lock, fcntl.LOCK_EX)
            if not _is_whole(target):
                _compile(target, headers["mkl_version.h"].parent, libraries)
        yield target


def _file_name(headers: dict[str, Path], libraries: list[Path]) -> str:
    digest = hashlib.sha256(repr((_FLAGS, [library.name for library in libraries])).encode())
    for path in (SOURCE, *headers.values()):
        digest.update(path.read_bytes())
    version = re.search(rb"INTEL_MKL_VERSION\s+(\d+)", headers["mkl_version.h"].read_bytes())
    return f"sycl-shim-{version[1].decode() if version else 'unknown'}-{digest.hexdigest()[:16]}.so"


def _missing(what: str, package: str) -> BackendUnavailableError:
    return BackendUnavailableError(
        f'the SYCL backend needs {what}, from {package}; install the "sycl" extra: pip install ".[sycl]"'
    )


def _header(name: str) -> Path:
    path = find_installed(f"include/{name}")
    if path is None:
        raise _missing(f"the header {name}", f"the package {_HEADERS[name]}")
    return Path(path)


def _library(name: str) -> Path:
    """Intel's wheels have no unversioned links to oneMKL, so ``-l`` would find nothing."""
    runtime = find_installed("lib/libsycl.so")
    found = glob.glob(f"{glob.escape(os.path.dirname(runtime))}/lib{name}.so.*") if runtime else []
    versions = [path for path in found if path.rpartition(".so.")[2].isdigit()]
    if not versions:
        raise _missing(f"lib{name}", "Intel's oneMKL and SYCL packages")
    return Path(max(versions, key=lambda path: int(path.rpartition(".")[2])))


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["g++"], ["c++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    looked_for = f"CXX={chosen[0]}" if chosen else "g++, c++ or clang++"
    raise BackendUnavailableError(
        f"the SYCL backend needs a C++17 compiler at first use, and {looked_for} was not found; "
        "install g++, or name a compiler in CXX"
    )


def _is_whole(target: Path) -> bool:
    """A library ends with its own checksum, because loading a truncated one kills the process."""
    try:
        data = target.read_bytes()
    except OSError:
        return False
    return hashlib.sha256(data[:-32]).digest() == data[-32:]


def _compile(target: Path, include: Path, libraries: list[Path]) -> None:
    compiler = _compiler()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            output = Path(folder, target.name)
            arguments = [*_FLAGS, f"-I{include}", SOURCE, "-o", output, *libraries]
            result = subprocess.run([*compiler, *map(str, arguments)], capture_output=True, check=False)
            if result.returncode:
                raise BackendUnavailableError(
                    f"the C++ compiler {compiler[0]} could not build the SYCL shim:\n"
                    + result.stderr.decode(errors="replace")[-2000:]
                )
            data = output.read_bytes()
            output.write_bytes(data + hashlib.sha256(data).digest())
            output.replace(target)
    except OSError as error:
        raise BackendUnavailableError(
            f"the SYCL shim could not be built in {target.parent}: {error}"
        ) from error
