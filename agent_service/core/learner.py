"""The Learner interface: it explores, and learns a policy from transitions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from agent_service.core.policy import Arrays, Policy, RunSettings
from agent_service.core.problem import OBJECTIVES, Problem
from agent_service.core.ring import Ring
from agent_service.core.schedules import Clock
from agent_service.core.step import States, Step
from stepwire.core.arrays import Array, Batch
from stepwire.core.files import File
from stepwire.core.validation import Fields
from stepwire.errors import InvalidInputError, StepwireError

Files = Mapping[str, File]
"""The files that settings name, by setting."""

_ARRAY_SPACES = spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box


class DivergedError(StepwireError):
    """Learning has blown up. `last_good` is a policy from before it did, if there is one."""

    last_good: Policy | None = None


class Learner(ABC):
    """Turns steps into a `Policy`. Its class attributes declare what it can do."""

    class Hyperparameters(Fields):
        """Its own settings, as pydantic fields. Users give them as --hyper.NAME VALUE."""

    policy_class: ClassVar[type[Policy]]
    observation_spaces: ClassVar[tuple[type, ...]] = _ARRAY_SPACES
    action_spaces: ClassVar[tuple[type, ...]] = _ARRAY_SPACES
    """The kinds of space that it takes, alone or nested in Tuples and Dicts."""
    objectives: ClassVar[tuple[str, ...]] = OBJECTIVES
    off_policy: ClassVar[bool] = False
    """Whether it can learn from actions that it did not choose, as in a log or a recording."""
    sample_efficient: ClassVar[bool] = False
    """Whether it gets much from each step, so that the defaults give it fewer steps and copies."""
    replays: ClassVar[bool] = False
    """Whether it keeps its steps and learns from them again."""
    is_noisy: ClassVar[bool] = False
    """Whether its policy can get worse as it learns, so that a run should keep the best one."""
    feature_kinds: ClassVar[tuple[str, ...]] = ()
    """The values of --features that it works with."""
    optional_settings: ClassVar[frozenset[str]] = frozenset()
    """Those of `config.settings.OPTIONAL` that it reads. Any other is refused."""

    @classmethod
    def usual_hyperparameters(cls, problem: Problem, steps: int) -> dict[str, Any]:
        """The defaults that depend on the problem or on the budget."""
        return {}

    def __init__(self, problem: Problem, settings: RunSettings, files: Files) -> None:
        self.problem, self.settings, self.files = problem, settings, files
        self.hyper: Any = self.Hyperparameters.parse(settings.hyper, "hyperparameter")
        self.clock = Clock()
        """How far the run has come. The trainer moves it."""
        self.__post_init__()

    def __post_init__(self) -> None:  # noqa: B027
        """Set up whatever it keeps between steps."""

    @abstractmethod
    def explore(self, states: States) -> Batch:
        """The action that each copy takes while learning."""

    @abstractmethod
    def observe(self, step: Step[Batch]) -> None:
        """Store a batch of transitions, cheaply. The work belongs in `update`, which comes next."""

    @abstractmethod
    def update(self) -> None:
        """Learn from what has been observed."""

    @abstractmethod
    def policy(self) -> Policy:
        """What it has learned so far, with no exploration: an instance of `policy_class`."""

    def metrics(self) -> dict[str, float]:
        """Figures of the moment, such as a loss, for the run's charts."""
        return {}

    def experience(self) -> Mapping[str, Ring]:
        """Its large stores of steps. A run saves each row once, and fills them before `restore`."""
        return {}

    def state(self) -> dict[str, Array]:
        """The arrays that it needs to resume training: its own, not copies."""
        return {}

    def restore(self, arrays: Arrays) -> None:
        """Take back what `state` gave. Raise ValueError if it is unsafe to use."""
        copy_into(self.state(), arrays)

    def checkpoint(self) -> dict[str, Array]:
        """A copy of its state, with its policy's arrays."""
        arrays = dict(self.policy().arrays)
        for name, array in self.state().items():
            if name not in arrays:
                arrays[name] = array.copy()
            elif not np.array_equal(arrays[name], array, equal_nan=True):
                raise InvalidInputError(f"the learner and its policy have different {name} arrays")
        return arrays

    def load_checkpoint(self, arrays: Arrays) -> None:
        self.restore(arrays)

    def warm_start(self, policy: Policy) -> None:
        """Start from another run's policy."""
        raise InvalidInputError(f"{type(self).__name__} cannot start from another run's policy")

    def end_session(self, session: int) -> None:  # noqa: B027
        """A session was lost, so its next step does not follow on from its last."""

    def finish(self) -> None:
        """Training is over. Raise DivergedError if it diverged."""
        for name, array in self.policy().arrays.items():
            if np.isnan(array).any():
                raise DivergedError(f"learning diverged: the policy's {name} holds NaN")


def copy_into(own: Arrays, arrays: Arrays) -> None:
    """Fill each of `own` from the stored array of its name."""
    for name, array in own.items():
        stored = arrays[name]
        if stored.shape != array.shape or stored.dtype != array.dtype:
            raise ValueError(
                f"{name} is {stored.dtype} {stored.shape}, not {array.dtype} {array.shape}"
            )
        np.copyto(array, stored)
