"""Turns a problem into candidate schedules that fit a backend's rules."""

import functools
import math
from collections.abc import Callable

from fftgc.backend import Buffer, Op, Pass, Problem, Route, Rules, Schedule

Picker = Callable[[Pass], Route | None]
SWEEPS = ("multiply", "hermitian", "copy")


@functools.lru_cache(maxsize=1024)
def by_rule(problem: Problem, rules: Rules) -> Schedule:
    """The schedule that the backend's rules expect to be fastest."""
    return _Builder(problem, rules, lambda step: rules.choose(step, problem)).schedule()


def plain(problem: Problem, rules: Rules) -> Schedule:
    """The schedule with nothing but the vendor's own calls, which the others are checked against."""
    return _preferring(problem, rules, "vendor", split=False)


def candidates(problem: Problem, rules: Rules) -> tuple[Schedule, ...]:
    """Every schedule worth timing, the plain one first."""
    routes: tuple[Route, ...] = ("vendor", "tiled", "kernel")
    others = [_preferring(problem, rules, route, split) for route in routes for split in (False, True)]
    return tuple(dict.fromkeys([*others, by_rule(problem, rules)]))


def _preferring(problem: Problem, rules: Rules, route: Route, split: bool) -> Schedule:
    def pick(step: Pass) -> Route | None:
        fused = step.op in ("filter", "rfilter")
        if (split and len(step.lengths) > 1) or (fused and route == "vendor" and not split):
            return None
        options: tuple[Route, ...] = (route, "vendor", "tiled")
        return next((r for r in options if rules.allows(step._replace(route=r), problem)), None)

    return _Builder(problem, rules, pick).schedule()


class _Builder:
    def __init__(self, problem: Problem, rules: Rules, pick: Picker) -> None:
        self.problem = problem
        self.rules = rules
        self.pick = pick

    def schedule(self) -> Schedule:
        dims = list(self.problem.dims)
        if self.problem.varies is not None:
            return Schedule(self.problem, self._finish(self._filter(dims)), ())
        forward, backward = self._transforms(dims, False), self._transforms(dims, True)
        return Schedule(self.problem, self._finish(forward), self._finish(backward))

    def _span(self, op: Op, first: int, last: int, backward: bool) -> Pass:
        """A pass over the adjacent axes from ``first`` to ``last``."""
        shape = self.problem.spectrum if op in ("c2c", "filter") else self.problem.shape
        outer, inner = math.prod(shape[:first]), math.prod(shape[last + 1 :])
        return Pass(op, outer, shape[first : last + 1], inner, backward)

    def _widest(self, op: Op, last: int, pending: list[int], backward: bool) -> Pass:
        """The pass over ``last`` and as many pending axes just before it as the backend takes."""
        first = last
        while first - 1 in pending and last - first + 1 < self.rules.rank:
            first -= 1
        for start in range(first, last + 1):
            step = self._span(op, start, last, backward)
            if route := self.pick(step):
                pending[:] = [axis for axis in pending if not start <= axis <= last]
                return step._replace(route=route)
        raise AssertionError(f"{type(self.rules).__name__} has no route for {step}")

    def _transforms(self, dims: list[int], backward: bool) -> list[Pass]:
        """The real pass comes first on the way forward and last on the way back."""
        pending, steps = list(dims), []
        if self.problem.halved is not None:
            steps.append(self._widest("c2r" if backward else "r2c", self.problem.halved, pending, backward))
            if backward and self.rules.fragile_c2r:
                steps.append(steps[0]._replace(op="hermitian", route="vendor"))
        while pending:
            steps.append(self._widest("c2c", pending[-1], pending, backward))
        return steps[::-1] if backward else steps

    def _filter(self, dims: list[int]) -> list[Pass]:
        """Fuse the multiplication with the two transforms around it if the backend can."""
        problem = self.problem
        strides = _response_strides(problem)
        only_real = dims == [problem.halved]
        for axis in dims if only_real else [d for d in reversed(dims) if d != problem.halved]:
            outer = _one_stride(problem.spectrum[:axis], strides[:axis])
            inner = _one_stride(problem.spectrum[axis + 1 :], strides[axis + 1 :])
            if outer is None or inner is None:
                continue
            fused = self._span("rfilter" if only_real else "filter", axis, axis, False)
            fused = fused._replace(response=(outer, strides[axis], inner))
            if route := self.pick(fused):
                fused = fused._replace(route=route)
                if only_real:
                    return [fused]
                rest = [d for d in dims if d != axis]
                return [*self._transforms(rest, False), fused, *self._transforms(rest, True)]
        multiply = Pass("multiply", 1, problem.spectrum, 1, response=strides)
        return [*self._transforms(dims, False), multiply, *self._transforms(dims, True)]

    def _finish(self, steps: list[Pass]) -> tuple[Pass, ...]:
        """Assign buffers, and give the scale to a pass that can apply it in passing."""
        steps = steps or [Pass("copy", 1, self.problem.spectrum, 1)]
        between: Buffer = "work" if steps[-1].op == "c2r" else "dst"
        last = len(steps) - 1
        steps = [
            step._replace(src=between if i else "src", dst="dst" if i == last else between)
            for i, step in enumerate(steps)
        ]
        chosen = max(range(len(steps)), key=lambda i: (_scales_freely(steps[i]), i))
        step = steps[chosen]._replace(scaled=True)
        if step.op not in SWEEPS:
            step = step._replace(route=self.pick(step) or step.route)
        steps[chosen] = step
        return tuple(steps)


def _scales_freely(step: Pass) -> bool:
    if step.op == "hermitian":
        return step.src != step.dst  # in place it touches only two planes
    return step.route != "vendor" or step.op not in ("c2c", "r2c", "c2r")


def _response_strides(problem: Problem) -> tuple[int, ...]:
    assert problem.varies is not None
    strides, stride = [], 1
    for n, varying in zip(reversed(problem.spectrum), reversed(problem.varies), strict=True):
        strides.append(stride if varying else 0)
        stride *= n if varying else 1
    return tuple(reversed(strides))


def _one_stride(shape: tuple[int, ...], strides: tuple[int, ...]) -> int | None:
    """The stride that walks these axes as one, if the response varies along all of them or none."""
    used = [stride for n, stride in zip(shape, strides, strict=True) if n > 1]
    if not any(used):
        return 0
    return used[-1] if all(used) else None
