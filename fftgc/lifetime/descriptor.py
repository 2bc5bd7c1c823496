"""The one object whose death releases handles."""

import weakref
from collections.abc import Callable
from typing import Any

from fftgc.lifetime.handle import Handle


class Watch(weakref.ref):
    """A weak reference that can be put in a set when it dies, without running any Python code.

    With ``set.add`` as its callback it takes no lock, and has no frame for a Ctrl-C to be lost in.
    """

    __slots__ = ()
    __hash__ = object.__hash__
    __eq__ = object.__eq__


class Owner(Watch):
    """Lists a descriptor's handles. The store keeps it, to find them once the descriptor is dead."""

    __slots__ = ("handles",)
    handles: dict[Handle, None]


class Descriptor:
    """Shared by a plan and all that derive from it. Its handles are released when the last one goes."""

    __slots__ = ("__weakref__", "_owner")

    def __init__(self, owners: set[Owner], on_death: Callable[[Any], None]) -> None:
        owner = self._owner = Owner(self, on_death)
        owner.handles = {}
        owners.add(owner)

    def __repr__(self) -> str:
        return f"<fftgc descriptor with {len(self._owner.handles)} handle(s)>"
