"""Where Intel's runtime is installed, and whether this process can use it. Loads none of it."""

import os
import sys

from fftgc.errors import BackendUnavailableError

_CPU_DRIVER = "libintelocl.so"
_inherited = False


def find_installed(name: str) -> str | None:
    """The path of a file, such as ``lib/libsycl.so``, under a prefix that this Python imports from."""
    # Intel's wheels install beside the interpreter's own lib folder, three levels above site-packages.
    sites = [path for path in sys.path if isinstance(path, str) and path.endswith("-packages")]
    for prefix in [*(os.path.join(site, "..", "..", "..") for site in sites), sys.prefix]:
        path = os.path.normpath(os.path.join(prefix, name))
        if os.path.exists(path):
            return path
    return None


def expose_cpu_device() -> None:
    """Name Intel's CPU driver to the OpenCL loader, which reads its list at the first device enumeration.

    The wheel's own ``.icd`` file is in a folder that the loader does not search, and holds a placeholder
    path. ``OCL_ICD_FILENAMES`` adds to the system's drivers, where ``OCL_ICD_VENDORS`` would replace them.
    """
    entries = [entry for entry in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if entry]
    if any(os.path.basename(entry).startswith(_CPU_DRIVER) and _loadable(entry) for entry in entries):
        return  # two copies of the driver would show the CPU twice
    if driver := find_installed(os.path.join("lib", _CPU_DRIVER)):
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join([*entries, driver])


def _loadable(entry: str) -> bool:
    """A bare name is found on the library path, as oneAPI's ``setvars.sh`` arranges."""
    folders = ["", *os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)]
    return any(os.path.exists(os.path.join(folder, entry)) for folder in folders)


def refuse_after_fork() -> None:
    """The runtime's threads do not survive a fork, so any SYCL call in the child would hang."""
    if _inherited:
        raise BackendUnavailableError(
            "SYCL cannot be used in a process that was forked after dpctl or dpnp was imported; "
            'use the "spawn" start method: multiprocessing.get_context("spawn")'
        )


def _after_fork() -> None:
    global _inherited
    _inherited = "dpctl" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
