"""Where a run's steps come from: services, a log, or live traffic."""

from abc import ABC, abstractmethod
from contextlib import closing
from pkgutil import resolve_name
from typing import Any

from agent_service.config.settings import Goal, Settings
from agent_service.core.problem import Problem
from agent_service.runs.run import Run
from agent_service.training.rollout_workers import Opener
from stepwire.client.replicas import Endpoint
from stepwire.client.service import Options
from stepwire.core.unserved import UNSERVED

_SERVED = "agent_service.sources.remote:RemoteSource"


class Source(ABC):
    def __init__(self, name: str, endpoint: Endpoint) -> None:
        self.name, self.endpoint = name, endpoint

    @abstractmethod
    def pose(self, options: Options, goal: Goal) -> tuple[dict[str, Any], Problem]:
        """The options, with the user's files read, and the problem that they make."""

    def plan_for(self, options: Options, problem: Problem, given: Settings) -> tuple[Settings, int]:
        """Refuse what cannot work. Gives the settings, and how many replicas share the sessions."""
        return given, 1

    @abstractmethod
    def openers(self, run: Run) -> dict[str, Opener]:
        """One for each replica that is there now."""

    @abstractmethod
    def score(
        self, run: Run, options: Options, episodes: int | None, seed: int | None, replica: str = ""
    ) -> dict[str, Any]: ...

    def tune(self, run: Run, replica: str) -> None:  # noqa: B027
        """Settle what can be known only by trying the learned policy."""

    def close(self) -> None:  # noqa: B027
        pass


def open_source(name: str, endpoint: Endpoint) -> closing[Source]:
    kind = resolve_name(UNSERVED[name].source if name in UNSERVED else _SERVED)
    return closing(kind(name, endpoint))
