"""The stored forms of a plan: plain Python values, and torch's parameters, under a version number.

Format 1 holds a bare transform or a filter as flags, and is still written for those, so that earlier releases
open them. Format 2 holds any chain, as the name and the fields of each step; so a step that a plan can hold
must keep those for good. A plan takes its description on trust, so everything is checked on loading.

In both, arrays are in their natural order. The optional ``rows`` say which the plan had striped, so that the
loaded plan takes the same passes and gives the same bits.
"""

import dataclasses
import math
import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fftgc.arrays import adapt
from fftgc.layout import Shape, squeezed
from fftgc.registry import BACKENDS, kind_of
from fftgc.run.operands import Constant, Held, Operand, Placed, Striped
from fftgc.run.operation import Spec, operation
from fftgc.run.operator import Operator
from fftgc.transform.chain import Transform
from fftgc.transform.fourier import Filter, Fourier, RealFourier
from fftgc.transform.maps import Square, Times
from fftgc.transform.overlap_save import OverlapSave
from fftgc.transform.step import Signal, Step, require
from fftgc.transform.striping import striped

VERSION = 2
_DEVICE = re.compile(r"cpu|cuda:\d+|sycl:.+")
_OPERAND_DTYPE = re.compile(r"\|[biu]1|<([iuf][248]|c8|c16)")


def _stored(operand: Operand) -> Any:
    """A model's parameter is pickled as itself, so that the loaded plan holds the loaded model's."""
    array, adapter, _ = operand.original
    if isinstance(operand, Held) and adapter.is_parameter(array):
        operand.check()
        return array
    values = operand.on_host()
    values = values.astype(values.dtype.newbyteorder("<"), copy=False)
    # torch.load with weights_only=True refuses the way in which empty bytes are pickled.
    return values.shape, values.dtype.str, values.tobytes() or bytearray()


def write(operator: Operator) -> dict[str, Any]:
    spec, transform = operator.op.spec, operator.op.transform
    common: dict[str, Any] = {
        "device": spec.device,
        "backend": spec.backend,
        "threads": spec.threads,
        "effort": spec.effort,
    }
    common |= {"scale": operator.scale, "inplace": operator.inplace}
    if any(rows := tuple([each.rows for each in operator.operands])):
        common["rows"] = rows
    operands = [_stored(each) for each in operator.operands]
    if [type(step) for step in transform.steps] in (
        [Fourier],
        [RealFourier],
        [Filter],
    ) and not spec.keeps_half:
        return {
            "version": 1,
            **common,
            **_flags(transform),
            "values": operands[0][2] if operands else None,
        }
    return {
        "version": 2,
        **common,
        "keeps_half": spec.keeps_half,
        "shape": transform.input.shape,
        "complex": transform.input.is_complex,
        "double": transform.input.double,
        "steps": [(type(step).__name__, dict(vars(step))) for step in transform.steps],
        "operands": operands,
    }


def _flags(transform: Transform) -> dict[str, Any]:
    fields = vars(transform.steps[0])
    backward = fields.get("backward", False)
    signal = transform.output if backward else transform.input
    return {
        "shape": signal.shape,
        "dims": fields["dims"],
        "real": not signal.is_complex,
        "double": signal.double,
        "backward": backward,
        "response": fields.get("shape"),
        "weight": fields.get("weight", 0),
        "conjugate": fields.get("conjugate", False),
    }


def read(state: Any) -> Operator:
    version = state.get("version") if isinstance(state, dict) else None
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"this plan was pickled in format {version}, and this fftgc reads up to format {VERSION}; "
            "upgrade fftgc"
        )
    try:
        require(version in (1, 2), "it has no format version")
        return _operator(state, *(_read_flags if version == 1 else _read_chain)(state))
    except KeyError as error:
        raise ValueError(f"this pickled plan is damaged: it has no {error.args[0]}") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"this pickled plan is damaged: {error}") from None


def _is_a(value: Any, kind: Any) -> bool:
    if kind == Shape:
        return isinstance(value, tuple) and all(type(n) is int and 0 <= n <= sys.maxsize for n in value)
    return type(value) is kind and (kind is not int or abs(value) <= sys.maxsize)


def _field(state: dict[str, Any], name: str, *kinds: Any) -> Any:
    require(any(_is_a(state[name], kind) for kind in kinds), f"its {name} is {state[name]!r}")
    return state[name]


def _constant(shape: Any, dtype: Any, data: Any) -> Operand:
    require(
        _is_a(shape, Shape) and _OPERAND_DTYPE.fullmatch(dtype), f"it has an array of {dtype!r} {shape!r}"
    )
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    require(
        isinstance(data, bytes | bytearray) and len(data) == nbytes, f"an array of its is not {nbytes} bytes"
    )
    return Constant.of_host(
        np.frombuffer(data, dtype).astype(np.dtype(dtype).newbyteorder("=")).reshape(shape)
    )


def _operand(stored: Any) -> Operand:
    if isinstance(stored, tuple | list):
        return _constant(*stored)
    adapter, array = adapt(stored)
    require(adapter.is_parameter(array), f"it has a {type(stored).__name__} for an array")
    return Held(Placed(array, adapter))


