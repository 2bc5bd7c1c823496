"""Turns a problem into a schedule: lowers, fuses, places and tiles it, and keeps the cheapest way."""

import contextlib
import dataclasses
import functools
import math

from fftgc.contract import OUTPUT, Core, Pass, Rules, Schedule, Side, Solver, View
from fftgc.planner import buffers, edges
from fftgc.planner.access import has_tiles
from fftgc.planner.bare import bare_schedule
from fftgc.planner.fuse import Draft, Point
from fftgc.planner.fused.lower import FusedLowering, StripingLowering
from fftgc.planner.fused.passes import fused_drafts, fused_pass
from fftgc.planner.fused.pipelines import pipelined
from fftgc.planner.lower import Lowering, Unsolvable, solve
from fftgc.planner.problem import Problem, Strategy
from fftgc.planner.ragged import in_pieces
from fftgc.planner.tiles import Tiling
from fftgc.planner.unstriping import unstriping
from fftgc.planner.whole import whole_schedule
from fftgc.transform.legs import Legs
from fftgc.transform.maps import CallScale, Convert, Source, Square, Times

BY_COST = Strategy()
_WORTH_JOINING = 1.4  # trips through memory, which a pipeline of two passes takes


def plain(rules: Rules) -> Strategy:
    """Nothing but the vendor's own calls. The others are checked against it, and fall back on it."""
    return Strategy(rules.solvers[0].name, fuse=False)


def schedule(problem: Problem, rules: Rules, strategy: Strategy = BY_COST) -> Schedule:
    found = None
    if not _may_fuse(problem, rules, strategy):
        found = whole_schedule(problem, rules, strategy) or bare_schedule(problem, rules, strategy)
    found = found or cheapest(problem, rules, strategy)
    if rules.fallback and (instead := rules.fallback(found)):
        return schedule(problem, instead, strategy)
    return in_pieces(problem, found, rules.fuser) if problem.ragged else found


def _may_fuse(problem: Problem, rules: Rules, strategy: Strategy) -> bool:
    fuser, transform = rules.fuser, problem.transform
    if fuser is None or strategy.solver is not None:
        return fuser is not None and strategy.solver == fuser.name
    elements = max([math.prod(signal.shape) for signal in transform.signals])
    return not problem.half and fuser.is_worthwhile(
        elements, len(transform.primitives.steps) == 1, problem.once
    )


@functools.lru_cache(maxsize=128)
def cheapest(problem: Problem, rules: Rules, strategy: Strategy) -> Schedule:
    if rules.caches_tiles and strategy.fuse and (parts := edges.parts(problem)):
        return edges.joined(parts, [_cheapest_whole(part.problem, rules, strategy) for part in parts])
    return _cheapest_whole(problem, rules, strategy)


def _cheapest_whole(problem: Problem, rules: Rules, strategy: Strategy) -> Schedule:
    options = []
    if _may_fuse(problem, rules, strategy):
        with contextlib.suppress(Unsolvable):
            options.append(_fused_plan(problem, rules, strategy))
            if strategy.solver is not None:
                return options[0].schedule
    with contextlib.suppress(Unsolvable):
        options.append(_Plan(problem, rules, strategy))
    several_axes = len(problem.transform.dims) > 1
    if several_axes and not strategy.split and (not options or any(each.has_tiles() for each in options)):
        with contextlib.suppress(Unsolvable):
            options.append(_Plan(problem, rules, strategy._replace(split=True)))
    return min(options or [_Plan(problem, rules, plain(rules))], key=lambda each: each.cost).schedule


def _fused_plan(problem: Problem, rules: Rules, strategy: Strategy) -> "_Plan":
    """Passes that are meant for a pipeline are chosen apart, as more and lighter ones may then be faster."""
    transform, fuser = problem.transform, rules.fuser
    assert fuser is not None
    found = _Plan(problem, rules, strategy, rules)
    least = (transform.input.nbytes + transform.output.nbytes) / 2
    if transform.nbytes <= fuser.cached_bytes or found.cost < _WORTH_JOINING * least:
        return found
    options, light = [found], dataclasses.replace(rules, fuser=fuser.in_pipelines())
    others = [strategy] * bool(transform.batch_axes) + [strategy._replace(split=True)] * (
        len(transform.dims) > 1
    )
    for each in dict.fromkeys(others):
        with contextlib.suppress(Unsolvable):
            options.append(_Plan(problem, rules, each, light))
    return min(options, key=lambda each: each.cost)


@functools.lru_cache(maxsize=128)
def best_rows(problem: Problem, rules: Rules) -> int:
    """Into how many rows the response of this filter is best striped. 0 if it is best left as it is."""
    if _may_fuse(problem, rules, BY_COST):
        with contextlib.suppress(Unsolvable):
            for step in StripingLowering(problem, rules, BY_COST).steps():
                match step:
                    case Legs([leg], [Times(factors=Source(), is_striped=True)]):
                        return int(leg.done)
    return 0


def strategies(rules: Rules) -> list[Strategy]:
    """Those worth timing besides the plain one and ``BY_COST``. Many give the same schedule."""
    return [Strategy(name, split) for name in rules.names() for split in (False, True)]


