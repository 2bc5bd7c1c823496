"""How a plan came about, in values that a node of a graph can take, and the way from there to its operator.

A note is a tuple that begins with its kind:

- ``("call", name, args, options)``: a call of one of ``untraced.entries``
- ``("operator", operator)``: one that was made outside the graph. A node takes it as the next kind.
- ``("described", description, shape, device, scale, inplace, arrays, rows)``
- ``("then", first, second)``, or ``(method, note, *arguments)`` for another method of an operator
"""

from typing import Any

import torch

from fftgc import untraced
from fftgc.interop.torch.description import described
from fftgc.interop.torch.tensors import held
from fftgc.plans.plan import operator_of
from fftgc.run.operation import operation
from fftgc.run.operator import Operator
from fftgc.transform import recipes

Note = tuple[Any, ...]


def called(name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if name in ("once", "plan"):  # they take a recipe first, which a graph can only name
        args = getattr(recipes, args[0]), *args[1:]
    return untraced.entries[name](*_plain(args), **{key: _plain(each) for key, each in options.items()})


def _plain(value: Any) -> Any:
    """A graph has its own kind of list."""
    if isinstance(value, list) or type(value) is tuple:
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    return value


def replayed(note: Note) -> Operator:
    kind, first, *rest = note
    operator: Operator
    if kind == "call":
        operator = operator_of(called(first, *rest))
    elif kind == "operator":
        operator = first
    elif kind == "described":
        shape, device, scale, inplace, arrays, rows = rest
        op = operation(described(first, (), tuple(map(int, shape)), device))
        tensors = [each if torch.is_tensor(each) else torch.as_tensor(each, device=device) for each in arrays]
        operands = tuple([held(each, int(count)) for each, count in zip(tensors, rows, strict=True)])
        operator = Operator(op, scale, operands, inplace)
    elif kind == "then":
        operator = replayed(first).then(replayed(*rest))
    else:
        operator = getattr(replayed(first), kind)(*rest)
    return operator
