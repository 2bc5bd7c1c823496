"""The arguments that many functions share, explained once and added to each function's docstring.

A docstring explains an argument in an *entry*: the name in double backquotes, and an indented text below it.
"""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Iterable
from typing import Literal, TypeVar

Dims = int | Iterable[int] | None
Lengths = int | Iterable[int] | None
Norm = Literal["backward", "ortho", "forward"] | None
Effort = Literal["estimate", "measure"]
F = TypeVar("F", bound=Callable[..., object])

_ENTRY = re.compile(r"^``(\w+)``\n((?:    .+\n?)+)", re.M)
_PLANNER = (
    "A planner uses only the shape, dtype, layout and device of its first array, and never reads, writes\n"
    "or keeps it."
)


class Glossary:
    """A decorator that gives each argument an entry, in the signature's order: its own, or else from here."""

    def __init__(self, **texts: str) -> None:
        self.texts = texts

    def but(self, **texts: str) -> "Glossary":
        """The glossary of a family of functions in which these arguments are new, or mean something else."""
        return Glossary(**self.texts | texts)

    def __call__(self, function: F) -> F:
        signature = inspect.signature(function)
        parameters = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        # ``**unknown`` is there only to be refused, so ``help`` should not offer it.
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        if function.__doc__:  # which ``python -OO`` removes
            prose, marker, examples = inspect.cleandoc(function.__doc__).partition("\n\n>>> ")
            texts = self.texts | dict(_ENTRY.findall(prose))
            entries = "\n".join(_entry(each.name, texts[each.name]) for each in parameters)
            planner = [_PLANNER] * function.__name__.startswith("plan_")
            parts = [_ENTRY.sub("", prose).rstrip(), entries, *planner]
            function.__doc__ = "\n\n".join(parts) + marker + examples
        return function


@functools.cache
def _entry(name: str, text: str) -> str:
    return f"``{name}``\n{textwrap.indent(textwrap.fill(' '.join(text.split()), 96), '    ')}"


ARRAY = "A NumPy, CuPy, dpnp, torch or Dask array"
DIMS = "an int or an iterable of ints, negative from the end. None, the default, is all of them."

documented = Glossary(
    x=f"{ARRAY}. A result is of the same kind, on the same device.",
    dims=f"The dimensions to transform: {DIMS}",
    norm='Which direction is divided by the number of points: "backward" (the default), "forward", or '
    'with "ortho" both by its root.',
    out="Where to write the result. It has exactly the result's shape and dtype, and may overlap the input.",
    threads="The most threads to use on the host. By default, as many as the process may use, within "
    "threadpoolctl's limit and, for a tensor, torch.get_num_threads().",
    backend='"mkl", "native", "portable", "mkl_fft", "sycl" or "cufft". By default the array decides.',
    effort='"estimate" picks the fastest way by its expected cost. "measure" times the candidates once, and '
    "keeps the choice on disk.",
)

# What fftgc.numpy_fft and fftgc.scipy_fft have in common.
drop_in = documented.but(
    a=documented.texts["x"],
    n="The length to which the input is cut, or padded with zeros at its end. By default its own.",
    s="For each of axes, the length to which the input is cut, or padded with zeros at its end. By default, "
    "or where it is -1, its own.",
    axis="The axis to transform.",
    axes="The axes to transform. None is all of them, or the last len(s) if s is given.",
)
# Where their input is half of a Hermitian array, and their result is real.
FROM_HALF = {
    "n": "The result's length. The input is cut, or padded with zeros, to n // 2 + 1. By default n is "
    "2 * (m - 1) for an input of length m, so an odd length must be given.",
    "s": "The result's length along each of axes. By default the input's, but 2 * (m - 1) along the last of "
    "them, where the input has m, so an odd length must be given.",
}
