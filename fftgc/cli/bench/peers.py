"""Finding the peers that are installed. None of them is a dependency."""

import contextlib
import importlib
import os
import sys
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from fftgc.cli.bench import cuda_peers, host_peers
from fftgc.cli.bench.forms import Peer
from fftgc.cli.terminal import reason

# By module, in the order of import. oneMKL's FFTW symbols replace those of a pyFFTW that is imported after
# it. torch needs its own copies of NVIDIA's libraries to be the ones loaded, and nvmath finds them for CuPy.
_PEERS: dict[str, dict[str, Peer]] = {
    "cpu": {
        "pyfftw": host_peers.pyfftw,
        "mkl_fft": host_peers.mkl_fft,
        "ducc0": host_peers.ducc0,
        "scipy": host_peers.scipy,
        "numpy": host_peers.numpy,
    },
    "sycl": {"dpnp": host_peers.dpnp},
    "cuda": {
        "torch": cuda_peers.torch,
        "nvmath.fft": cuda_peers.nvmath,
        "cupy": cuda_peers.cupy,
        "pyvkfft.cuda": cuda_peers.vkfft,
    },
}
NAMES = [path.partition(".")[0] for paths in _PEERS.values() for path in paths]


class Field(NamedTuple):
    peers: list[Peer]
    versions: dict[str, str]
    absent: dict[str, str]  # why


def load(kind: str, without: Collection[str] = ()) -> Field:
    """Import the peers for a kind of device. Call this before any backend is loaded."""
    # Intel's OpenMP threads spin for 200 ms after a call, and the next turn would have to wait for that.
    os.environ.setdefault("KMP_BLOCKTIME", "5")
    field = Field([], {}, {})
    for path, peer in _PEERS[kind].items():
        name = path.partition(".")[0]
        if name in without:
            field.absent[name] = "left out"
            continue
        if name == "pyfftw" and name not in sys.modules and _mkl_is_loaded():
            field.absent[name] = "oneMKL was loaded first, and would run in FFTW's place"
            continue
        try:
            importlib.import_module(path)
        except Exception as error:
            missing = isinstance(error, ModuleNotFoundError) and error.name == name
            field.absent[name] = "not installed" if missing else reason(error)
            continue
        module = sys.modules[name]
        if name == "torch" and not module.cuda.is_available():
            field.absent[name] = "it finds no GPU"
            continue
        if name == "pyvkfft":
            module = importlib.import_module("pyvkfft.version")
        field.peers.append(peer)
        field.versions[name] = str(getattr(module, "__version__", "of unknown version"))
    return field


def _mkl_is_loaded() -> bool:
    with contextlib.suppress(OSError):
        return "libmkl_" in Path("/proc/self/maps").read_text()
    return False
