"""The error for a keyword that a function does not take, with fftgc's name for it if there is one.

Each function with ``dims`` or ``dim`` collects such keywords itself, in ``**unknown``. A wrapper would do
that in one place, but its frame would slow every small transform.
"""

import inspect
from collections.abc import Callable, Iterable

# fftgc's arguments, and what NumPy, SciPy and torch call them.
_SYNONYMS = {
    "dims": ("axis", "axes", "dim"),
    "dim": ("axis", "axes", "dims"),
    "n": ("s",),
    "threads": ("workers",),
}


def unexpected(function: Callable[..., object], keywords: Iterable[str]) -> TypeError:
    """Python's own error, about the first of ``keywords`` that there is advice for, or else the first."""
    message = f"{function.__name__}() got an unexpected keyword argument"
    parameters = inspect.signature(function).parameters
    for keyword in keywords:
        for name in parameters:
            if keyword in _SYNONYMS.get(name, ()):
                default = ", which by default is all dimensions" if name == "dims" else ""
                return TypeError(f"{message} {keyword!r}; use {name!r}{default}")
    return TypeError(f"{message} {next(iter(keywords))!r}")
