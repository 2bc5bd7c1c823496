"""The shortest ways from a public call to its bound call, where the module ``_shortcuts`` is built.

A Python frame takes a tenth as long as a launch on a GPU, and longer than a short transform on the host.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from fftgc.compiled import shortcuts
from fftgc.run.operation import NEWEST
from fftgc.run.operator import Operator
from fftgc.untraced import in_graph, untraced

P = ParamSpec("P")
T = TypeVar("T", bound=type)
Outcome = tuple[Any, Operator | None]  # a result, and the operator to try for such a call next time

if shortcuts:
    shortcuts.show_shortcuts_as(lambda shortcut, *args: shortcut.plainly(*args))


def called_directly(plan_class: T) -> T:
    """Has ``p(x)`` and ``p * x`` run the compiled twins of ``__call__`` and ``__mul__``.

    The class keeps its own methods, for ``help``, for ``torch.compile`` and for unusual arguments.
    """
    if shortcuts:
        shortcuts.take_over(plan_class)
    return plan_class


def recalling(function: Callable[P, Outcome]) -> Callable[P, Any]:
    """A one-shot that first tries the operator which the same arguments last led to. They go by position.

    That operator's bound calls check the arrays ``x`` and ``out`` themselves. So of those, only these count
    as arguments: the class of ``x``, its dtype, since a plan may have taught a bound call to widen another,
    whether there is an ``out``, and whether NumPy's arrays are in C order.

    ``torch.compile`` reads the plain function instead.
    """
    plainly = in_graph(functools.wraps(function)(lambda *args, **options: function(*args, **options)[0]))
    if not shortcuts:
        return plainly
    names = list(inspect.signature(function).parameters)
    shortcut: Callable[P, Any] = shortcuts.shortcut(
        untraced(function), plainly, len(names), names.index("x"), names.index("out"), NEWEST
    )
    return shortcut