def _read_flags(state: dict[str, Any]) -> tuple[Transform, list[Operand], bool]:
    shape, dims = _field(state, "shape", Shape), _field(state, "dims", Shape)
    real, double, backward, conjugate = (
        _field(state, name, bool) for name in ("real", "double", "backward", "conjugate")
    )
    response, weight = _field(state, "response", Shape, type(None)), _field(state, "weight", int)
    signal = Signal.of(shape, not real, double)
    require(not weight or (real and response is None), f"its weight is {weight}")
    if response is not None:
        require(not (backward or state["inplace"]), "a filter is neither backward nor in place")
        values = _constant(response, "<c16" if double else "<c8", state["values"])
        return Transform(signal, (Filter(dims, response, conjugate),)), [values], False
    require(state["values"] is None and not conjugate, "it has a response, but no shape for it")
    if not real:
        return Transform(signal, (Fourier(dims, backward),)), [], False
    there = RealFourier(dims, signal.length(dims[-1]) if dims else 0, False, weight)
    spectrum = there.output(signal)
    return Transform(spectrum if backward else signal, (there.but(backward=backward),)), [], False


def _read_chain(state: dict[str, Any]) -> tuple[Transform, list[Operand], bool]:
    signal = Signal.of(
        _field(state, "shape", Shape), _field(state, "complex", bool), _field(state, "double", bool)
    )
    steps = tuple([read_step(name, fields) for name, fields in _field(state, "steps", list)])
    operands = [_operand(each) for each in _field(state, "operands", list)]
    return Transform(signal, steps), operands, _field(state, "keeps_half", bool)


def read_step(name: str, fields: Any) -> Step:
    kind = Step.kinds.get(name)
    require(
        kind is not None and kind.adjoint is not Step.adjoint and kind is not Square,
        f"it has an unknown step {name!r}",
    )
    assert kind is not None
    declared = {field.name: field.type for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    require(
        isinstance(fields, dict) and set(fields) == set(declared),
        f"its step {name} has the fields {fields!r}",
    )
    return kind(**{field: _field(fields, field, declared[field]) for field in declared})


def check_operands(transform: Transform, operands: Sequence[Operand]) -> None:
    require(
        len(operands) == sum(step.takes_operand for step in transform.steps),
        "it has the wrong number of arrays",
    )
    for step, x in transform.primitives:
        if isinstance(step, Times) and isinstance(step.factors, tuple):
            operand = operands[step.factors.operand]
            (array, adapter, _), shape = operand.original, operand.stored(step.shape)
            values = np.broadcast_to(np.zeros((), adapter.dtype(array)), tuple(array.shape))  # a stand-in
            require(
                x.is_complex or values.dtype.kind != "c", "it multiplies a real signal by a complex array"
            )
            if step.factors.derivation is None:
                fits = squeezed(values.shape) == squeezed(shape)
                require(fits, f"it has an array of shape {values.shape} for one of {shape}")
            else:
                require(
                    step.factors.derivation.accepts(values, shape),
                    f"it has an unsuitable array of {values.dtype} {values.shape}",
                )


def _striped(transform: Transform, operands: list[Operand], rows: Shape) -> list[Operand]:
    require(len(rows) == len(operands), f"its rows are {rows}")
    found, takers = list(operands), [step for step in transform.steps if step.takes_operand]
    for source, shape in transform.sources.items():
        if count := rows[source.operand]:
            taker = takers[source.operand]
            is_response = isinstance(taker, Filter | OverlapSave) and len(taker.shape) - 1 in taker.dims
            require(is_response and 1 < count < shape[-1] and shape[-1] % count < 2, f"its rows are {rows}")
            values = striped(operands[source.operand].on_host().reshape(shape), count)
            found[source.operand] = Striped(Constant.of_host(values).original, shape[-1])
    return found


def _operator(
    state: dict[str, Any], transform: Transform, operands: list[Operand], keeps_half: bool
) -> Operator:
    check_operands(transform, operands)
    if "rows" in state:
        operands = _striped(transform, operands, _field(state, "rows", Shape))
    device, backend, effort = _field(state, "device", str), state["backend"], state["effort"]
    require(_DEVICE.fullmatch(device), f"its device is {device!r}")
    serving = [name for name, (kind, _) in BACKENDS.items() if kind == kind_of(device)]
    require(backend in (None, *serving), f"its backend on {device} is {backend!r}")
    threads = _field(state, "threads", int, type(None))
    require(threads is None or threads > 0, f"its threads are {threads}")
    require(effort in ("once", "estimate", "measure"), f"its effort is {effort!r}")
    scale = _field(state, "scale", *((float, complex) if transform.is_complex_linear else (float,)))
    inplace = _field(state, "inplace", bool)
    require(
        not inplace or (transform.input == transform.output and transform.input.is_complex),
        "it cannot work in place",
    )
    op = operation(Spec(transform, device, backend, threads, effort, keeps_half))
    return Operator(op, scale, tuple(operands), inplace, op.allocator.descriptor())
