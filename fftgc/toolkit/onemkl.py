"""Keeps a process to one oneMKL. Loads none of it.

oneMKL makes its libraries' symbols global, so a second version binds to parts of the first and crashes.
"""

import importlib.util
import mmap
import re
import sys
from pathlib import Path

from fftgc.errors import BackendUnavailableError

_LIBRARY = r"libmkl_(?:rt|core)\.so\.(\d+)"
_ADDRESS_SPACE = 384 << 20  # oneMKL's libraries take about 260 MiB on the processors with the largest ones


def loaded_runtime() -> Path | None:
    """The ``libmkl_rt`` of the oneMKL that this process has loaded, whether or not that file exists.

    Some packages link oneMKL's other libraries directly, and so never load that one.
    """
    try:
        mappings = Path("/proc/self/maps").read_text(errors="surrogateescape")
    except OSError:
        return None
    found = re.findall(rf" (/.*)/{_LIBRARY}", mappings)
    runtimes = sorted({Path(folder, f"libmkl_rt.so.{version}") for folder, version in found})
    if len(runtimes) > 1:
        raise BackendUnavailableError(
            f"this process has loaded two copies of oneMKL, {runtimes[0]} and {runtimes[1]}, which crash "
            "together; install only one"
        )
    return runtimes[0] if runtimes else None


def require_address_space() -> None:
    """Refuse to begin loading oneMKL if it might not fit, as under ``ulimit -v``."""
    try:
        mmap.mmap(-1, _ADDRESS_SPACE, mmap.MAP_PRIVATE, prot=0).close()
    except OSError:
        raise BackendUnavailableError(
            f"oneMKL needs {_ADDRESS_SPACE >> 20} MiB of address space, and less is left; raise ulimit -v"
        ) from None


def require_importable(package: str) -> None:
    """Refuse to import a package that is linked against oneMKL, if that could end the process."""
    if sys.platform != "linux":
        return
    runtime = loaded_runtime()
    if package in sys.modules:
        return
    require_address_space()
    if runtime and (theirs := _conflict(package, runtime)):
        raise BackendUnavailableError(
            f"{package} needs {theirs}, and this process already has another oneMKL, {runtime}; "
            f"install {package} from the same source as that"
        )


def _conflict(package: str, runtime: Path) -> str | None:
    """The library of oneMKL that the package's extensions would load, if it does not go with ``runtime``."""
    spec = importlib.util.find_spec(package)
    folders = (spec and spec.submodule_search_locations) or ()
    extensions = [path for folder in folders for path in Path(folder).rglob("*.so")]
    for extension in sorted(extensions, key=lambda path: path.stat().st_size):
        if match := re.search(_LIBRARY.encode(), extension.read_bytes()):
            name = match[0].decode()
            if not name.endswith(runtime.suffix):
                return name
            # A libmkl_rt that is loaded is shared. The other libraries would come from the package's prefix.
            own = next((above for above in extension.resolve().parents if (above / name).exists()), None)
            return str(own / name) if own and own != runtime.parent and name != runtime.name else None
    return None
