"""What to install for a backend or library that is missing."""

import ctypes
import importlib.metadata
import re
import sys
from pathlib import Path

_ADVICE = {
    "sycl": 'install the "sycl" extra: pip install ".[sycl]"',
    "cpu": "reinstall fftgc",
    "scipy": "install SciPy: pip install scipy",
}
_CUDA_VERSIONS = (12, 13)  # that have extras


def advice(kind: str) -> str:
    """``kind`` is a kind of device, or "scipy"."""
    return _cuda_advice() if kind == "cuda" else _ADVICE[kind]


def _cuda_advice() -> str:
    """The extra must match the CUDA of an installed CuPy or torch, and cannot be newer than the driver's."""
    cupy, torch = _cupy_cuda(), _torch_cuda()
    major = cupy or torch or _driver_cuda()
    if not major:
        return (
            'no NVIDIA driver was found. With one, install the "cuda12" or "cuda13" extra: '
            'pip install ".[cuda13]"'
        )
    if major < _CUDA_VERSIONS[0]:
        return f"CUDA {major} is present, and fftgc needs CUDA {_CUDA_VERSIONS[0]} or later"
    extra = f"{'torch-' if torch and not cupy else ''}cuda{min(major, _CUDA_VERSIONS[-1])}"
    return f'CUDA {major} is present, so install the "{extra}" extra: pip install ".[{extra}]"'


def _cupy_cuda() -> int:
    installed = (major for major in _CUDA_VERSIONS if _distributions(f"cupy-cuda{major}x"))
    return next(installed, 0)


def _torch_cuda() -> int:
    """Read from torch's version file, since importing torch takes seconds."""
    for distribution in _distributions("torch"):
        path = Path(str(distribution.locate_file("torch/version.py")))
        if path.exists() and (match := re.search(r"^cuda\b.*= ['\"](\d+)", path.read_text(), re.M)):
            return int(match[1])
    return 0


def _driver_cuda() -> int:
    version = ctypes.c_int()
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


def _distributions(name: str) -> list[importlib.metadata.Distribution]:
    """The first that is installed under this name, or none."""
    return list(importlib.metadata.distributions(name=name))[:1]
