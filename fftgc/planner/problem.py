"""Reduces a transform to the simplest problem with the same memory layout."""

from fftgc.backend import Problem


def simplify(problem: Problem, order: tuple[int, ...]) -> Problem:
    """Put the axes in memory ``order``, slowest first; drop those of length 1, and merge batch axes."""
    shape: list[int] = []
    dims: list[int] = []
    varies: list[bool] = []
    halved = None
    for axis in order:
        n = problem.shape[axis]
        if n == 1 and axis != problem.halved:
            continue
        varying = problem.varies is not None and problem.varies[axis]
        after_batch = bool(shape) and len(shape) - 1 not in dims
        if axis not in problem.dims and after_batch and varies[-1] == varying:
            shape[-1] *= n
            continue
        if axis == problem.halved:
            halved = len(shape)
        if axis in problem.dims:
            dims.append(len(shape))
        shape.append(n)
        varies.append(varying)
    return problem._replace(
        shape=tuple(shape or [1]),
        dims=tuple(dims),
        halved=halved,
        varies=None if problem.varies is None else tuple(varies or [False]),
    )
