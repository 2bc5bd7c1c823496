"""The stored form of a plan: plain Python values under a version number.

Pickles name ``restore`` by this module's path, so it can never move, and it must read every version.
"""

import math
import re
import sys
from typing import Any, get_args

import numpy as np

from fftgc.backend import BACKENDS, Effort, kind_of
from fftgc.plans.operation import Spec, operation
from fftgc.plans.plan import Form, Plan
from fftgc.plans.response import Response

VERSION = 1
_SPEC = ("shape", "dims", "real", "double", "backward", "device", "backend", "threads", "effort", "response")
_FORM = ("scale", "inplace", "weight", "conjugate")
_DEVICE = re.compile(r"cpu|cuda:\d+|sycl:.+")


def _stored_dtype(spec: Spec) -> str:
    return "<c16" if spec.double else "<c8"


def state(spec: Spec, form: Form) -> dict[str, Any]:
    values = form.response and form.response.on_host().astype(_stored_dtype(spec), copy=False).tobytes()
    return {
        "version": VERSION,
        **{name: getattr(spec, name) for name in _SPEC},
        **{name: getattr(form, name) for name in _FORM},
        "values": values,
    }


def restore(state: dict[str, Any]) -> Plan:
    """Nothing is loaded or committed until the plan's first call, so it opens on any machine."""
    _require(isinstance(state, dict) and "version" in state, "it has no format version")
    if state["version"] != VERSION:
        raise ValueError(
            f"this plan was pickled in format {state['version']}, and this fftgc reads format {VERSION}; "
            "upgrade fftgc"
        )
    for name in (*_SPEC, *_FORM, "values"):
        _require(name in state, f"it has no {name}")
    spec = Spec(**{name: state[name] for name in _SPEC})
    form = Form(**{name: state[name] for name in _FORM})
    _check_spec(spec)
    _check_form(spec, form)
    _check_response(spec, form, state["values"])
    op = operation(spec)
    if spec.response is not None:
        values = np.frombuffer(state["values"], _stored_dtype(spec)).astype(op.complex_dtype)
        form = form._replace(response=Response.of_host(values.reshape(spec.response)))
    return Plan._make(op, form, op.allocator.descriptor())


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(f"this pickled plan is damaged: {fault}")


def _is_shape(value: Any) -> bool:
    return isinstance(value, tuple) and all(type(n) is int and 0 <= n <= sys.maxsize for n in value)


def _check_spec(spec: Spec) -> None:
    """A plan takes its description on trust, so a pickle must hold one that a planner could have made."""
    shape, dims, device = spec.shape, spec.dims, spec.device
    _require(_is_shape(shape), f"its shape is {shape!r}")
    _require(
        _is_shape(dims) and len(set(dims)) == len(dims) and all(d < len(shape) and shape[d] for d in dims),
        f"its dims {dims!r} are not distinct, non-empty dimensions of shape {shape}",
    )
    for name in ("real", "double", "backward"):
        _require(type(getattr(spec, name)) is bool, f"its {name} is {getattr(spec, name)!r}")
    _require(dims or not spec.real, "it is real, and has no dimension to halve")
    _require(isinstance(device, str) and _DEVICE.fullmatch(device), f"its device is {device!r}")
    serving = [name for name, (kind, _) in BACKENDS.items() if kind == kind_of(device)]
    _require(spec.backend in (None, *serving), f"its backend on {device} is {spec.backend!r}")
    threads = spec.threads
    _require(threads is None or (type(threads) is int and threads > 0), f"its threads are {threads!r}")
    _require(spec.effort in get_args(Effort), f"its effort is {spec.effort!r}")


def _check_form(spec: Spec, form: Form) -> None:
    scales = (float,) if spec.real else (float, complex)
    _require(type(form.scale) in scales, f"its scale is {form.scale!r}")
    _require(form.inplace is False or (form.inplace is True and not spec.real), "it cannot work in place")
    weighs = spec.real and spec.response is None
    _require(
        type(form.weight) is int and abs(form.weight) <= (sys.float_info.max_exp - 1 if weighs else 0),
        f"its weight is {form.weight!r}",
    )


def _check_response(spec: Spec, form: Form, values: Any) -> None:
    shape = spec.response
    if shape is None:
        _require(values is None and form.conjugate is False, "it has a response, but no shape for it")
        return
    _require(
        _is_shape(shape)
        and len(shape) == len(spec.shape)
        and all(n in (1, full) for n, full in zip(shape, spec.spectrum, strict=True)),
        f"its response's shape {shape!r} does not suit the spectrum's {spec.spectrum}",
    )
    _require(not (spec.backward or form.inplace), "a filter is neither backward nor in place")
    _require(type(form.conjugate) is bool, f"its conjugate is {form.conjugate!r}")
    nbytes = math.prod(shape) * np.dtype(_stored_dtype(spec)).itemsize
    _require(isinstance(values, bytes) and len(values) == nbytes, f"its response is not {nbytes} bytes")
