"""What the threads of a block do in each stage of one geometry.

The digits of the legs are named ``a0``, ``a1``, ..., ``b0``, ... in the order of their stages. The first is
the most significant in a leg's input, and the least significant in its output. ``near``, ``far`` and ``side``
are the digits of a line's place in the tile.
"""

import math
from typing import NamedTuple

from fftgc_cufft.fused import rader
from fftgc_cufft.fused.geometry import Geometry, has_bins
from fftgc_cufft.fused.task import Task, Walk

Weights = dict[str, int]  # of the digits of one index, from the least significant
_MOST_COPIED = 16  # points that a thread of a copying stage has at a time
_IN_FLIGHT = 128  # bytes that each thread should have asked memory for, before it waits

_SCATTERED = 1 << 30  # the stride of a lane whose neighbours lie anywhere


class Lane(NamedTuple):
    """A part of the number by which a thread finds its work: one digit, or an index that has several."""

    name: str
    size: int
    digits: Weights
    stride: int  # bytes in the array from one value to the next
    leg: int | None = None  # of which it is the whole index; in a paired stage, without the stage's digit


class Stage(NamedTuple):
    leg: int | None  # None if it only copies
    digit: str  # that a thread has all values of. In a copy it has ``held`` values of this lane.
    held: int
    lanes: tuple[Lane, ...]  # the fastest first
    is_back: bool = False  # it belongs to the second half of a filter
    is_paired: bool = False  # a thread has bins ``k`` and ``-k`` of a real line
    turns: bool = False  # it transforms its digit, applies the filter and transforms back
    loads: bool = False
    stores: bool = False
    is_remote: bool = False  # its digit is shared out among the blocks of a cluster
    part: int | None = None  # of Rader's method. A thread then has only ``held`` values of the digit.

    @property
    def items(self) -> int:
        """Pieces of work: for a block, or in a remote stage for the cluster."""
        return math.prod([lane.size for lane in self.lanes])

    def at_once(self, itemsize: int) -> int:
        """The items that a thread fetches before it finishes any."""
        return max(1, _IN_FLIGHT // (itemsize * (1 + self.is_paired) * self.held)) if self.loads else 1


class Layout:
    """The digits of a geometry, and its stages."""

    def __init__(self, task: Task, shape: Geometry) -> None:
        self.task, self.shape = task, shape
        self.names = [
            [f"{'abc'[leg]}{k}" for k in range(len(each))] for leg, each in enumerate(shape.radices)
        ]
        self.sizes = {"near": shape.near, "far": shape.far, "side": 1 + task.is_mirrored}
        for names, factors in zip(self.names, shape.radices, strict=True):
            self.sizes.update(zip(names, factors, strict=True))
        waiting = [iter(names) for names in self.names]
        self.sequence = [(leg, next(waiting[leg])) for leg in shape.order]
        self.shared = self.sequence[-1 if shape.shares_last else 0][1] if shape.cluster > 1 else None
        self.halved = next((k for k, leg in enumerate(task.legs) if leg.has_half_spectrum), None)
        self.paired = None if self.halved is None else list(self.bins())[-1]
        self.has_bins = has_bins(task, shape)

    def weights(self, leg: int, is_output: bool) -> Weights:
        found, weight = {}, 1
        for name in self.names[leg] if is_output else reversed(self.names[leg]):
            found[name], weight = weight, weight * self.sizes[name]
        return found

    def bins(self) -> Weights:
        """The digits of the half spectrum."""
        assert self.halved is not None
        return self.weights(self.halved, self.task.legs[self.halved].op == "r2c")

    def bin_count(self) -> int:
        """How many of the half spectrum are needed."""
        assert self.halved is not None
        return self.task.bins or self.task.legs[self.halved].length + 1

    def pair_count(self) -> int:
        """Of butterflies with their mirror images, in one line."""
        assert self.paired is not None
        span = self.bins()[self.paired]
        return span if self.task.is_mirrored else span // 2 + (not self.shape.folds)

    def local_size(self, name: str) -> int:
        return self.sizes[name] // (self.shape.cluster if name == self.shared else 1)

    def _line_lanes(self, walk: Walk, with_side: bool) -> list[Lane]:
        strides = (
            {"near": walk.near, "far": walk.far, "side": 0}
            if with_side
            else {"near": walk.near, "far": walk.far}
        )
        return [Lane(name, self.sizes[name], {name: 1}, stride) for name, stride in strides.items()]

    def _in_memory_order(self, lanes: list[Lane]) -> tuple[Lane, ...]:
        kept = [lane for lane in lanes if lane.size > 1 or lane.leg is not None or lane.name == self.shared]
        return tuple(sorted(kept, key=lambda lane: lane.stride or math.inf))

    def _lanes(self, leg: int, digit: str, walk: Walk, is_output: bool) -> tuple[Lane, ...]:
        lanes = self._line_lanes(walk, with_side=digit != self.paired)
        for each, stride in enumerate(walk.legs):
            if each == self.halved and each != leg:
                lanes.append(Lane("bin", self.bin_count(), self.bins(), stride, each))
            elif each == self.halved and digit == self.paired:
                low = self.bins()
                del low[digit]
                lanes.append(Lane("pair", self.pair_count(), low, stride, each))
            else:
                for name, weight in self.weights(each, is_output).items():
                    size = self.sizes[name] if digit == self.shared else self.local_size(name)
                    lanes += [Lane(name, size, {name: 1}, weight * stride)] * (name != digit)
        return self._in_memory_order(lanes)

    def _copy(self, walk: Walk, is_load: bool) -> Stage:
        """A real line is copied sample by sample, if its pairs do not lie together."""
        is_output = not (is_load or self.task.turns)
        lanes = self._line_lanes(walk, with_side=False)
        for k, (leg, stride) in enumerate(zip(self.task.legs, walk.legs, strict=True)):
            size, digits = leg.length, self.weights(k, is_output)
            if k == self.halved and (leg.op == "r2c") == is_output:
                size = self.bin_count()
            elif self.copies_samples(k, walk):
                size, stride, digits = 2 * size, stride // 2, {name: 2 * w for name, w in digits.items()}
            lanes.append(Lane(f"index{k}", size, digits, stride, k))
        *faster, slowest = self._in_memory_order(lanes)
        most = _MOST_COPIED * 8 // self.task.itemsize
        held = max(n for n in range(1, most + 1) if slowest.size % n == 0)
        lanes = [*faster, slowest._replace(size=slowest.size // held)]
        return Stage(None, slowest.name, held, tuple(lanes), False, loads=is_load, stores=not is_load)

    def copies_samples(self, leg: int, walk: Walk) -> bool:
        return self.task.legs[leg].op != "c2c" and walk.scatters and walk.legs[leg] == min(walk.legs)

    def stage(self, place: int, is_back: bool = False) -> Stage:
        """Its lanes are in the order of the array's memory."""
        task, shape = self.task, self.shape
        leg, digit = self.sequence[place]
        is_first, is_last = place == 0, place == len(self.sequence) - 1
        turns = task.turns and is_last
        loads = is_first and not (is_back or shape.copies_in)
        stores = not shape.copies_out and (is_first and (is_back or turns) if task.turns else is_last)
        if loads or (is_first and not (stores or turns)):
            walk, is_output = task.src, False
        elif stores or not task.turns:
            walk, is_output = task.dst, not task.turns
        else:
            walk, is_output = task.spectrum, True
        lanes = self._lanes(leg, digit, walk, is_output)
        is_paired, is_remote = digit == self.paired, digit == self.shared
        return Stage(
            leg, digit, self.sizes[digit], lanes, is_back, is_paired, turns, loads, stores, is_remote
        )

    def _parts(self, stage: Stage) -> list[Stage]:
        """The stage itself, or the three that stand for it. Their lane ``sub`` is the column or the row."""
        if stage.leg is None or not rader.is_needed(stage.held, self.task.itemsize):
            return [stage]
        return [
            stage._replace(
                held=held,
                lanes=(*stage.lanes, Lane("sub", (stage.held - 1) // held, {}, _SCATTERED)),
                loads=stage.loads and part == 0,
                stores=stage.stores and part == 2,
                part=part,
            )
            for part, held in enumerate(rader.held(stage.held, self.task.itemsize))
        ]

    def first(self) -> Stage:
        if self.shape.copies_in:
            return self._copy(self.task.src, is_load=True)
        return self._parts(self.stage(0))[0]

    def last(self) -> Stage:
        if self.shape.copies_out:
            return self._copy(self.task.dst, is_load=False)
        turns = self.task.turns
        return self._parts(self.stage(0 if turns else len(self.sequence) - 1, is_back=turns))[-1]

    def stages(self) -> tuple[list[Stage], list[str]]:
        """With the digits in the order in which they lie in shared memory, the fastest first.

        The threads of a remote stage must find their points next to each other. A stage that touches no array
        takes its lanes in the order of shared memory.
        """
        count = len(self.sequence)
        found = [self.first()] if self.shape.copies_in else []
        found += [self.stage(place) for place in range(count)]
        found += [self.stage(place, is_back=True) for place in reversed(range(count - 1)) if self.task.turns]
        found += [self.last()] if self.shape.copies_out else []
        leading = next((stage for stage in found if stage.is_remote), found[0])
        order = [name for lane in leading.lanes for name in lane.digits]
        order += [name for name in self.sizes if name not in order]

        def arranged(stage: Stage) -> Stage:
            if stage.loads or stage.stores or stage.turns:
                return stage
            lanes = sorted(stage.lanes, key=lambda lane: min(map(order.index, lane.digits), default=0))
            return stage._replace(lanes=tuple(lanes))

        return [part for stage in found for part in self._parts(arranged(stage))], order
