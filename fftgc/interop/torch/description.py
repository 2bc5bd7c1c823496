"""An operation as the arguments of ``torch.ops.fftgc.transform``: a text in JSON, and a list of sizes.

The text has the steps as in a pickle, and no shape or device, which are those of the input. Each symbolic
size stands in it as null, and is the next one in the list. Exported programs keep such texts, so every later
release must read them.
"""

import functools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from fftgc.layout import Shape
from fftgc.plans import formats
from fftgc.run.operation import Spec
from fftgc.transform.chain import Transform
from fftgc.transform.maps import Square
from fftgc.transform.step import Signal, Step, require

_VERSION = 1
_OPTIONS = "backend", "threads", "effort", "keeps_half"


def describe(spec: Spec, rows: Shape = ()) -> tuple[str, list[Any]]:
    """``rows`` are those of the operands, if any is striped."""
    sizes: list[Any] = []
    state = {
        "version": _VERSION,
        "steps": [(type(step).__name__, vars(step)) for step in spec.transform.steps],
        "complex": spec.transform.input.is_complex,
        "double": spec.transform.input.double,
        **{name: getattr(spec, name) for name in _OPTIONS},
        "rows": rows,
    }
    # JSON has no form for a symbolic size. ``append`` keeps it, and returns the None that stands in for it.
    return json.dumps(state, default=sizes.append), sizes


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> Any:
    state = json.loads(text)
    require(state["version"] == _VERSION, "this program was exported with a later fftgc; upgrade fftgc")
    return state


def rows_in(text: str) -> Sequence[int]:
    rows: Sequence[int] = _parsed(text)["rows"]
    return rows


def described(text: str, sizes: Sequence[Any], shape: Shape, device: str) -> Spec:
    state, rest = _parsed(text), iter(sizes)
    steps = [
        (name, {key: _filled(each, rest) for key, each in fields.items()}) for name, fields in state["steps"]
    ]
    is_symbolic = any(isinstance(each, torch.SymInt) for each in sizes)
    signal = Signal.of(shape, state["complex"], state["double"])
    transform = Transform(signal, tuple([_step(name, fields, is_symbolic) for name, fields in steps]))
    return Spec(transform, device, **{name: state[name] for name in _OPTIONS})


def _filled(value: Any, sizes: Iterator[Any]) -> Any:
    if isinstance(value, list):
        return tuple([_filled(each, sizes) for each in value])
    return next(sizes) if value is None else value


def _step(name: str, fields: dict[str, Any], is_symbolic: bool) -> Step:
    """It is checked as a pickle's is, before it ever runs."""
    if is_symbolic or name == Square.__name__:
        return Step.kinds[name](**fields)
    return formats.read_step(name, fields)
