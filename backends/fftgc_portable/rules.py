"""What the portable backends can do: one length at a time, in any place."""

from fftgc.backend import Pass, Problem, Route, Rules


class PortableRules(Rules):
    def allows(self, step: Pass, problem: Problem) -> bool:
        return step.route == "vendor" and step.op in ("c2c", "r2c", "c2r") and len(step.lengths) == 1

    def choose(self, step: Pass, problem: Problem) -> Route | None:
        return "vendor" if self.allows(step._replace(route="vendor"), problem) else None
