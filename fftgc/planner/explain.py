"""Schedules as text."""

import math

from fftgc.contract import INPUT, OUTPUT, Core, Factor, Framing, Pass, Schedule, Side, View
from fftgc.transform.legs import Leg
from fftgc.transform.maps import CallScale, Conjugate, Gather, Square, Table

OPS = {
    "c2c": "complex transform",
    "r2c": "real-to-complex transform",
    "c2r": "complex-to-real transform",
    "filter": "fused transform, multiply and inverse",
    "rfilter": "fused real transform, multiply and inverse",
    "hermitian": "make the spectrum exactly Hermitian",
    "dct": "cosine transform",
    "dst": "sine transform",
}


def describe(schedule: Schedule, scales: bool) -> list[str]:
    """One line for each pass; ``scales`` says whether the call has a scale to apply."""
    return [_pass(each, scales) for each in schedule.passes]


def _pass(step: Pass, scales: bool) -> str:
    load, core, store = step[:3]
    if load is None:
        return f"fill the {_place(store.view)} with zeros"
    if core is None:
        parts = [", ".join(_maps(load, scales) + _sum(store) or ["copy"])]
    else:
        parts = [_core(core, scales)]
        if load.tile or load.maps:
            parts.insert(0, ", ".join(["load" + " in the kernel" * bool(core.src), *_maps(load, scales)]))
        if store.tile or store.maps:
            last = "store" + " in the kernel" * bool(core.dst)
            parts.append(", ".join([*_maps(store, scales), *_sum(store), last]))
    slabs = math.prod(step.counts)
    places = f"{_place(load.view)} -> {_place(store.view)}" + f", in {slabs} slabs" * (slabs > 1)
    places += f", pipelined in {step.pipeline.slabs} slabs" if step.pipeline else ""
    return f"{'; '.join(parts)} ({places})"


def _core(core: Core, scales: bool) -> str:
    words = [OPS[core.op]]
    if core.op != "hermitian":
        direction = ("backward " if core.backward else "forward ") if core.op == "c2c" else ""
        direction = f"type {2 + core.backward} " if core.op in ("dct", "dst") else direction
        words = [f"{direction}{words[0]} of {' x '.join(map(str, core.lengths))}"]
        words += [_factor(leg) for leg in (core.fusion.legs if core.fusion else ()) if not leg.is_whole]
        words += [f"batch {core.outer * core.inner}", f"stride {core.inner}", core.solver]
    return ", ".join(words + ["scaled"] * (core.scaled and scales))


def _factor(leg: Leg) -> str:
    return f"the {'first' if leg.done == 1 else 'second'} factor of {leg.signal_length}"


def _maps(side: Side, scales: bool) -> list[str]:
    words = []
    for step in side.maps:
        if isinstance(step, Gather):
            words.append(f"gather axis {step.axis} to length {step.length}")
        elif isinstance(step, Framing):
            words.append(f"frames of {step.length} along axis {step.axis}")
        elif isinstance(step, Factor):
            what = "twiddle factors" if isinstance(step.view.buffer, Table) else "an array"
            words.append(
                f"{'divide' if step.divide else 'multiply'} by {'the conjugate of ' * step.conjugate}{what}"
            )
        elif scales or not isinstance(step, CallScale):
            words.append(
                {Conjugate: "conjugate", Square: "square the magnitude", CallScale: "scaled"}[type(step)]
            )
    return words


def _sum(store: Side) -> list[str]:
    terms = math.prod(
        [n for n, stride in zip(store.view.shape, store.view.strides, strict=True) if not stride]
    )
    return [f"sum {terms} terms"] * (terms > 1)


def _place(view: View) -> str:
    return "input" if view.buffer == INPUT else "output" if view.buffer == OUTPUT else "scratch"
