"""The types that a backend implements, and the schedules that it is given.

A backend is correct if it can run a dense, unnormalised transform (a ``Core``) and move strided data (a box
of ``fftgc/toolkit/boxes.py``). It knows nothing of garbage collection, inverses or adjoints.
"""

from fftgc.contract.backends import Backend, Device, Execute, Fuser, Program, Queue, Rules, Solver
from fftgc.contract.schedules import (
    AREA_ALIGNMENT,
    COUNTERS,
    INPUT,
    OPERANDS,
    OUTPUT,
    TILE,
    WORK,
    Core,
    Factor,
    Framing,
    Fusion,
    Map,
    Op,
    Pass,
    Piece,
    Pipeline,
    Placement,
    Schedule,
    Side,
    View,
    Whole,
    aligned,
)

__all__ = [
    "AREA_ALIGNMENT",
    "COUNTERS",
    "INPUT",
    "OPERANDS",
    "OUTPUT",
    "TILE",
    "WORK",
    "Backend",
    "Core",
    "Device",
    "Execute",
    "Factor",
    "Framing",
    "Fuser",
    "Fusion",
    "Map",
    "Op",
    "Pass",
    "Piece",
    "Pipeline",
    "Placement",
    "Program",
    "Queue",
    "Rules",
    "Schedule",
    "Side",
    "Solver",
    "View",
    "Whole",
    "aligned",
]
