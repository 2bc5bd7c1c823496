"""Keeps ``torch.compile`` out of the planner and its memos, which it would expect to stay as it saw them.

``torch.compile`` reads a function's bytecode. These decorators give it something else to read.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

compiler: Any = None  # the module fftgc.interop.torch.dynamo, once torch has been imported
entries: dict[str, Callable[..., Any]] = {}  # the functions that a graph may call, by name


def is_compiling() -> bool:
    """True only in the bytecode that ``torch.compile`` reads, and never in code that really runs."""
    return compiler is not None and compiler.is_compiling()


def untraced(function: Callable[P, T]) -> Callable[P, T]:
    """The function runs outside the graph, which it breaks in two."""

    @functools.wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> T:
        # The compiler skips a frame without tensors, and would still read the frames below it.
        if compiler is not None and (compiler.is_compiling() or compiler.is_watching()):
            result: T = compiler.outside(function)(*args, **options)
            return result
        return function(*args, **options)

    return call


def in_graph(function: Callable[P, T]) -> Callable[P, T]:
    """For a function from an array ``x`` to an array. On a tensor, the whole call is a node of the graph."""
    return _entry(function, "transformed")


def planned_in_graph(function: Callable[P, T]) -> Callable[P, T]:
    """For a planner. On a tensor it is only noted down, and is called where the graph applies its plan."""
    return _entry(function, "planned")


def copying_in_graph(function: Callable[P, T]) -> Callable[P, T]:
    """Likewise for a planner that copies its other array."""
    return _entry(function, "planned_on_copies")


def _entry(function: Callable[P, T], way: str) -> Callable[P, T]:
    name, x_at = function.__name__, list(inspect.signature(function).parameters).index("x")
    entries[name] = function

    @functools.wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> T:
        if compiler is None or not compiler.is_compiling():
            return function(*args, **options)
        x = args[x_at] if x_at < len(args) else options.get("x")
        result: T = (
            getattr(compiler, way)(name, x, x_at, args, options)
            if compiler.is_tensor(x)
            else compiler.outside(function)(*args, **options)
        )
        return result

    return call


def while_compiling(method: Callable[P, T]) -> Callable[P, T]:
    """``torch.compile`` really runs it. This is ``torch.compiler.assume_constant_result``, without torch."""
    method._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return method
