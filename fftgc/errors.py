"""The errors that fftgc adds to ``ValueError``, ``TypeError`` and ``AxisError``."""

from typing import Any


class FFTError(Exception):
    """Base of the errors that are not about a bad argument."""


class BackendUnavailableError(FFTError, RuntimeError):
    """A backend cannot run in this process. The message says what to install or change."""


class BackendError(FFTError, RuntimeError):
    """A vendor library refused a call.

    ``call``
        The name of the vendor's function. It is also an attribute.
    ``status``
        The code that it returned, likewise.
    ``detail``
        What that code means, for the message.
    """

    def __init__(self, call: str, status: int, detail: str = "") -> None:
        super().__init__(f"{call} failed with status {status}" + (f": {detail}" if detail else ""))
        self.call = call
        self.status = status
        self._detail = detail

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.call, self.status, self._detail)


class OutOfMemoryError(FFTError, MemoryError):
    """A transform does not fit. The message gives the bytes needed, the limit and what holds the rest."""

    _needed = 0  # bytes, if the limit is the cause, so that the same request would be refused again
