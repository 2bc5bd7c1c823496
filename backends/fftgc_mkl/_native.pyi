from collections.abc import Callable
from typing import Any

from fftgc.backend import Schedule

def load(path: str, /) -> None:
    """Load libmkl_rt and try it out, or raise ``RuntimeError``. Later calls repeat the first's outcome."""

def version() -> str:
    """oneMKL's description of itself."""

def instruction_sets() -> list[str]:
    """Those of the kernels that this processor can run, the best last."""

def numpy_entry(*expected: Any) -> Callable[[Any, Any, Any, float], Any]:
    """See ``Backend.numpy_entry``."""

def is_intel() -> bool: ...
def free_buffers() -> None:
    """Free the scratch that oneMKL keeps: now, or when the calls that are inside it have left."""

class Executor:
    """The stages of one schedule. The sizes are those of a forward call's arrays, in bytes."""

    def __init__(self, schedule: Schedule, isa: str, src: int, dst: int, response: int, /) -> None: ...
    def needs(self) -> tuple[int, int, tuple[int, int], tuple[int, int]]:
        """``least``, ``held``, ``work`` and ``transient``, as in ``Program``."""

    def algorithm(self) -> str:
        """How the kernels run the first pass, in words."""

    def commit(self) -> int:
        """Commit the descriptors and fill the tables. Returns the bytes held."""

    def destroy(self) -> None: ...
    def entry(self) -> Callable[[Any, Any, bool, float, Any, Any, Any], None]:
        """``Program.execute`` as a built-in function."""
