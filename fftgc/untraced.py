"""Keeps ``torch.compile`` out of the memos, which it would expect to stay as it saw them."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def untraced(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> T:
        if (
            "torch._dynamo" in sys.modules
            and (compiler := sys.modules["torch"].compiler).is_dynamo_compiling()
        ):
            result: T = compiler.disable(function)(*args, **options)
            return result
        return function(*args, **options)

    return call
