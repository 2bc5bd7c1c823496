"""Writes the stages of a kernel. Each is a type with the two functions that ``run`` of tile.cuh calls."""

import math
from typing import NamedTuple

from fftgc_cufft.fused.source import block, weighted
from fftgc_cufft.fused.stages import Lane, Layout, Stage

_LONGEST = 1 << 20  # more than any index within a tile


class End(NamedTuple):
    """How the stages meet the load or the store."""

    packed: int | None  # the leg whose points are pairs of samples there
    takes_pairs: bool  # the function moves both at once
    is_riffled: bool  # a copy should take the even samples and the odd ones from the two ends of the line


class Core:
    def __init__(
        self, layout: Layout, slots: dict[str, int], rank: int, ends: tuple[End, End], signed: bool
    ) -> None:
        """With ``signed``, the direction of the transform is an argument of the launch."""
        self.layout, self.task, self.slots = layout, layout.task, slots
        self.rank, self.ends, self.signed = rank, ends, signed

    def stage(self, name: str, stage: Stage) -> str:
        halves = 1 + stage.is_paired
        rows = halves + (self._folds(stage) or stage.part is not None)
        step = self.layout.shape.threads * (self.layout.shape.cluster if stage.is_remote else 1)
        at_once = min(stage.at_once(self.task.itemsize), -(-stage.items // step))
        opens = stage.is_remote and stage.loads
        head = "static INLINE void {}(const Place& p, unsigned item, Complex (&v)[ROWS][HELD])"
        start = ["const Arguments& a = p.arguments;", *self._lanes(stage)]
        return block(
            f"struct {name}",
            [
                f"static constexpr int ITEMS = {stage.items}, AT_ONCE = {at_once};",
                f"static constexpr int HALVES = {halves}, ROWS = {rows}, HELD = {stage.held};",
                f"static constexpr bool REMOTE = {stage.is_remote:d}, OPENS = {opens:d};",
                block(
                    head.format("fetch"),
                    [*start, self._each(stage, self._fetch(stage), self._takes_bins(stage))],
                ),
                block(
                    head.format("finish"),
                    [
                        *start,
                        *self._compute(stage),
                        self._each(stage, self._put(stage), self._gives_bins(stage)),
                    ],
                ),
            ],
            ";",
        )

    def _lanes(self, stage: Stage) -> list[str]:
        """Finds a thread's lanes from its item."""
        layout, lines, bound = self.layout, [], stage.items
        for lane in stage.lanes:
            value = f"take<{lane.size}, {bound}>(item)"
            if lane.name == layout.shared:
                value = f"p.rank * {lane.size} + {value}"
            lines.append(f"const int {'first' if lane.name == stage.digit else lane.name} = {value};")
            bound //= lane.size
        named = {stage.digit, *(name for lane in stage.lanes for name in lane.digits)} | (
            {"side"} if stage.is_paired else set()
        )
        return lines + [f"const int {name} = 0;" for name in layout.sizes if name not in named]

    def _folds(self, stage: Stage) -> bool:
        return stage.is_paired and self.layout.shape.folds

    def _has_zero(self, stage: Stage) -> bool:
        """Whether a part of Rader's method handles point 0. That is the ``end`` of its first thread."""
        return stage.part is not None and (stage.part == 1 or stage.loads or stage.stores)

    def _digits(self, stage: Stage, lane: Lane, own: str = "") -> list[str]:
        """Of a lane that is a whole index. The highest digit of the Nyquist bin is one past its radix.

        ``own`` is ``low`` for the pair of folded butterflies.
        """
        layout, value, lines = self.layout, lane.name, []
        if lane.name == "pair":
            span, value = layout.bins()[stage.digit], "low"
            low = f"half ? {span - self.task.is_mirrored} - pair : pair"
            if self._folds(stage):
                low = f"pair ? ({low}) : {own or f'half * {span // 2}'}"
            lines += [f"const int low = {low};"]
            lines += [f"const int side = {'half' if self.task.is_mirrored else 0};"]
        elif stage.leg is None and self._is_riffled(stage, lane):
            value, half, last = f"riffled{lane.leg}", f"{lane.name} / 2", self._size(stage, lane) - 1
            lines += [f"const int {value} = {lane.name} % 2 ? {last} - {half} : {half};"]
        if lane.digits:
            (*lower, top), rest = lane.digits, f"rest{lane.leg}"
            unit = next(iter(lane.digits.values()))
            lines += [f"unsigned {rest} = unsigned({value}) / {unit};"]
            lines += [f"const int {name} = take<{layout.sizes[name]}, {_LONGEST}>({rest});" for name in lower]
            wrap = f" % {layout.sizes[top]}" if lane.name == "pair" else ""
            lines += [f"const int {top} = {rest}{wrap};"]
        return lines

    def _size(self, stage: Stage, lane: Lane) -> int:
        return lane.size * (stage.held if lane.name == stage.digit else 1)

    def _is_riffled(self, stage: Stage, lane: Lane) -> bool:
        return self.ends[stage.stores].is_riffled and lane is stage.lanes[0]

    def _each(self, stage: Stage, body: list[str], of_bins: bool) -> str:
        """Runs the body for each point ``z`` of the thread, with all its digits and its line."""
        step = f"first + r * {stage.lanes[-1].size}" if stage.leg is None else "r"
        point = [f"const int {stage.digit} = {step};", "Complex& z = v[half][r];"]

        def line(own: str = "") -> list[str]:
            lanes = [lane for lane in stage.lanes if lane.leg is not None]
            digits = [text for lane in lanes for text in self._digits(stage, lane, own)]
            return [*digits, "const Line line = line_of(p, near, far, side);"]

        if stage.leg is None:
            return block("EACH(half, HALVES) EACH(r, HELD)", [*point, *line(), *body])
        if stage.part is not None:
            prime = self.layout.sizes[stage.digit]
            place = "sub * HELD + r" if stage.part == 1 else f"r * {(prime - 1) // stage.held} + sub"
            point = [
                "const bool is_end = k == HELD;",
                "const int r = is_end ? 0 : k;",
                f"const int {stage.digit} = is_end && !sub ? 0 : POWERS{prime}[{place}];",
                "Complex& z = v[is_end][r];",
            ]
            count = "HELD + 1" if self._has_zero(stage) else "HELD"
            return block("EACH(half, HALVES)", [*line(), block(f"EACH(k, {count})", [*point, *body])])
        if not (of_bins and self._folds(stage)):
            return block("EACH(half, HALVES)", [*line(), block("EACH(r, HELD)", [*point, *body])])
        apart = self.layout.bins()[stage.digit] // 2
        own = f"(half + (!is_end && r < (HELD + !half) / 2) + (is_end && half)) * {apart}"
        head = "const bool is_end = k == HELD;", "const int r = is_end ? half * (HELD - 1) : k;"
        point[-1] = "Complex& z = is_end ? v[2][half] : v[half][r];"
        return block("EACH(half, HALVES) EACH(k, HELD + 1)", [*head, *point, *line(own), *body])

    def _slot(self, stage: Stage, has_bins: bool) -> str:
        layout, fixed, varying = self.layout, list[tuple[str, int]](), list[tuple[str, int]]()
        own = stage.lanes[-1].digits if stage.leg is None else {stage.digit}
        for name, stride in self.slots.items():
            digit = f"int(unsigned({name}) % {layout.local_size(name)})" if name == layout.shared else name
            (varying if name in own else fixed).append((digit, stride))
            if has_bins and stage.is_paired and name == stage.digit:
                fixed.append((f"int(low == {layout.bins()[name]})", stride))
        slot = f"Index(settled({weighted(fixed)})) + {weighted(varying)}"
        if stage.is_remote:
            return f"remote(p, {stage.digit} / {layout.local_size(stage.digit)}, {slot})"
        return f"p.tile[{slot}]"

    def _point(self, stage: Stage, leg: int, is_output: bool) -> tuple[str, int]:
        """The index in a leg of the thread's first point, and the step to its next one."""
        layout = self.layout
        for lane in stage.lanes:
            if lane.leg == leg and lane.name != "pair":
                if stage.leg is None and self._is_riffled(stage, lane):
                    return f"riffled{leg}", 0
                return ("first", lane.size) if lane.name == stage.digit else (lane.name, 0)
        if stage.is_paired and leg == stage.leg and self._is_spectrum(leg, is_output):
            return "low", layout.bins()[stage.digit]
        weights = layout.weights(leg, is_output)
        step = weights.pop(stage.digit, 0) if stage.part is None else 0
        return weighted(reversed(weights.items())), step

    def _is_spectrum(self, leg: int, is_output: bool) -> bool:
        return leg == self.layout.halved and is_output == (self.task.legs[leg].op == "r2c")

    def _indices(self, stage: Stage, is_output: bool, packed: int | None = None, sample: int = 0) -> str:
        """An ``At`` for each axis. Along that of ``packed``, it is for this sample of the pair."""
        line = "{{0, line.i{}, 0}}" if stage.digit in ("near", "far") else "{{line.i{}}}"
        indices = [line.format(axis) for axis in range(self.rank)]
        for k, leg in enumerate(self.task.legs):
            (first, hop), (step, other_step) = self._point(stage, k, is_output), leg.steps()[is_output]
            other = "line.other" if self._is_spectrum(k, is_output) else "line.stored"
            last = leg.points - 1 + self._is_spectrum(k, is_output)
            if leg.pitch and self._is_spectrum(k, is_output):  # the first row's mirror image is one bin on
                first, other = f"{first} + (line.other != line.stored)", "line.stored"
            if k == packed and self._moves_samples(stage):
                base, last = first, 2 * last + 1
                if not leg.is_whole:
                    point, hop = f"({first} + r * {hop})", 0
                    base = f"({point} / 2 * {step} + {other} * {other_step}) * 2 + {point} % 2"
            else:
                width = 2 if k == packed else 1
                base = weighted([(first, width * step), (other, 0 if leg.is_whole else width * other_step)])
                hop, last = hop * width * step, last * width
            offset = weighted([("r", hop), (str(sample), k == packed)])
            indices[leg.axis] = f"{{{base}, {offset}, {last - hop * (stage.held - 1)}}}"
        return ", ".join(indices)

    def _moves_samples(self, stage: Stage) -> bool:
        packed, walk = self.ends[stage.stores].packed, self.task.dst if stage.stores else self.task.src
        return stage.leg is None and packed is not None and self.layout.copies_samples(packed, walk)

    def _sample(self, stage: Stage, packed: int) -> str:
        """In the tile."""
        first, hop = self._point(stage, packed, False)
        return f"part({self._slot(stage, False)}, ({first} + r * {hop}) & 1)"

    def _fetch(self, stage: Stage) -> list[str]:
        if not stage.loads:
            packed = self.ends[1].packed
            if packed is not None and self._moves_samples(stage):
                return [f"z = {{{self._sample(stage, packed)}, 0}};"]
            return [f"z = {self._slot(stage, self._takes_bins(stage))};"]
        packed, takes_pairs, _ = self.ends[0]
        value = f"load(a, {self._indices(stage, False, packed)})"
        if packed is not None and not takes_pairs and not self._moves_samples(stage):
            value = f"{{{value}.re, load(a, {self._indices(stage, False, packed, 1)}).re}}"
        return [f"z = {value};"]

    def _takes_bins(self, stage: Stage) -> bool:
        """Whether a paired stage starts from the half spectrum."""
        return stage.leg is not None and (stage.is_back or self.task.legs[stage.leg].op == "c2r")

    def _gives_bins(self, stage: Stage) -> bool:
        return stage.is_paired and not (stage.turns or self._takes_bins(stage))

    def _put(self, stage: Stage) -> list[str]:
        gives_bins, conditions = self._gives_bins(stage), ["(!is_end || !sub)"] * self._has_zero(stage)
        if self._folds(stage):
            conditions += ["(!is_end || !pair)"] * gives_bins
        elif stage.is_paired and (stage.stores or not self.task.is_mirrored):
            conditions.append(self._is_distinct(stage, gives_bins))
        elif stage.stores and self.task.is_mirrored:
            conditions.append("line.distinct")
        packed, takes_pairs, _ = self.ends[stage.stores]
        if not stage.stores:
            if packed is not None and self._moves_samples(stage):
                return [f"{self._sample(stage, packed)} = z.re;"]
            return ["".join(f"if {test} " for test in conditions) + f"{self._slot(stage, gives_bins)} = z;"]
        first, second = (self._indices(stage, not self.task.turns, packed, sample) for sample in (0, 1))
        lines = [
            f"const bool wanted = {' && '.join(['line.exists', *conditions])};",
            f"store(a, wanted, scaled(a, z), {first});",
        ]
        if packed is not None and not takes_pairs and not self._moves_samples(stage):
            lines += [f"store(a, wanted, {{scaled(a, z).im, 0}}, {second});"]
        return lines

    def _is_distinct(self, stage: Stage, gives_bins: bool) -> str:
        """The first pair and the middle one are their own mirror images, but for the Nyquist bin."""
        span = self.layout.bins()[stage.digit]
        if self.task.is_mirrored:
            test, is_last = "line.distinct", f"line.other == {self.task.legs[0].others} && low == {span - 1}"
        else:
            test, is_last = f"!half || (pair > 0 && 2 * pair != {span})", "pair == 0"
        return f"({test} || (r == HELD - 1 && {is_last}))" if gives_bins else f"({test})"

    def _compute(self, stage: Stage) -> list[str]:
        lines = ["EACH(r, HELD) v[0][r].im *= sign_of(a);"] if self.signed and stage.loads else []
        lines += ["v[1][0].im *= sign_of(a);"] * (bool(lines) and self._has_zero(stage))
        if stage.leg is None:
            return lines
        points = self.task.legs[stage.leg].points

        def tangling(name: str) -> list[str]:
            leg = self.task.legs[stage.leg or 0]
            first = "pair" if leg.is_whole else f"line_of(p, near, far, 0).other + pair * {leg.others}"
            rows = "v[0], v[1], v[2]" if self._folds(stage) else "v[0], v[1]"
            return [f"{name}<{points}>({rows}, {first});"] if stage.is_paired else []

        if self._takes_bins(stage):
            return [*lines, *tangling("tangle"), self._butterflies(stage, stage.is_back)]
        lines += [self._butterflies(stage, False), *tangling("untangle")]
        if stage.turns:
            lines += [self._each(stage, [f"z = filtered(a, z, {self._indices(stage, True)});"], True)]
            lines += [*tangling("tangle"), self._butterflies(stage, True)]
        return lines

    def _butterflies(self, stage: Stage, is_back: bool) -> str:
        """The twiddle factors follow from the digits that this half of the kernel has transformed already."""
        assert stage.leg is not None
        layout, leg = self.layout, self.task.legs[stage.leg]
        leg = leg.undone() if is_back else leg
        weights = layout.weights(stage.leg, is_output=not is_back)
        earlier = dict(list(weights.items())[: list(weights).index(stage.digit)])
        is_untangled = stage.is_paired and leg.op == "r2c"
        done = leg.done * math.prod([layout.sizes[name] for name in earlier])
        index = "low" if is_untangled else weighted(reversed(earlier.items()))
        index = weighted([(index, leg.done), ("line.other", leg.done > 1)])
        roots = done * stage.held if done > 1 or is_untangled else 0
        name = "backward_butterfly" if leg.backward and not self.signed else "butterfly"
        if stage.part is not None:
            return self._rader(
                stage,
                name,
                f"root<{done * layout.sizes[stage.digit]}, 1>(({index}) * {stage.digit})" * (done > 1),
            )
        lines = [line for lane in stage.lanes if lane.name == "pair" for line in self._digits(stage, lane)]
        lines += ["const Line line = line_of(p, near, far, side);"] * (leg.done > 1)
        return block("EACH(half, HALVES)", [*lines, f"{name}<{roots}>(v[half], {index});"])

    def _rader(self, stage: Stage, name: str, twiddle: str) -> str:
        """``name`` is that of the butterflies, and ``twiddle`` the digit's own factor if it has one."""
        prime, is_backward = self.layout.sizes[stage.digit], name != "butterfly"
        if stage.part == 1:
            return f"rader_row<{prime - 1}, {is_backward:d}>(v[0], v[1][0], sub, FACTORS{prime});"
        if stage.part == 2:
            return f"{name}<{prime - 1}>(v[0], sub);"
        twiddle = f"conjugate({twiddle})" if twiddle and is_backward else twiddle
        before = [self._each(stage, [f"if (!is_end) z = z * {twiddle};"], False)] if twiddle else []
        return "\n".join([*before, f"{name}<0>(v[0], 0);"])
