"""Schedules as text."""

from fftgc.backend import Pass

OPS = {
    "c2c": "complex transform",
    "r2c": "real-to-complex transform",
    "c2r": "complex-to-real transform",
    "filter": "fused transform, multiply and inverse",
    "rfilter": "fused real transform, multiply and inverse",
    "hermitian": "make the spectrum exactly Hermitian",
    "multiply": "multiply by the response",
    "copy": "copy",
}
ROUTES = {
    "vendor": "direct vendor call",
    "tiled": "vendor call on transposed tiles",
    "kernel": "fftgc kernel",
}
_BUFFERS = {"src": "input", "dst": "output", "work": "scratch"}


def describe(step: Pass, scales: bool) -> str:
    """One line for a pass; ``scales`` says whether the call has a scale to apply."""
    words = [OPS[step.op]]
    if step.op not in ("hermitian", "multiply", "copy"):
        direction = ("backward " if step.backward else "forward ") if step.op == "c2c" else ""
        words = [f"{direction}{words[0]} of {' x '.join(map(str, step.lengths))}"]
        words += [f"batch {step.outer * step.inner}", f"stride {step.inner}", ROUTES[step.route]]
    if step.scaled and scales:
        words.append("scaled")
    return f"{', '.join(words)} ({_BUFFERS[step.src]} -> {_BUFFERS[step.dst]})"
