"""Random calls of each planner, as plain data. A problem is a chain of one or more of these links."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from fftgc.cli.shapes import Dice, Shape, Storage, storage

_NORMS = (None, None, "backward", "ortho", "forward")
_MODES = ("full", "same", "valid", "causal")


class Data(NamedTuple):
    shape: Shape
    dtype: str

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    @property
    def double(self) -> bool:
        return self.dtype in ("float64", "complex128")

    def as_complex(self, is_complex: bool = True) -> "Data":
        names = ("complex64", "complex128") if is_complex else ("float32", "float64")
        return Data(self.shape, names[self.double])

    def resized(self, lengths: dict[int, int]) -> "Data":
        return Data(tuple(lengths.get(axis, n) for axis, n in enumerate(self.shape)), self.dtype)

    def halved(self, axis: int) -> "Data":
        return self.resized({axis: self.shape[axis] // 2 + 1}).as_complex()

    def __str__(self) -> str:
        return f"{self.dtype} {self.shape}"


class Link(NamedTuple):
    """``factor * plan_<function>(input, operand, **options)``, or its adjoint or inverse."""

    function: str
    input: Data
    output: Data
    options: dict[str, Any]
    operand: tuple[Data, Storage] | None = None  # a response, w, a kernel or a window
    invertible: bool = True
    form: Literal["", "H", "inv"] = ""
    factor: complex = 1.0

    @property
    def takes(self) -> Data:
        return self.output if self.form else self.input

    @property
    def gives(self) -> Data:
        return self.input if self.form else self.output

    def __str__(self) -> str:
        words = [str(self.input), *([f"{self.operand[0]} in {self.operand[1]}"] if self.operand else [])]
        words += [f"{name}={value!r}" for name, value in self.options.items()]
        call = f"{self.function}({', '.join(words)})" + f".{self.form}" * bool(self.form)
        return call if self.factor == 1 else f"({self.factor} * {call})"


def bare(x: Data, dims: Shape, backward: bool) -> Link:
    """The transform that suits the signal ``x``, or its inverse, without options."""
    if x.is_complex:
        return Link("ifft" if backward else "fft", x, x, {"dims": dims})
    if backward:
        return Link("irfft", x.halved(dims[-1]), x, {"d": x.shape[dims[-1]], "dims": dims})
    return Link("rfft", x, x.halved(dims[-1]), {"dims": dims})


def _operand(dice: Dice, shape: Shape, dtype: str) -> tuple[Data, Storage]:
    return Data(shape, dtype), storage(dice, len(shape))


def filtering(dice: Dice, x: Data, dims: Shape) -> Link:
    spectrum = bare(x, dims, False).output
    flat = {axis: 1 for axis in range(len(x.shape)) if dice.random() > (0.9 if axis in dims else 0.3)}
    return Link("filter", x, x, {"dims": dims}, _operand(dice, *spectrum.resized(flat)), invertible=False)


def _other_length(dice: Dice, n: int) -> int:
    return max(
        1, dice.choice([n, 2 * n, 3 * n // 2, n // 2, n + 1, n - 1, dice.length(n * dice.uniform(0.5, 2))])
    )


def fourier(dice: Dice, x: Data, dims: Shape) -> Link:
    """With any of the options that the function has."""
    if dice.random() < 0.2:
        x = x.as_complex()
    link = bare(x, dims, dice.random() < 0.25 and x.is_complex)
    options = link.options
    if link.function == "ifft" and dice.random() < 0.3:
        link = link._replace(function="bfft")
    elif norm := dice.choice(_NORMS):
        options["norm"] = norm
    if x.is_complex and dice.random() < 0.45:
        options["centered"] = True
    if link.function not in ("fft", "rfft"):
        return link
    lengths = tuple(x.shape[axis] for axis in dims)
    if dice.random() < 0.5:
        lengths = options["n"] = tuple(_other_length(dice, n) for n in lengths)
    if dice.random() < 0.45:
        kept = [dice.choice([n, 2 * n // 3, n // 2, n - 1, dice.between(1, n)]) for n in lengths]
        lengths = options["modes"] = tuple(max(1, m) for m in kept)
    return link._replace(output=bare(x.resized(dict(zip(dims, lengths, strict=True))), dims, False).output)


def fourier_to(dice: Dice, y: Data, dims: Shape) -> Link:
    """A transform whose result has the shape of ``y``, so that its adjoint or inverse can follow ``y``."""
    y, real = y.as_complex(), dice.random() < 0.6
    lengths = {axis: y.shape[axis] for axis in dims}
    if real:
        lengths[dims[-1]] = max(1, 2 * lengths[dims[-1]] - dice.choice([1, 2, 2]))
    options: dict[str, Any] = {"dims": dims, "norm": dice.choice(_NORMS)}
    if (name := dice.choice(["", "n", "modes"])) != "":
        options[name] = tuple(lengths.values())
        lengths = {axis: max(_other_length(dice, n), n * (name == "modes")) for axis, n in lengths.items()}
    return Link("rfft" if real else "fft", y.as_complex(not real).resized(lengths), y, options)


def cosine(dice: Dice, x: Data, dims: Shape) -> Link:
    function = dice.choice(["dct", "idct", "dst", "idst"])
    has_type_1 = "dst" in function or min(x.shape[axis] for axis in dims) > 1
    options = {
        "dims": dims,
        "type": dice.choice([1] * has_type_1 + [2, 2, 3, 4]),
        "norm": dice.choice(_NORMS),
    }
    return Link(function, x, x, options)


def _any_dtype(dice: Dice, x: Data) -> str:
    usual = [x.as_complex(False).dtype, x.dtype] * 4
    return dice.choice(
        [*usual, x.as_complex().dtype, "complex64", "float32", "bool", "int8", "int32", "int64"]
    )


def _shortened(dice: Dice, shape: list[int]) -> Shape:
    """At times without the leading 1s, which broadcasting puts back."""
    while len(shape) > 1 and shape[0] == 1 and dice.random() < 0.7:
        shape = shape[1:]
    return tuple(shape)


def multiply(dice: Dice, x: Data, dims: Shape) -> Link:
    shape = [n if dice.random() < 0.65 else 1 for n in x.shape]
    if dice.random() < 0.3:
        shape = [dice.randint(2, 5) if n == 1 else m for n, m in zip(x.shape, shape, strict=True)]
    if dice.random() < 0.15:
        shape.insert(0, dice.randint(1, 6))
    w = _operand(dice, _shortened(dice, shape), _any_dtype(dice, x))
    y = Data(np.broadcast_shapes(x.shape, w[0].shape), x.as_complex(x.is_complex or w[0].is_complex).dtype)
    return Link("multiply", x, y, {}, w, invertible=y.shape == x.shape and w[0].dtype != "bool")


def convolve(dice: Dice, x: Data, dims: Shape) -> Link:
    """A short kernel on one long axis is what overlap-save takes."""
    mode, short = dice.choice(_MODES), dice.random() < 0.6
    taps, result = [], []
    for axis, n in enumerate(x.shape):
        if axis in dims:
            m = dice.between(1, min(n, 300) if short else n if mode == "valid" else 2 * n)
            result.append({"full": n + m - 1, "valid": n - m + 1}.get(mode, n))
        else:
            m = 1 if dice.random() < 0.6 else dice.randint(2, 4) if n == 1 else n
            result.append(max(n, m))
        taps.append(m)
    trailing = min(dims) == len(taps) - len(dims)
    shape = (
        _shortened(dice, taps[: min(dims) + 1]) + tuple(taps[min(dims) + 1 :]) if trailing else tuple(taps)
    )
    kernel = _operand(dice, shape, _any_dtype(dice, x))
    y = Data(tuple(result), x.as_complex(x.is_complex or kernel[0].is_complex).dtype)
    return Link("convolve", x, y, {"dims": dims, "mode": mode}, kernel, invertible=False)


def short_time(dice: Dice, x: Data, dims: Shape) -> Link:
    dim = max(dims, key=x.shape.__getitem__)
    length = min(x.shape[dim], dice.length(dice.between(2, min(4096, x.shape[dim]))))
    hop = max(1, dice.choice([length // 4, length // 2, length, dice.randint(length // 6, length + 3)]))
    pad = dice.choice([0, 0, length // 2, dice.randint(0, length + 2)])
    n = dice.choice([length, length, max(length, _other_length(dice, length))])
    frames = (x.shape[dim] + 2 * pad - length) // hop + 1
    y = bare(Data((*x.shape[:dim], frames, n, *x.shape[dim + 1 :]), x.dtype), (dim + 1,), False).output
    window = _operand(dice, (length,), dice.choice([x.as_complex(False).dtype, "float32"]))
    return Link("stft", x, y, {"hop": hop, "dim": dim, "n": n, "pad": pad}, window)


Draw = Callable[[Dice, Data, Shape], Link]
_ANY: list[Draw] = [*[fourier, multiply] * 3, cosine, cosine, filtering, convolve, short_time]


def any_link(dice: Dice, x: Data, dims: Shape) -> Link:
    return dice.choice(_ANY)(dice, x, dims)


def _turned(dice: Dice, link: Link) -> Link:
    """One that goes the other way."""
    return link._replace(form="" if link.form else "inv" if link.invertible and dice.random() < 0.5 else "H")


def _following(dice: Dice, chain: list[Link], dims: Shape) -> Link:
    x, chance = chain[-1].gives, dice.random()
    if chance < 0.35 and (earlier := [link for link in chain if link.gives == x]):
        return _turned(dice, dice.choice(earlier))
    rank = len(x.shape)
    if max(dims) >= rank or dice.random() < 0.4:
        dims = tuple(dice.sample(range(rank), dice.randint(1, min(rank, 3))))
    if chance > 0.88:
        return _turned(dice, fourier_to(dice, x, dims))
    link = any_link(dice, x, dims)
    return _turned(dice, link) if link.input == link.output and dice.random() < 0.4 else link


def composition(dice: Dice, x: Data, dims: Shape) -> list[Link]:
    """Two to five links, the first to be applied first."""
    first = any_link(dice, x, dims)
    chain = [_turned(dice, first) if dice.random() < 0.25 else first]
    for _ in range(dice.randint(1, 4)):
        chain.append(_following(dice, chain, dims))
    return [
        link._replace(factor=any_factor(link.takes, link.gives)) if dice.random() < 0.2 else link
        for link in chain
    ]


def any_factor(x: Data, y: Data) -> complex:
    """A complex one, if a plan from ``x`` to ``y`` can take it."""
    return 0.25 - 1.5j if x.is_complex and y.is_complex else -0.375


def elements(chain: list[Link]) -> int:
    """Of the largest array that the chain has to form."""
    sizes = [math.prod(data.shape) for link in chain for data in (link.input, link.output)]
    for link in chain:
        if link.function == "convolve" and link.operand:
            taps = link.operand[0].shape
            rank = len(link.input.shape)
            lengths = {axis: link.input.shape[axis] + taps[axis - rank] for axis in link.options["dims"]}
            sizes.append(math.prod(link.output.resized(lengths).shape))
        elif "n" in link.options and "dims" in link.options:
            lengths = dict(zip(link.options["dims"], link.options["n"], strict=True))
            sizes.append(math.prod(link.input.resized(lengths).shape))
    return max(sizes)
