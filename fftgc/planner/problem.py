"""What the planner is asked, and how it may be told to answer."""

from typing import NamedTuple

from fftgc.layout import Layout, Overlap, Shape
from fftgc.transform.chain import Transform
from fftgc.transform.step import Step
from fftgc.transform.views import Into, Through


class Problem(NamedTuple):
    """A transform on particular kinds of array."""

    transform: Transform
    src: Layout
    dst: Layout
    operands: tuple[Layout, ...] = ()  # one for each of the transform's sources, with that one's shape
    overlap: Overlap = "none"
    threads: int = 1
    once: bool = False  # it is for a one-shot
    apart: Shape = ()  # if the overlap is "tangled", the axes along which it can still be cut into slabs
    adds: bool = False  # to what the result holds
    ragged: bool = False  # the arrays may have any number of rows; see ragged.py
    half: bool = False  # of a one-shot whose batch size keeps changing, which is not worth a kernel

    @classmethod
    def dense(cls, transform: Transform, order: Shape | None = None, **options: object) -> "Problem":
        """On arrays without gaps, of the transform's own dtypes, with the axes of both in ``order``."""
        x, y = transform.input, transform.output
        dst = Layout.dense(*y, order if len(x.shape) == len(y.shape) else None)
        return cls(transform, Layout.dense(*x, order), dst, **options)  # type: ignore[arg-type]

    def order(self) -> Shape:
        """The input's axes in the order in which to lay out the data, from the slowest to the fastest."""
        return (self.dst if len(self.dst.shape) == len(self.src.shape) else self.src).order()

    def mirror(self) -> "Problem | None":
        """The inverse problem, if both are on dense arrays and so are worth committing together."""
        transform, order = self.transform, self.order()
        usual = self.overlap in ("none", "same") and self[:3] == self.dense(transform, order)[:3]
        if not usual or self.operands or self.adds or self.ragged or (self.once and len(transform.steps) > 1):
            return None
        try:
            return self._replace(transform=transform.inverse(), src=self.dst, dst=self.src)
        except TypeError:
            return None


class Strategy(NamedTuple):
    """Overrules the estimates of cost. Measuring tries several of these."""

    solver: str | None = None  # to use wherever it can be, and elsewhere the vendor's
    split: bool = False  # one axis at a time
    fuse: bool = True  # a multiplication with the transforms around it


def order_after(step: Step, order: Shape) -> Shape:
    """The order of the axes that come out of a primitive. New axes are the slowest."""
    if isinstance(step, Through):
        places = [-1 if origin is None else order.index(origin) for origin in step.lens.origins()]
        return tuple(sorted(range(len(places)), key=places.__getitem__))
    if isinstance(step, Into):
        origins = step.lens.origins()
        return tuple(dict.fromkeys(origin for axis in order if (origin := origins[axis]) is not None))
    return order