class _Plan:
    """One way to run a problem, and its cost in bytes through memory."""

    def __init__(
        self, problem: Problem, rules: Rules, strategy: Strategy, fusing: Rules | None = None
    ) -> None:
        """``fusing`` are the rules by which to choose fused passes, if it is to have any."""
        self.problem, self.rules, self.strategy = problem, rules, strategy
        self.cost, self._fused_costs = 0.0, list[float]()
        x = problem.transform.input
        if any(
            0 in signal.shape for signal in problem.transform.signals
        ):  # a sum of nothing, or padding alone
            self.schedule = Schedule((Pass(None, None, Side(View(OUTPUT, 0, *problem.dst[:3]))),))
            return
        steps = (FusedLowering if fusing else Lowering)(problem, fusing or rules, strategy).steps()
        if x.is_complex and problem.src.dtype != x.dtype:
            steps.insert(0, Convert(True, x.double))  # or a lens might look for parts that are not stored
        copies, taken = unstriping(problem, steps)
        found = fused_drafts(steps, Point(x, problem.order()))
        found, views, work_bytes = buffers.assign(problem, found, taken)
        groups = [self._passes(*each) for each in zip(found, views, views[1:], strict=False)]
        if CallScale() not in problem.transform.steps:
            self._place_scale(groups)
        passes = [self._solved(each, group) for group in [copies, *groups] for each in group]
        if problem.adds:
            passes[-1] = passes[-1]._replace(store=passes[-1].store._replace(adds=True))
        self.schedule = Schedule(tuple(passes), work_bytes)
        if fusing and rules.fuser and problem.transform.nbytes > rules.fuser.cached_bytes:
            costs = [self._fused_costs.pop(0) if step.fusion else 0 for step in passes]
            self.schedule, saved = pipelined(
                self.schedule, costs, problem.overlap, rules.fuser, rules.launch_bytes
            )
            self.cost -= saved

    def _passes(self, draft: Draft, src: View, dst: View) -> list[Pass]:
        """Those of one trip through memory."""
        if not isinstance(draft.lines, Legs):
            return list(Tiling(self.problem, self.rules, self.strategy, draft, src, dst).passes())
        fuser = self.rules.fuser
        assert fuser is not None
        step = fused_pass(self.problem, fuser.name, draft, src, dst)
        assert step.fusion is not None
        sizes = [math.prod(view.shape) * view.dtype.itemsize for view in (src, dst)]
        cost = fuser.cost(step.fusion, draft.start.after(*draft.load).order, *sizes)
        if cost is None:
            raise Unsolvable
        self._fused_costs.append(self.rules.launch_bytes + cost)
        self.cost += self._fused_costs[-1]
        return [step]

    def has_tiles(self) -> bool:
        return any(map(has_tiles, self.schedule.passes))

    def _solver(self, core: Core, group: list[Pass]) -> tuple[float, Solver]:
        workload = sum(each.core.size * math.prod(each.counts) for each in group if each.core)
        offer = solve(core, 0 if self.problem.once else workload, self.rules, self.strategy.solver)
        if offer is None:
            raise Unsolvable
        return offer

    def _place_scale(self, groups: list[list[Pass]]) -> None:
        """Give the scale to the last pass that can apply it in passing. A group is the passes of one trip."""

        def is_free(group: list[Pass]) -> bool:
            core = group[0].core
            if core is None or has_tiles(group[0]):
                return self.rules.maps_scale_freely
            if core.fusion:
                return True
            if core.op == "hermitian":
                return not core.in_place  # in place it touches only two planes
            return self._solver(core, group)[1].scales_freely

        chosen = next(filter(is_free, reversed(groups)), None)
        if chosen is None and (cores := [group for group in groups if group[0].core]):
            cores[-1][:] = [
                each._replace(core=each.core and each.core._replace(scaled=True)) for each in cores[-1]
            ]
        else:
            chosen = chosen or groups[-1]
            chosen[:] = map(_scaled, chosen)

    def _solved(self, step: Pass, group: list[Pass]) -> Pass:
        if step.fusion:
            return step
        rules, slabs = self.rules, math.prod(step.counts)
        if step.core and step.core.threads < step.threads:  # threads take a slab each, and some may get none
            useful = max(1, min(step.threads, self.problem.transform.nbytes // rules.tile_bytes))
            slabs = -(-slabs // useful) * useful
        sides = (
            [side for side in (step.load, step.store) if side and side.tile] if step.core else [step.store]
        )
        for side in sides:
            nbytes = math.prod(side.view.shape) * side.view.dtype.itemsize
            if side.tile and rules.caches_tiles:  # in a cache, zeros cost as much to write as data does
                nbytes = max(nbytes, math.prod(side.tile.shape) * side.tile.dtype.itemsize)
            trips = rules.tile_trips if side.tile and nbytes <= rules.cached_tile_bytes else 1
            self.cost += slabs * (rules.launch_bytes + nbytes * trips)
        if step.core is None:
            return step
        trips, solver = self._solver(step.core, group)
        self.cost += slabs * (rules.launch_bytes + trips * step.core.size * step.core.itemsize)
        if step.tile_bytes > rules.cached_tile_bytes:  # scratch the size of the array is worth avoiding
            self.cost += step.tile_bytes
        return step._replace(core=step.core._replace(solver=solver.name))


def _scaled(step: Pass) -> Pass:
    def scaling(side: Side) -> Side:
        maps = sorted([*side.maps, CallScale()], key=lambda each: isinstance(each, Square))
        return side._replace(maps=tuple(maps))

    if step.load and (step.core is None or step.load.tile):
        return step._replace(load=scaling(step.load))
    if step.store.tile:
        return step._replace(store=scaling(step.store))
    return step._replace(core=step.core and step.core._replace(scaled=True))
