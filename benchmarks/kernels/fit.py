"""Fits the weights of the estimate to timed trials, by least squares on the logarithms of the times."""

import abc
from collections.abc import Hashable, Sequence

import numpy as np
from scipy.optimize import least_squares

from benchmarks.kernels.trials import PipelineTrial, Trial
from fftgc_cufft.fused import cost, kernel, slabs
from fftgc_cufft.fused.geometry import tile_points
from fftgc_cufft.fused.task import bytes_of

_CYCLES_A_MICROSECOND = 1755  # of an H100. Another clock only scales all the estimates alike.
_LEVEL = 0.5  # an error that all the trials of a group share counts this much less; it changes no choice
_INERTIA = 0.03  # holds the weights that the trials say little about near their present values
_FIRST_OF_PIPELINES = cost.Weights._fields.index("cache_holds")


class Model(abc.ABC):
    """Timed trials, in groups of those that do the same work."""

    names: Sequence[str]  # of the weights that it fits

    def __init__(self, trials: Sequence[Trial | PipelineTrial], groups: Sequence[Hashable]) -> None:
        numbers = {each: k for k, each in enumerate(dict.fromkeys(groups))}
        self.groups = np.array([numbers[each] for each in groups])
        self.times = np.array([trial.microseconds for trial in trials])

    @abc.abstractmethod
    def cycles(self, weights: cost.Weights) -> np.ndarray: ...

    def errors(self, weights: cost.Weights) -> np.ndarray:
        return np.asarray(np.log(self.cycles(weights) / _CYCLES_A_MICROSECOND / self.times))

    def regrets(self, weights: cost.Weights) -> np.ndarray:
        """For each group, the time of the trial that the weights choose, over that of the fastest."""
        cycles = self.cycles(weights)
        groups = [np.flatnonzero(self.groups == each) for each in np.unique(self.groups)]
        return np.array([self.times[each[cycles[each].argmin()]] / self.times[each].min() for each in groups])

    def fitted(self, present: cost.Weights) -> cost.Weights:
        start = np.log([getattr(present, name) for name in self.names])

        def weights(logs: np.ndarray) -> cost.Weights:
            return present._replace(**dict(zip(self.names, np.exp(logs), strict=True)))

        def residuals(logs: np.ndarray) -> np.ndarray:
            errors = self.errors(weights(logs))
            shared = np.bincount(self.groups, errors) / np.bincount(self.groups)
            return np.concatenate([errors - _LEVEL * shared[self.groups], _INERTIA * (logs - start)])

        return weights(least_squares(residuals, start, loss="soft_l1", f_scale=0.1).x)


class Passes(Model):
    """Holds the arguments of ``cost.cycles`` for all the trials at once."""

    names = cost.Weights._fields[:_FIRST_OF_PIPELINES]

    def __init__(self, trials: Sequence[Trial]) -> None:
        super().__init__(trials, [trial.step for trial in trials])
        rows, demands = [], []
        for step, shape, chip, _ in trials:
            task = kernel.task_for(step)
            blocks = kernel.kernel_for(step, shape, chip).blocks
            read, written = (nbytes / blocks / tile_points(task, shape) for nbytes in bytes_of(step))
            demands.append(cost.demands(task, shape, chip))
            rows.append((max(1, blocks / chip.processors), read, written, len(step.maps())))
        self.demands, self.arguments = cost.Demands(*np.array(demands, float).T), np.array(rows, float).T

    def cycles(self, weights: cost.Weights) -> np.ndarray:
        return np.asarray(cost.cycles(self.demands, *self.arguments, w=weights))


class Pipelines(Model):
    names = cost.Weights._fields[_FIRST_OF_PIPELINES:]

    def __init__(self, trials: Sequence[PipelineTrial]) -> None:
        groups = [tuple(step._replace(pipeline=None) for step in trial.passes) for trial in trials]
        super().__init__(trials, groups)
        self.flows = [slabs.Slabs(run, run[0].pipeline, chip).flow(way) for run, way, chip, _ in trials]

    def cycles(self, weights: cost.Weights) -> np.ndarray:
        return np.array([flow.cycles(weights) for flow in self.flows])


def report(trials: Sequence[Trial | PipelineTrial]) -> None:
    """The weights of pipelines build on those of single passes, so they are fitted second."""
    weights = cost.FITTED
    for kind, make in (Trial, Passes), (PipelineTrial, Pipelines):
        if not (some := [trial for trial in trials if isinstance(trial, kind)]):
            continue
        model = make(some)
        weights = model.fitted(weights)
        for name in model.names:
            print(f"{name}: float = {getattr(weights, name):.3g}")
        for name, each in ("present", cost.FITTED), ("these", weights):
            error, regret = (
                np.mean(model.errors(each) ** 2) ** 0.5,
                np.exp(np.log(model.regrets(each)).mean()),
            )
            print(
                f"With {name} weights, the error is {error:.1%}; a choice takes {regret:.3f} times the best."
            )
