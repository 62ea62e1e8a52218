"""Settings that change as a run goes on."""

from dataclasses import dataclass


@dataclass
class Clock:
    """How far a run has come, from 0 to 1. Everything that decays reads the same one."""

    progress: float = 0.0


@dataclass(frozen=True)
class Schedule:
    clock: Clock
    first: float
    last: float
    exponential: bool = False

    def now(self) -> float:
        progress = self.clock.progress
        if self.exponential and self.first:
            return self.first * (self.last / self.first or 1e-4) ** progress
        return self.first + (self.last - self.first) * progress


def boldness(steps: int) -> float:
    """A long run can afford smaller steps and less exploring, and ends more precise for it."""
    return min(max((25_000 / steps) ** 0.2, 0.25), 1.0)
