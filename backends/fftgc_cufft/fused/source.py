"""What the writers of a kernel's source share: its arguments, and indented text."""

import struct
import textwrap
from collections.abc import Iterable

from fftgc.contract import View

SCALE_AT = 0  # in the arguments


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

    def declaration(self) -> str:
        fields = ["double scale_re, scale_im;", f"char* at[{len(self.views)}];"]
        fields += [f"{kind} {', '.join(dict(found))};" for kind, found in self._numbers.items() if found]
        return block("struct Arguments", fields, ";")

    def position(self, view: int) -> int:
        return 16 + 8 * view

    def packed(self) -> bytes:
        """With a scale of 1, and without the addresses."""
        codes = "".join(code * len(found) for code, found in zip("qiI", self._numbers.values(), strict=True))
        values = [value for found in self._numbers.values() for _, value in found]
        return struct.pack(f"2d{8 * len(self.views)}x{codes}0q", 1.0, 0.0, *values)
