"""Reconstruct an image from a fifth of its spectrum, as a radio telescope or an MRI scanner must.

The image is sparse and nowhere negative, so it is the only such image that fits the samples. Projected
gradient descent finds it. The scanner is one plan ``A``, a transform and a mask, and each step applies
``A.H @ A`` as another. For a real transform the adjoint is not a multiple of the inverse.
"""

from types import ModuleType

import numpy as np
from common import parse, to_host
from matplotlib.figure import Figure

import fftgc

SIZE, SAMPLED, ITERATIONS = 128, 0.2, 200


def spiral_and_stars(rng: np.random.Generator) -> np.ndarray:
    image = np.zeros((SIZE, SIZE), np.float32)
    angle = np.linspace(0, 5 * np.pi, 2000)
    path = SIZE / 2 * (1 + 1j + 0.05 * angle * np.exp(1j * angle))
    image[path.imag.astype(int), path.real.astype(int)] = 1 - angle / 30
    image[tuple(rng.integers(SIZE, size=(2, 40)))] = rng.uniform(0.5, 1, 40)
    return image


def reconstruct(
    truth: np.ndarray, sampled: np.ndarray, xp: ModuleType, backend: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """The image with its unknown bins taken as zero, and the reconstruction."""
    image, mask = xp.asarray(truth), xp.asarray(sampled)
    F = fftgc.plan_rfft(image, norm="ortho", backend=backend)  # of norm 1, so a step of 1 is safe
    A = fftgc.plan_multiply(F * image, mask, backend=backend) @ F
    samples = A * image
    normal, target = A.H @ A, A.H * samples
    x = ahead = xp.zeros_like(image)
    for i in range(ITERATIONS):
        gradient = normal * ahead - target
        x, previous = xp.maximum(ahead - gradient, 0), x
        ahead = x + i / (i + 3) * (x - previous)  # Nesterov's momentum
    return to_host(xp, F.inv * samples), to_host(xp, x)


def main() -> None:
    xp, backend, output = parse(__doc__, "reconstruction.png")
    rng = np.random.default_rng(0)
    truth = spiral_and_stars(rng)
    sampled = rng.random((SIZE, SIZE // 2 + 1)) < SAMPLED
    sampled[0, 0] = True  # the total brightness
    direct, result = reconstruct(truth, sampled, xp, backend)

    figure = Figure(figsize=(10, 3.7), layout="constrained")
    images = {"Truth": truth, "Inverse of the samples": direct, f"After {ITERATIONS} iterations": result}
    for axes, (title, image) in zip(figure.subplots(1, 3), images.items(), strict=True):
        axes.imshow(image, cmap="magma", vmin=0)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(output)

    before, after = (np.linalg.norm(image - truth) / np.linalg.norm(truth) for image in (direct, result))
    print(f"relative error {before:.2f} from the inverse, {after:.1e} after iterating; wrote {output}")
    if not after < 1e-3:
        raise SystemExit("the reconstruction differs from the truth")


if __name__ == "__main__":
    main()
