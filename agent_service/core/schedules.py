"""Settings that change as a run goes on."""

from dataclasses import dataclass


@dataclass
class Clock:
    """How far a run has come, from 0 to 1. Everything that decays reads the same one."""

    progress: float = 0.0


@dataclass(frozen=True)
class Schedule:
    """A number that goes from `first` to `last` over a run."""

    clock: Clock
    first: float
    last: float
    exponential: bool = False

    def now(self) -> float:
        progress = self.clock.progress
        if self.exponential and self.first:
            return self.first * (self.last / self.first or 1e-4) ** progress
        return self.first + (self.last - self.first) * progress


def budget_scale(steps: int) -> float:
    """Scales replay's step size and epsilon. A long run can afford less of both."""
    return min(max((25_000 / steps) ** 0.2, 0.25), 1.0)
