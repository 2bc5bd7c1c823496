"""Byte counts as people write and read them."""

import math
import numbers
import re
import sys
from typing import NamedTuple

Size = int | float | str | None
_PATTERN = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(%|b|[kmgt]i?b?)?\s*", re.IGNORECASE)


class Amount(NamedTuple):
    """A number of bytes, or a share of a whole that may change."""

    nbytes: int = 0
    share: float = 0.0

    def of(self, whole: int) -> int:
        return self.nbytes + int(self.share * whole)


def parse(size: int | float | str, name: str, *, zero: bool = False) -> Amount:
    """Read ``size``; ``name`` says in an error where it came from."""
    advice = f'{name} must be a size such as 1048576, "512MiB", "2 GB" or "50%"; got {size!r}'
    if isinstance(size, bool) or not isinstance(size, str | numbers.Real):
        raise TypeError(advice)
    if not isinstance(size, str):
        if not 0 <= size < math.inf or int(size) > sys.float_info.max:  # the thresholds are floats
            raise ValueError(advice)
        amount = Amount(int(size))
    elif not (match := _PATTERN.fullmatch(size)):
        raise ValueError(advice)
    elif (unit := (match[2] or "b").lower()) == "%":
        amount = Amount(share=float(match[1]) / 100)
    else:
        nbytes = float(match[1]) * (1024 if "i" in unit else 1000) ** "bkmgt".index(unit[0])
        if nbytes == math.inf:
            raise ValueError(advice)
        amount = Amount(int(nbytes))
    if amount.share > 1:
        raise ValueError(f"{name} cannot be more than 100%; got {size!r}")
    if not zero and amount == Amount():
        raise ValueError(f"{name} must be at least one byte; got {size!r}")
    return amount


def show(nbytes: int) -> str:
    power = min((max(nbytes, 1).bit_length() - 1) // 10, 5)
    return f"{nbytes / 1024**power:.1f} {'KMGTP'[power - 1]}iB" if power else f"{nbytes} B"
