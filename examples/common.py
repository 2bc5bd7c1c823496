"""What the examples share: their command line, and the array library that goes with a backend."""

import argparse
import importlib
from types import ModuleType
from typing import Any

import numpy as np

LIBRARIES = dict.fromkeys(["mkl", "native", "portable", "mkl_fft"], "numpy") | {
    "sycl": "dpnp",
    "cufft": "cupy",
}


def parse(description: str | None, output: str) -> tuple[ModuleType, str | None, str]:
    """The array library, the backend and the picture's file that the command line asks for."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--backend", choices=LIBRARIES, help="by default, the best one for NumPy arrays")
    parser.add_argument("--output", default=output, metavar="FILE", help="the picture (default: %(default)s)")
    options = parser.parse_args()
    return importlib.import_module(LIBRARIES.get(options.backend, "numpy")), options.backend, options.output


def to_host(xp: ModuleType, x: Any) -> np.ndarray:
    return x if xp is np else xp.asnumpy(x)
