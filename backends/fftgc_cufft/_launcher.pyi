from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fftgc.contract import Execute
from fftgc_cufft.calls import Call

class VendorPlan:
    """The twin of a cuFFT plan. Nothing else may set its stream or its work area."""

    def close(self) -> None:
        """Calls on it fail from now on."""

class Launcher:
    def __init__(self, addresses: dict[str, int], failure: Callable[[str, int], Exception], /) -> None:
        """``addresses`` has those of the driver's and cuFFT's functions, by their names in C."""

    def plan(self, number: int, takes_work: bool, /) -> VendorPlan: ...
    def prepare(self, calls: Iterable[Call], /) -> Execute: ...
    def bound_call(
        self,
        twin: Any,
        job: Any,
        store: Any,
        array_type: type,
        current_stream: Callable[[int], Any],
        device: int,
        work_maker: Callable[[int], Any],
        streams: set[int],
        src: Any,
        dst: Any,
        operands: Sequence[Any],
        same_start: bool,
        in_place: bool,
        allocates: bool,
        /,
        *again: tuple[int, int],
    ) -> Callable[..., Any]:
        """See ``gpu_call`` in fftgc/run/bound.py."""
