"""The compiled module ``fftgc._shortcuts``, or None where it is not built. It only saves time."""

import importlib
from typing import Any

try:
    shortcuts: Any = importlib.import_module("fftgc._shortcuts")
except ImportError:
    shortcuts = None
