"""The stored form of a plan: plain Python values under a version number.

Pickles name ``restore`` by this module's path, so it can never move, and it must read every version.
"""

from typing import Any

import numpy as np

from fftgc.plans.operation import Spec, operation
from fftgc.plans.plan import Form, Plan
from fftgc.plans.response import Response

VERSION = 1
_SPEC = ("shape", "dims", "real", "double", "backward", "device", "backend", "threads", "effort", "response")
_FORM = ("scale", "inplace", "weight", "conjugate")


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
    if state["version"] != VERSION:
        raise ValueError(
            f"this plan was pickled in format {state['version']}, and this fftgc reads format {VERSION}; "
            "upgrade fftgc"
        )
    op = operation(Spec(**{name: state[name] for name in _SPEC}))
    response = None
    if op.spec.response is not None:
        values = np.frombuffer(state["values"], _stored_dtype(op.spec))
        response = Response.of_host(values.astype(op.complex_dtype).reshape(op.spec.response))
    form = Form(**{name: state[name] for name in _FORM}, response=response)
    return Plan._make(op, form, op.allocator.descriptor())
