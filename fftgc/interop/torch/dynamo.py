"""What ``torch.compile`` reads in place of the public functions and of a plan's operator.

It can follow neither the planner nor its memos. So all that is here only gathers tensors and plain values
for a function of ``nodes``, which does the real work. Whatever it reads on the way, it also guards.
"""

from types import FunctionType
from typing import Any

import numpy as np
import torch

from fftgc.arrays.adapter import Array
from fftgc.arrays.torch import TO_NUMPY
from fftgc.interop.torch.description import describe
from fftgc.interop.torch.notes import Note, replayed
from fftgc.interop.torch.tensors import upload
from fftgc.plans.plan import Plan, plan_of
from fftgc.run.operands import Constant
from fftgc.run.operator import Operator
from fftgc.transform.step import Signal
from fftgc.untraced import untraced

is_compiling, outside = torch.compiler.is_dynamo_compiling, torch.compiler.disable
# Whether it is offered this thread's frames, as after a graph break. Older versions of torch do not say.
is_watching = getattr(torch._C._dynamo.eval_frame, "get_eval_frame_callback", lambda: None)
Arguments = tuple[Any, ...]


def is_tensor(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and not isinstance(x, np.ndarray)


def _nodes() -> Any:
    from fftgc.interop.torch import nodes  # the compiler really imports it when it reads this

    return nodes


def _for_node(value: Any, x: Array) -> Any:
    if isinstance(value, FunctionType):
        return value.__name__
    if isinstance(value, np.ndarray):
        return torch.as_tensor(value, device=x.device)
    # A note is read only when its plan is applied, and a list may have changed by then.
    return tuple(value) if isinstance(value, (list, range, set)) else value


def _call(name: str, x: Array, args: Arguments, options: dict[str, Any]) -> Arguments:
    given = tuple([_for_node(each, x) for each in args])
    return name, given, {key: _for_node(each, x) for key, each in options.items()}


def transformed(name: str, x: Array, x_at: int, args: Arguments, options: dict[str, Any]) -> Array:
    return _nodes().one_shot(*_call(name, x, args, options))


def planned(name: str, x: Array, x_at: int, args: Arguments, options: dict[str, Any]) -> Plan:
    """``x_at`` is the place of ``x`` among the planner's parameters."""
    return _planned(x, x_at, *_call(name, x, args, options))


def _planned(x: Array, x_at: int, name: str, args: Arguments, options: dict[str, Any]) -> Plan:
    like = x.new_empty(()).expand(x.shape)  # a plan must not keep the array itself
    if x_at < len(args):
        return _plan(("call", name, (*args[:x_at], like, *args[x_at + 1 :]), options))
    return _plan(("call", name, args, {**options, "x": like}))


def planned_on_copies(name: str, x: Array, x_at: int, args: Arguments, options: dict[str, Any]) -> Plan:
    name, args, options = _call(name, x, args, options)
    args = tuple([each if at == x_at else _copied(each) for at, each in enumerate(args)])
    options = {key: each if key == "x" else _copied(each) for key, each in options.items()}
    return _planned(x, x_at, name, args, options)


def _copied(value: Any) -> Any:
    return value.clone() if is_tensor(value) else value


def _plan(note: Note) -> Plan:
    operator: Any = Noted(note)
    return plan_of(operator)


def noted(operator: Any) -> "Noted":
    """What stands for the operator of an open plan."""
    if isinstance(operator, Noted):
        return operator
    if operator.descriptor is None:
        raise ValueError("this plan is closed")
    return Noted(("operator", operator))


def prepare(operator: Operator) -> None:
    """Really runs, and leaves in the operator what ``_described`` reads."""
    op = operator.op
    op.description = describe(op.spec)[0]
    for each in operator.operands:
        if isinstance(each, Constant):
            upload(each, op.device)


def _described(note: Note) -> Note:
    """With each operator in it replaced by plain values and tensors."""
    kind = note[0]
    if kind == "call":
        return note
    if kind == "then":
        return kind, _described(note[1]), _described(note[2])
    if kind != "operator":
        return (kind, _described(note[1]), *note[2:])
    operator = note[1]
    operator.prepare_to_compile()
    op, operands = operator.op, operator.operands
    arrays, rows = [each.arrays[None].array for each in operands], [each.rows for each in operands]
    return (
        "described",
        op.description,
        op.input.shape,
        op.device,
        operator.scale,
        operator.inplace,
        arrays,
        rows,
    )


class _Outline:
    """Stands for an operation. Asking it for anything but these breaks the graph."""

    def __init__(self, operator: "Noted") -> None:
        x, y, dims = _nodes().outline(_described(operator.note))
        self.input, self.output = [Signal(tuple(each.shape), TO_NUMPY[each.dtype]) for each in (x, y)]
        self.dims, self.device, self._operator = tuple(dims.shape), str(x.device), operator

    def __getattr__(self, name: str) -> Any:
        return getattr(self._operator._operator().op, name)


class Noted:
    """Stands for an operator, and only notes down what is done to it until it is applied.

    If its plan outlives the compiled function, the operator is made when that is first used.
    """

    def __init__(self, note: Note) -> None:
        self.note = note
        self.made: Operator | None = None

    def inverse(self) -> Any:
        return self._after("inverse")

    def adjoint(self) -> Any:
        return self._after("adjoint")

    def squared(self) -> Any:
        return self._after("squared")

    def times(self, factor: complex) -> Any:
        return self._after("times", factor)

    def then(self, other: Any) -> Any:
        return (
            Noted(("then", self.note, noted(other).note)) if is_compiling() else self._operator().then(other)
        )

    def _after(self, method: str, *arguments: Any) -> Any:
        if is_compiling():
            return Noted((method, self.note, *arguments))
        return getattr(self._operator(), method)(*arguments)

    def __call__(self, x: Any, out: Any = None) -> Any:
        if is_compiling() and is_tensor(x):
            return _nodes().apply_plan(_described(self.note), x, out)
        return self._applied(x, out)

    carefully = __call__

    @untraced
    def _applied(self, x: Any, out: Any) -> Any:
        return self._operator()(x, out)

    @property
    def op(self) -> Any:
        return _Outline(self) if is_compiling() else self._operator().op

    @untraced
    def _operator(self) -> Operator:
        if self.made is None:
            self.made = replayed(self.note)
        return self.made

    def __getattr__(self, name: str) -> Any:
        return getattr(self._operator(), name)
