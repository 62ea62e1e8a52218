"""What an algorithm is given, and what it must give back."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from agent_service.config.settings import ResolvedSettings
from agent_service.core.exploration import Exploration
from agent_service.core.problem import Problem
from agent_service.core.step import Numbers, States, Step
from agent_service.linear.linear_q import LinearQ
from agent_service.runs.checkpoints import Arrays, load_all
from stepwire.core.arrays import Array, Integers
from stepwire.core.files import File
from stepwire.numerics.randomness import RngState

_FORGETTING = 100.0  # times in a whole drift


@dataclass
class Algorithm:
    """Subclass this and write `target`. It then serves tables, tiles and linear weights alike."""

    values: LinearQ
    exploration: Exploration
    rng: RngState
    settings: ResolvedSettings
    problem: Problem
    files: Mapping[str, File]
    """The files that settings name, by setting."""
    planned: int = 0
    """The updates made from a model or from stored steps."""

    suits: ClassVar[tuple[str, ...]] = "table", "bins", "linear", "tiles"
    """The features that it works with."""
    bootstrap: ClassVar[str] = "value(s')"
    """What `--trace` calls the value that the target discounts."""
    plans: ClassVar[bool] = False
    """Whether it learns much from each step, and so is given few steps and few copies."""

    def __post_init__(self) -> None:
        """Set up whatever the algorithm keeps between steps."""

    @property
    def progress(self) -> float:
        """How far the run has come, from 0 to 1."""
        return self.exploration.schedule.clock.progress

    def select(self, states: States) -> Integers:
        """The action that each copy takes."""
        return self.exploration.choose(self.values.of(states))

    def target(self, step: Step) -> Numbers:
        """For each copy, the number that Q(state, action) should move towards."""
        raise NotImplementedError(f"{type(self).__name__} needs a target method")

    def update(self, step: Step) -> float:
        """Learn from a step, and give the mean error."""
        return self.values.move(step, self.target(step))

    def age(self, share: float) -> None:
        """The environment has drifted by this share of a whole change, so trust the past less."""
        self.values.history[:] *= math.exp(-_FORGETTING * share)

    def start_over(self) -> None:
        """The features have changed their meaning, and the weights have been set afresh."""

    def warmed(self) -> None:
        """The weights have been set to another run's, and deserve some trust."""

    def forget(self, session: int) -> None:
        """A session was lost, so its next step does not follow on from its last."""

    def state(self) -> dict[str, Array]:
        """What a checkpoint must hold, besides `values`, for learning to go on."""
        return {}

    def restore(self, arrays: Arrays) -> None:
        """Take back what `state` gave. Raise ValueError if it is unsafe to use."""
        load_all(self.state(), arrays)

    def result(self) -> dict[str, Array]:
        """The arrays that make the learned policy."""
        return {"weights": self.values.weights}
