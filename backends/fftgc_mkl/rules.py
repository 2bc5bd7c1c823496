"""Which route runs which pass on the host."""

from fftgc.backend import Pass, Problem, Route, Rules


class MklRules(Rules):
    rank = 3

    def allows(self, step: Pass, problem: Problem) -> bool:
        if len(step.lengths) > 1:
            return step.route == "vendor" and step.op == "c2c" and step.inner == 1
        if step.route == "vendor":
            # On long columns oneMKL takes several times the array as scratch.
            return step.inner == 1 or (step.op == "c2c" and step.lengths[0] <= 4096)
        return step.route == "tiled" and step.inner > 1

    def choose(self, step: Pass, problem: Problem) -> Route | None:
        if len(step.lengths) > 1:
            return None
        return "vendor" if step.inner == 1 else "tiled"
