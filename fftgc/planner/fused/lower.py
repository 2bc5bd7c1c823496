"""Finds the transforms and the filters of a chain, and has each divided into fused passes."""

from typing import Any

from fftgc.layout import Shape
from fftgc.planner.filters import filter_middle
from fftgc.planner.fused.search import Search, Task
from fftgc.planner.lower import Lowering
from fftgc.planner.problem import order_after
from fftgc.planner.unstriping import striped_operands
from fftgc.transform.chain import Transform
from fftgc.transform.fourier import Fourier, RealFourier
from fftgc.transform.maps import Convert, Gather, Run, Source, gather
from fftgc.transform.moving import Resize
from fftgc.transform.step import Signal, Step


def _as_complex(step: RealFourier, x: Signal) -> list[Step]:
    """Through a complex transform of the same length, for a line that cannot be taken as pairs of samples."""
    axis, n, bins = step.dims[-1], step.length, step.length // 2 + 1
    if not step.backward:
        return [Convert(True, x.double), Fourier(step.dims), *Resize(axis, bins).expand(x)]
    first, paired, last = range(1), range(1, (n + 1) // 2), range((n + 1) // 2, bins)
    doubled = gather(axis, n, Run(first, first), Run(paired, paired, 2.0), Run(last, last))
    return [doubled, Fourier(step.dims, True), Convert(False, x.double)]


def _commutes(step: Step, dims: Shape) -> bool:
    """Whether it is a gather along one of these axes that may change places with the other axes' steps."""
    return isinstance(step, Gather) and step.axis in dims and not any(run.gain.imag for run in step.runs)


class FusedLowering(Lowering):
    def steps(self) -> list[Step]:
        """Maps, ``Legs``, and ``Lines`` for the lengths that are better left to the vendor."""
        chain, order = self._with_pairs_only(), self.problem.order()
        steps: list[Step] = []
        position = settled = 0  # the first so many of ``steps`` belong to an earlier transform
        while position < len(chain.steps):
            step, x = chain.steps[position], chain.signals[position]
            position += 1
            order = order_after(step, order)
            if not isinstance(step, Fourier | RealFourier):
                steps.append(step)
                continue
            before: list[Any] = []
            while len(steps) > settled and _commutes(steps[-1], step.dims):
                before.insert(0, steps.pop())
            start = chain.signals[position - 1 - len(before)]
            middle = filter_middle(chain, position - 1) if self.strategy.fuse else None
            position += 0 if middle is None else len(middle) + 1
            after: list[Any] = []
            while position < len(chain.steps) and _commutes(chain.steps[position], step.dims):
                after.append(chain.steps[position])
                position += 1
            steps += (
                Search(self, Task(start, order, tuple(before), step, x, middle, tuple(after))).best().steps
            )
            settled = len(steps)
        return steps

    def takes(self, length: int, x: Signal, rank: int) -> bool:
        assert self.rules.fuser is not None
        return self.rules.fuser.takes(length, x.double, self.is_sparing(rank))

    def is_sparing(self, rank: int) -> bool:
        """One-shots along one axis come in every length, and must share a few kernels."""
        return self.problem.once and rank == 1 and self.strategy.solver is None

    def rows(self, source: Source) -> int | None:
        layout = striped_operands(self.problem).get(source)
        return layout.shape[-2] if layout else 0

    def _with_pairs_only(self) -> Transform:
        """The primitives, with no real transform left but those that legs can be made of."""
        chain = self.chain
        steps: list[Step] = []
        for step, x in chain:
            if isinstance(step, RealFourier) and not (
                step.length % 2 == 0 and step.length > 2 and self.takes(step.length // 2, x, len(step.dims))
            ):
                steps += _as_complex(step, x)
            else:
                steps.append(step)
        return Transform(chain.input, tuple(steps))


class StripingLowering(FusedLowering):
    """For a response that has yet to be stored, and so can be striped in any way."""

    def rows(self, source: Source) -> int | None:
        return None
