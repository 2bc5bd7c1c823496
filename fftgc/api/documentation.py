"""The arguments that many functions share, explained once and added to each function's docstring."""

import inspect
import textwrap
from collections.abc import Callable, Iterable
from typing import Literal, TypeVar

Dims = int | Iterable[int] | None
Lengths = int | Iterable[int] | None
Norm = Literal["backward", "ortho", "forward"] | None
Effort = Literal["estimate", "measure"]
F = TypeVar("F", bound=Callable[..., object])

_ARGUMENTS = {
    "dims": "An int or an iterable of ints; None is all dimensions. A real transform halves the last one "
    "given.",
    "d": "The real length of the halved dimension.",
    "type": "1, 2, 3 or 4, as in scipy.fft.",
    "norm": 'Which direction is divided by the number of points: "backward" (the default), "forward", or '
    'with "ortho" both by its root.',
    "n": "The transform's length, to which the input is cut or padded with zeros: an int, or one for each "
    "of dims.",
    "modes": "Keep only the low frequencies, as many as a signal of this length has: an int, or one for "
    "each of dims.",
    "centered": "Index len // 2 is the origin, of the input and of the result: fftshift(fft(ifftshift(x))).",
    "out": "Where to write the result. It has exactly the result's shape and dtype, and may overlap the "
    "input.",
    "threads": "How many threads to use on the host. By default, as many as the process may use.",
    "backend": '"mkl", "native", "portable", "mkl_fft", "sycl" or "cufft". By default the array decides.',
    "effort": '"estimate" picks a schedule by its expected cost; "measure" times the candidates once, and '
    "keeps the choice in the cache folder.",
}
_PLANNER = (
    "A planner uses only the shape, dtype, layout and device of its first array, and never reads, writes or "
    "keeps it."
)


def documented(function: F) -> F:
    """Explains the shared arguments that the docstring does not mention itself."""
    text = inspect.getdoc(function) or ""
    names = [
        name
        for name in inspect.signature(function).parameters
        if name in _ARGUMENTS and f"``{name}``\n" not in text
    ]
    entries = [
        f"``{name}``\n{textwrap.indent(textwrap.fill(_ARGUMENTS[name], 96), '    ')}" for name in names
    ]
    prose, marker, examples = text.partition("\n\n>>> ")
    planner = [textwrap.fill(_PLANNER, 100)] * function.__name__.startswith("plan_")
    function.__doc__ = "\n\n".join([prose, "\n".join(entries), *planner]) + marker + examples
    return function
