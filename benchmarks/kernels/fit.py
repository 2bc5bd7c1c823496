"""Fits the weights of the estimate to timed trials, by least squares on the logarithms of the times."""

import numpy as np
from scipy.optimize import least_squares

from benchmarks.kernels.trials import Trial
from fftgc_cufft.fused import cost, kernel
from fftgc_cufft.fused.geometry import tile_points
from fftgc_cufft.fused.task import bytes_of

_CYCLES_A_MICROSECOND = 1755  # of an H100. Another clock only scales all the estimates alike.
_LEVEL = 0.5  # an error that all the geometries of a pass share counts this much less; it changes no choice
_INERTIA = 0.03  # holds the weights that the trials say little about near their present values


class Model:
    """The arguments of ``cost.cycles`` for all the trials at once."""

    def __init__(self, trials: list[Trial]) -> None:
        rows, demands, passes = [], [], dict[object, int]()
        for step, shape, chip, microseconds in trials:
            task = kernel.task_for(step)
            blocks = kernel.kernel_for(step, shape, chip).blocks
            points = blocks * tile_points(task, shape)
            read, written = (nbytes / points for nbytes in bytes_of(step))
            demands.append(cost.demands(task, shape, chip))
            rows.append((max(1, blocks / chip.processors), read, written, len(step.maps()), microseconds))
            passes.setdefault(step, len(passes))
        self.demands = cost.Demands(*np.array(demands, float).T)
        *self.arguments, self.times = np.array(rows, float).T
        self.passes = np.array([passes[trial.step] for trial in trials])

    def estimates(self, weights: cost.Weights) -> np.ndarray:
        return np.asarray(cost.cycles(self.demands, *self.arguments, w=weights) / _CYCLES_A_MICROSECOND)

    def errors(self, weights: cost.Weights) -> np.ndarray:
        return np.asarray(np.log(self.estimates(weights) / self.times))

    def regrets(self, weights: cost.Weights) -> np.ndarray:
        """For each pass, the time of the geometry that the weights choose, over that of the fastest."""
        estimates = self.estimates(weights)
        groups = [np.flatnonzero(self.passes == each) for each in np.unique(self.passes)]
        return np.array(
            [self.times[each[estimates[each].argmin()]] / self.times[each].min() for each in groups]
        )

    def fitted(self) -> cost.Weights:
        start = np.log(cost.FITTED)

        def residuals(logs: np.ndarray) -> np.ndarray:
            errors = self.errors(cost.Weights(*np.exp(logs)))
            shared = np.bincount(self.passes, errors) / np.bincount(self.passes)
            return np.concatenate([errors - _LEVEL * shared[self.passes], _INERTIA * (logs - start)])

        return cost.Weights(*np.exp(least_squares(residuals, start, loss="soft_l1", f_scale=0.1).x))


def report(trials: list[Trial]) -> None:
    model = Model(trials)
    weights = model.fitted()
    for name, value in weights._asdict().items():
        print(f"{name}: float = {value:.3g}")
    for name, each in ("present", cost.FITTED), ("these", weights):
        error, regret = np.sqrt(np.mean(model.errors(each) ** 2)), np.exp(np.log(model.regrets(each)).mean())
        print(
            f"With {name} weights, the error is {error:.1%}, and a choice takes {regret:.3f} times the best."
        )
