"""Environment services as the source of a run's steps, and of its score."""

from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

import numpy as np

from agent_service.config.defaults import has_readings, is_cheap
from agent_service.config.settings import Goal, Settings
from agent_service.core import seeds
from agent_service.core.problem import Problem, check_same_spaces
from agent_service.core.session_env import SessionEnv, SessionLike
from agent_service.evaluation import scoring
from agent_service.evaluation.exact.comparison import compare, optimum_if_small
from agent_service.evaluation.intervals import interval
from agent_service.runs import checkpoints
from agent_service.runs.run import Run
from agent_service.sources.base import Source
from agent_service.sources.recording import Recorder
from agent_service.training.rollout_workers import Opener, Share
from agent_service.training.warm_up import warm_up
from stepwire.client.replicas import Endpoint, Replicas
from stepwire.client.service import Options, Service
from stepwire.core.arrays import Floats
from stepwire.core.process import log
from stepwire.errors import DeadlineError, UnreachableError

_TRIAL_EPISODES = 5000
_TRIAL_TEMPERATURES = 0.02, 0.05  # as shares of the span of the rewards


class RemoteSource(Source):
    def __init__(self, name: str, endpoint: Endpoint) -> None:
        super().__init__(name, endpoint)
        self.replicas = Replicas(endpoint)

    def pose(self, options: Options, goal: Goal) -> tuple[dict[str, Any], Problem]:
        """A horizon becomes the environment's time limit."""
        service = self.replicas.first()
        options = (
            service.read_files(self.name, options) if self.endpoint.reads_files else {**options}
        )
        problem = Problem.of(service.describe(self.name, options), goal)
        if problem.horizon and problem.horizon != problem.description.time_limit:
            options["time_limit"] = problem.horizon
            problem = Problem.of(service.describe(self.name, options), goal)
        return options, problem

    def plan_for(self, options: Options, problem: Problem, given: Settings) -> tuple[Settings, int]:
        services = self.replicas.present()
        for service in services.values() if len(services) > 1 or given.random_starts else ():
            with suppress(UnreachableError, DeadlineError):
                found = service.describe(self.name, _for_training(options, given))
                check_same_spaces(problem.description, found)
        return given, max(len(services), 1)

    def openers(self, run: Run) -> dict[str, Opener]:
        services = self.replicas.present()
        return {name: partial(self._open, run, service) for name, service in services.items()}

    def score(
        self, run: Run, options: Options, episodes: int | None, seed: int | None, replica: str = ""
    ) -> dict[str, Any]:
        service = self._service(replica)
        problem = Problem.of(service.describe(self.name, options), run.settings)
        score: dict[str, Any] = {}
        if episodes != 0:
            budget = scoring.ScoringBudget.of(run, problem.description, episodes)
            if problem.description.device:
                log.info("scoring on the device, for up to %d episodes", budget.episodes)
                warm_up(run)
            seed = seeds.scoring(run.settings.seed if seed is None else seed)
            with service.open(
                self.name, options, budget.copies, timeout=self.endpoint.timeout
            ) as it:
                score = scoring.score(run, it, budget, seed)
        if _saw_no_reward(run):
            score["verdict"] = "training never saw a reward, so it had nothing to learn from"
        optimum = optimum_if_small(service, self.name, options, problem)
        return score | compare(run.policy, optimum)

    def tune(self, run: Run, replica: str) -> None:
        """Where different places look alike, a policy with no chance in it can be stuck for good
        (Singh, Jaakkola and Jordan, 1994). A warmer one is kept only if it clearly scores better.
        """
        readings = has_readings(run.problem, run.settings.features) and run.policy.chances is None
        left_open = run.settings.policy_temperature is None
        if not (left_open and readings and is_cheap(run.description)):
            return
        service, policy = self._service(replica), run.policy
        budget = scoring.ScoringBudget.of(run, run.description, _TRIAL_EPISODES)

        def trial() -> Floats:
            with service.open(self.name, run.options, budget.copies) as session:
                env = SessionEnv(session, run.problem, seeds.scoring(run.settings.seed + 1))
                return scoring.play(policy, env, budget, run.description.reward_window)[0][0]

        to_beat, best = max(interval(returns := trial()) or returns), 0.0
        span = float(np.ptp(run.description.reward_levels or policy.weights))
        for policy.temperature in (span * share for share in _TRIAL_TEMPERATURES):
            if (found := trial().mean()) > to_beat:
                to_beat, best = found, policy.temperature
        policy.temperature = best
        run.settings = run.settings.model_copy(update={"policy_temperature": best})

    def close(self) -> None:
        self.replicas.close()

    def _service(self, replica: str) -> Service:
        return self.replicas.present().get(replica) or self.replicas.first()

    def _open(self, run: Run, service: Service, share: Share, stack: ExitStack) -> SessionEnv:
        options = _for_training(run.options, run.settings)
        opened = service.open(self.name, options, share.copies, timeout=self.endpoint.timeout)
        session: SessionLike = stack.enter_context(opened)
        check_same_spaces(run.description, session.description)
        if session.description.device and run.settings.record:
            session = stack.enter_context(closing(Recorder(session, run.path)))
        return SessionEnv(session, run.problem, share.seed, share.number)


def _saw_no_reward(run: Run) -> bool:
    with checkpoints.opened(run.path) as arrays:
        return bool(run.steps and "books" in arrays and arrays["books"][1] < 0)


def _for_training(options: Options, settings: Settings) -> Options:
    return {**options, "random_starts": True} if settings.random_starts else options
