"""The one object whose death releases handles."""

import weakref
from typing import Any

from fftgc.lifetime.handle import Handle


class Watch(weakref.ref):
    """A weak reference that can be put in a set when it dies, without running any Python code.

    With ``set.add`` as its callback it takes no lock, and has no frame for a Ctrl-C to be lost in.
    """

    __slots__ = ()
    __hash__ = object.__hash__
    __eq__ = object.__eq__


class Lease(Watch):
    """What outlives a descriptor: the handles that it owned, oldest first. The store roots it."""

    __slots__ = ("handles",)
    handles: dict[Handle, None]


class Descriptor:
    """Shared by a plan and all that derive from it. Its handles are released when the last one goes."""

    __slots__ = ("__weakref__", "_lease")

    def __init__(self, leases: set[Lease], pending: set[Any]) -> None:
        lease = self._lease = Lease(self, pending.add)
        lease.handles = {}
        leases.add(lease)

    def __repr__(self) -> str:
        return f"<fftgc descriptor with {len(self._lease.handles)} handle(s)>"
