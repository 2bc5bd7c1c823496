"""What the writers of a kernel's source share: its arguments, and indented text."""

import dataclasses
import struct
import textwrap
from collections.abc import Iterable
from typing import ClassVar, Protocol

from fftgc.contract import View

SCALE_AT, GRID_AT, _VIEWS_AT = 0, 16, 48  # in the arguments


def block(head: str, lines: Iterable[str], tail: str = "") -> str:
    return f"{head} {{\n".lstrip() + textwrap.indent("\n".join(filter(None, lines)), "    ") + f"\n}}{tail}"


def weighted(terms: Iterable[tuple[str, int | str]]) -> str:
    """The sum of each expression times its weight."""
    parts = [
        text if weight == 1 else f"{text if text.replace('.', '').isalnum() else f'({text})'} * {weight}"
        for text, weight in terms
        if weight and text != "0"
    ]
    return " + ".join(parts) or "0"


def divisor(length: int) -> tuple[int, int, int]:
    """What ``take`` needs to divide by multiplying: the length, its reciprocal and a shift."""
    shift = (length - 1).bit_length()
    return length, -(-(1 << (31 + shift)) // length), shift


class AnyGrid(Protocol):
    """The part of the arguments that depends on the number of rows."""

    FIELDS: ClassVar[str]

    @property
    def tiles(self) -> int: ...

    def with_rows(self, rows: int, planned: int) -> "AnyGrid": ...

    def packed(self) -> bytes: ...


@dataclasses.dataclass(frozen=True)
class Grid:
    """The lines of a launch, and the order of its tiles. Nothing else depends on the slowest batch axis."""

    lines: int
    width: int  # the lines of one tile
    repeats: int  # of the lines through a large factor. The tiles that share a part of it run together.
    backwards: bool

    FIELDS: ClassVar[str] = "unsigned lines, repeats, reciprocal, shift, first;\nint hop, step;"

    @property
    def tiles(self) -> int:
        return -(-self.lines // (self.width * self.repeats)) * self.repeats

    def with_rows(self, rows: int, planned: int) -> "Grid":
        """The rows are the slowest axis of the lines, and so of the repeats, if there are any."""
        return dataclasses.replace(
            self, lines=self.lines * rows // planned, repeats=max(1, self.repeats * rows // planned)
        )

    def packed(self) -> bytes:
        tiles, step = self.tiles, -1 if self.backwards else 1
        order = (tiles - 1) * self.backwards, step * tiles // self.repeats, step
        return struct.pack("5I2i4x", self.lines, *divisor(self.repeats), *order)


class Arguments:
    """The kernel's one parameter. Passes that differ only in its values share a kernel."""

    def __init__(self) -> None:
        self.views: list[View] = []
        self._numbers: dict[str, list[tuple[str, int]]] = {"Index": [], "int": [], "unsigned": []}

    def array(self, view: View) -> str:
        """The address of its first element."""
        self.views.append(view)
        return f"a.at[{len(self.views) - 1}]"

    def number(self, name: str, value: int, kind: str = "int") -> str:
        name = f"{name}{sum(map(len, self._numbers.values()))}"
        self._numbers["Index" if kind == "int" and abs(value) >= 1 << 31 else kind].append((name, value))
        return f"a.{name}"

    def declaration(self, grid: AnyGrid) -> str:
        fields = ["double scale_re, scale_im;", grid.FIELDS, f"char* at[{len(self.views)}];"]
        fields += [f"{kind} {', '.join(dict(found))};" for kind, found in self._numbers.items() if found]
        return block("struct Arguments", fields, ";")

    def position(self, view: int) -> int:
        return _VIEWS_AT + 8 * view

    def packed(self, grid: AnyGrid) -> bytes:
        """With a scale of 1, and without the addresses."""
        codes = "".join(code * len(found) for code, found in zip("qiI", self._numbers.values(), strict=True))
        values = [value for found in self._numbers.values() for _, value in found]
        return struct.pack(f"2d32s{8 * len(self.views)}x{codes}0q", 1.0, 0.0, grid.packed(), *values)
