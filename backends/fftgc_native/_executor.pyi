from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fftgc.contract import Core, Execute

L2_BYTES: int  # that one core can count on
mkl: Any  # load, version, is_intel and free_buffers; missing in a build without oneMKL's solvers

def instruction_sets() -> list[str]:
    """Those of the kernels that this processor can run, the best last."""

def threads_worth_waking(threads: int, nbytes: int, /) -> int:
    """How many of so many threads should share work on so many bytes."""

def scratch_of_threads(threads: int, each: int, /) -> int:
    """The bytes that give each thread so many, with gaps between them."""

def kernels_for(core: Core, isa: str, /) -> list[tuple[str, float]]:
    """The names of the kernels that can run a core, each with its expected trips through memory."""

def bound_call(
    twin: Any,
    job: Any,
    store: Any,
    src: Any,
    dst: Any,
    operands: Sequence[Any],
    same_start: bool,
    allocates: bool,
    large: int,
    fewest_rows: int,
    most_rows: int,
    /,
) -> Callable[..., Any]:
    """See ``Bound.compiled`` in fftgc/run/bound.py."""

class Program:
    """A stage for each core, made by the solver that the core names."""

    def __init__(self, cores: Iterable[Core], isa: str, /) -> None: ...
    def bounds(self) -> tuple[int, int, int]:
        """The least and the most bytes that the commit will hold, and what it takes besides while it runs."""

    def stage_needs(self, stage: int, backward: bool, /) -> tuple[int, int]:
        """The scratch to lend a call of that stage, and what the vendor takes by itself."""

    def commit(self) -> int:
        """Commit the descriptors and fill the tables. Returns the bytes held."""

    def routine(
        self, passes: Iterable[Any], between: int, own: int, data: int, piece: tuple[int, ...], /
    ) -> Execute:
        """The sizes are in bytes, and are those of ``Routine`` in executor/routine.h."""

    def destroy(self) -> None: ...
