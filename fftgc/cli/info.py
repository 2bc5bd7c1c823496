"""``fftgc info``: each backend with its version and devices, or why it is missing."""

import platform
import shutil
import textwrap

import numpy as np

import fftgc
from fftgc.cli.terminal import progress, reason, say
from fftgc.devices.threads import default_threads
from fftgc.lifetime import sizes
from fftgc.registry import BACKENDS, find_backend

_ARRAYS = {"cpu": "NumPy", "sycl": "dpnp", "cuda": "CuPy and torch"}
_INDENT = " " * 10


def run() -> int:
    """A missing backend is no failure."""
    say(f"fftgc {fftgc.__version__}, Python {platform.python_version()}, NumPy {np.__version__}")
    say(f"host: memory limit {_limit('cpu')}, default threads {default_threads()}\n")
    served = set()
    for name, (kind, _) in BACKENDS.items():
        progress(f"loading {name} ...")
        try:
            version, devices = find_backend(name).describe()
        except Exception as error:
            why = str(error) if isinstance(error, fftgc.FFTError) else reason(error)
            say(f"{name:<10}unavailable")
            width = max(60, shutil.get_terminal_size((200, 0)).columns)
            for line in why.splitlines():
                for part in textwrap.wrap(line, width - 11, break_long_words=False, break_on_hyphens=False):
                    say(_INDENT + part)
            continue
        say(f"{name:<10}{version}" + ("" if kind in served else f" (the default for {_ARRAYS[kind]} arrays)"))
        served.add(kind)
        for device, description in devices.items():
            say(f"{_INDENT}{device}: {description}")
    return 0


def _limit(device: str) -> str:
    return sizes.show(fftgc.memory.stats(device).limit)
