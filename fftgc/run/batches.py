"""Finds the operator for a one-shot on a GPU that serves many numbers of rows: by octaves, or by halves.

Which way an array goes depends on its shape alone, so the same call gives the same bits every time.
"""

from collections.abc import Callable, Hashable
from typing import Any

from fftgc.arrays.adapter import Adapter, Array
from fftgc.layout import Layout
from fftgc.run.batch_call import BatchCall
from fftgc.run.halves import Halves
from fftgc.run.job import Job
from fftgc.run.octaves import Octave, is_for_octave
from fftgc.run.operator import Operator
from fftgc.transform.step import Signal
from fftgc.untraced import untraced

Exact = Callable[[Array], Operator]  # gives the operator for that very array


def may_be_batched(adapter: Adapter, x: Array) -> bool:
    """A first look, at the least cost. Halves take no array that this refuses."""
    return adapter.is_gpu_batch(x) and type((shape := x.shape)[0]) is int and is_for_octave(shape)


class BatchOperator(Operator):
    """Its operation is that of its call. Whatever is not a plain case goes to the exact operator."""

    __slots__ = ("call", "exact")

    def __init__(self, call: BatchCall, whole: Operator, exact: Exact) -> None:
        super().__init__(call.op, whole.scale, (), whole.inplace)
        self.call, self.calls, self.exact = call, [call], exact

    def output_for(self, x: Array) -> Signal:
        return Signal((x.shape[0], *self.call.out_row), self.op.output.dtype)

    def job_for(self, x: Array, out: None) -> Job | None:
        return self.call.job() if self.call.adapter.is_c_ordered(x) else None

    def carefully(self, x: Any, out: Any) -> Any:
        self.call.learn(x, out)
        if (result := self.quickly(x, out)) is None:
            exact = self.exact(self.call.adapter.coerce(x))
            result = exact(x, out)
            if exact.op.interceptor is not None:
                self.calls[:] = exact.op.interceptor, self.call
        return result


_operators: dict[Hashable, BatchOperator | None] = {}


@untraced
def batch_operator(key: Hashable, adapter: Adapter, x: Array, exact: Exact) -> BatchOperator | None:
    """None unless the shape suits. ``key`` stands for all the arguments but ``x``."""
    signature: Any = adapter.signature(x)
    for way in Octave, Halves:
        if (group := way.group_of(signature[0])) is None:
            continue
        name = key, adapter, group, signature[0][1:], signature[1:]
        try:
            found = _operators[name]
        except KeyError:
            found = _made(name, way, group, adapter, x, exact)
        except TypeError:  # an argument that is refused
            return None
        if found is not None:
            return found
    return None


def _made(
    name: Hashable, way: type[Octave | Halves], group: Any, adapter: Adapter, x: Array, exact: Exact
) -> BatchOperator | None:
    whole = exact(x)
    op, call = whole.op, None
    if (
        op.spec.effort == "once"
        and not op.spec.keeps_half
        and 0 in op.transform.batch_axes
        and op.output.nbytes
    ):
        call = way.like(whole, adapter, Layout.dense(tuple(x.shape), adapter.stored_dtype(x)), group)
    if call is None:
        return op.remember(_operators, name, None)
    return call.op.remember(_operators, name, BatchOperator(call, whole, exact))
