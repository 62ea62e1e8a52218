"""The interface of a source of steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, ClassVar, NamedTuple

from agent_service import loop
from agent_service.config.settings import Goal, Settings
from agent_service.core.policy import Policy
from agent_service.core.problem import Problem
from agent_service.evaluation.scoring import ScoringBudget
from agent_service.runs.actor import Actor
from agent_service.runs.export import Writers
from agent_service.runs.run import Run
from stepwire.client.replicas import Endpoint
from stepwire.client.service import Options
from stepwire.core.arrays import Floats
from stepwire.errors import NotReadyError


class SessionSpec(NamedTuple):
    """One session's part in a run."""

    number: int
    copies: int
    seed: int
    steps: int
    """How many the run has learned from already."""


Opener = Callable[[SessionSpec, ExitStack], loop.Environment]
"""Opens a session on one replica. The stack closes it."""


class Source(ABC):
    """Its class attributes say how it differs from the others, so that nobody tests its name."""

    is_logged: ClassVar[bool] = False
    """Its steps are decisions that were made elsewhere, so there is no service to draw or step."""
    is_endless: ClassVar[bool] = False
    """Its steps are an agent's own traffic, so a run serves from the start and never finishes."""
    reads_local_files: ClassVar[bool] = False
    actor_class: ClassVar[type[Actor]] = Actor

    def __init__(self, name: str, endpoint: Endpoint) -> None:
        self.name, self.endpoint = name, endpoint

    @abstractmethod
    def describe(self, options: Options, goal: Goal) -> tuple[dict[str, Any], Problem]:
        """The options, with the user's files read, and the problem that they make."""

    def adjust_settings(
        self, options: Options, problem: Problem, given: Settings
    ) -> tuple[Settings, int]:
        """Refuse what cannot work. Gives the settings, and how many replicas share the sessions."""
        return given, 1

    def check_bounded(self, options: Options, problem: Problem) -> None:  # noqa: B027
        """Refuse a total reward that is known to have no finite optimum."""

    @abstractmethod
    def openers(self, run: Run) -> dict[str, Opener]:
        """One for each replica that is there now."""

    def time_step(self, options: Options, problem: Problem) -> float:
        """The seconds that a step takes, if that can be found out safely and may matter, or 0."""
        return 0.0

    def play(
        self, run: Run, policy: Policy, budget: ScoringBudget, seed: int, replica: str = ""
    ) -> Floats:
        """The `FirstEpisodes.totals` of some episodes in a session of their own."""
        raise NotReadyError(f"{self.name} has no episodes to play")

    def tune(self, run: Run, replica: str) -> None:  # noqa: B027
        """Give the run whichever of its policy's `variants` scores best, if trials are cheap."""

    @abstractmethod
    def score(
        self, run: Run, options: Options, episodes: int | None, seed: int | None, replica: str = ""
    ) -> dict[str, Any]: ...

    @classmethod
    def own_files(cls, run: Run) -> Writers:
        """What `export` writes in place of the policy's tables, if anything."""
        return {}

    def close(self) -> None:  # noqa: B027
        pass
