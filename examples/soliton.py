"""A pseudo-spectral solver for the nonlinear Schrodinger equation, i u_t + u_xx / 2 + |u|^2 u = 0.

Each step turns the phase by the nonlinear term in space and by the linear one in the spectrum, as one
plan. The pulse 2 sech(x) sharpens and recovers with period pi / 2, and its closed form checks the result.
"""

from types import ModuleType

import numpy as np
from common import parse, to_host
from matplotlib.figure import Figure

import fftgc

POINTS, WIDTH = 512, 32.0
FRAMES, STEPS_PER_FRAME, DURATION = 50, 16, np.pi / 2


def exact(x: np.ndarray, t: np.ndarray | float) -> np.ndarray:
    top = 4 * np.exp(0.5j * t) * (np.cosh(3 * x) + 3 * np.exp(4j * t) * np.cosh(x))
    return top / (np.cosh(4 * x) + 4 * np.cosh(2 * x) + 3 * np.cos(4 * t))


def solve(start: np.ndarray, xp: ModuleType, backend: str | None) -> np.ndarray:
    """The solution at each frame, by Strang splitting."""
    dt = DURATION / (FRAMES * STEPS_PER_FRAME)
    k = 2 * np.pi * fftgc.fftfreq(POINTS, fs=POINTS / WIDTH)
    u = xp.array(start)
    phase = xp.ones_like(u)
    nonlinear = fftgc.plan_multiply(u, phase, backend=backend)  # holds phase, so it sees each new value
    half_linear = fftgc.plan_filter(u, np.exp(-0.25j * k**2 * dt), backend=backend)
    linear = fftgc.plan_filter(u, np.exp(-0.5j * k**2 * dt), backend=backend)
    steps = [linear @ nonlinear] * (STEPS_PER_FRAME - 1) + [half_linear @ nonlinear]
    frames = [u.copy()]
    for _ in range(FRAMES):
        half_linear(u, out=u)
        for step in steps:
            xp.exp(1j * dt * xp.abs(u) ** 2, out=phase)
            step(u, out=u)
        frames.append(u.copy())
    return to_host(xp, xp.stack(frames))


def main() -> None:
    xp, backend, output = parse(__doc__, "soliton.png")
    x = np.linspace(-WIDTH / 2, WIDTH / 2, POINTS, endpoint=False)
    t = np.linspace(0, DURATION, FRAMES + 1)
    u, wanted = solve(exact(x, 0.0), xp, backend), exact(x, t[:, None])

    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    figure.colorbar(left.pcolormesh(x, t, abs(u), cmap="magma", shading="gouraud"), label="|u|")
    left.set(xlim=(-4, 4), xlabel="x", ylabel="t", title="One period of a second-order soliton")
    for frame in (FRAMES // 2, FRAMES):
        (line,) = right.plot(x, abs(wanted[frame]), label=f"t = {t[frame]:.2f}")
        right.plot(x, abs(u[frame]), ".", color=line.get_color(), markersize=4)
    right.set(xlim=(-4, 4), xlabel="x", ylabel="|u|", title="Computed (dots) and exact (lines)")
    right.legend()
    figure.savefig(output)

    error = np.linalg.norm(u - wanted) / np.linalg.norm(wanted)
    print(f"relative error {error:.1e}, from the time step; wrote {output}")
    if not error < 1e-3:
        raise SystemExit("the result differs from the exact solution")


if __name__ == "__main__":
    main()
