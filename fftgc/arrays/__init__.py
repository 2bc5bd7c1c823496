"""One adapter for each array library, loaded when its first array is seen."""

import functools
from typing import Any

from fftgc.arrays.adapter import Adapter
from fftgc.registry import ADAPTERS, load

# The exact classes that an adapter takes as they are. Looked up on every call.
native: dict[type, Adapter] = {}


@functools.cache
def adapter_of(package: str) -> Adapter:
    kind, path = ADAPTERS[package]
    adapter: Adapter = load(path, kind)()
    return adapter


def library_of(x: Any) -> str | None:
    """The package that defines the class of ``x`` or one of its bases, if fftgc has an adapter for it."""
    packages = (cls.__module__.partition(".")[0] for cls in type(x).__mro__)
    return next((package for package in packages if package in ADAPTERS), None)


def adapt(x: Any) -> tuple[Adapter, Any]:
    """The adapter for ``x``, and ``x`` as that adapter takes it."""
    adapter = native.get(type(x))
    if adapter is not None:
        return adapter, x
    adapter = adapter_of(library_of(x) or "numpy")
    array = adapter.coerce(x)
    if array is x:
        native[type(x)] = adapter
    return adapter, array
