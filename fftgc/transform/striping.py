"""A response that is stored as the rows in which a filter on a divided line meets it.

Row ``k`` of ``p`` has the bins ``k + p j``; see legs.py. A half spectrum has one more bin, which follows
the others of the first row. Every row is then padded to the same length.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fftgc.layout import Shape

_PADDING = 16  # elements, so that rows stay aligned to cache lines


def pitch_of(bins: int, rows: int) -> int:
    return bins // rows + _PADDING * (bins % rows)


def striped_shape(shape: Shape, rows: int) -> Shape:
    return *shape[:-1], rows, pitch_of(shape[-1], rows)


def stripe(target: Any, values: Any, copy: Callable[[Any, Any], None] = np.copyto) -> None:
    """Along the last axis, between two arrays of any one library."""
    *others, rows, _ = target.shape
    length, more = divmod(values.shape[-1], rows)
    copy(target[..., :length], values[..., : rows * length].reshape(*others, length, rows).swapaxes(-1, -2))
    if more:
        copy(target[..., 0, length : length + 1], values[..., -1:])


def striped(values: np.ndarray, rows: int) -> np.ndarray:
    stripe(target := np.zeros(striped_shape(values.shape, rows), values.dtype), values)
    return target


def unstriped(values: Any, bins: int) -> Any:
    return values.swapaxes(-1, -2).reshape(*values.shape[:-2], -1)[..., :bins]
