"""Environment services as the source of a run's steps, and of its score."""

from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

from agent_service.config.defaults import is_cheap
from agent_service.config.settings import Goal, Settings
from agent_service.core import seeds
from agent_service.core.policy import Policy
from agent_service.core.problem import Problem, check_same_spaces
from agent_service.core.session_env import SessionEnv, SessionLike
from agent_service.evaluation import scoring
from agent_service.evaluation.exact.comparison import compare, optimum_if_small, refuse_unbounded
from agent_service.evaluation.intervals import interval
from agent_service.runs import checkpoints
from agent_service.runs.run import Run
from agent_service.sources.base import Opener, SessionSpec, Source
from agent_service.sources.recording import Recorder, warm_up
from stepwire.client.replicas import Endpoint, Replicas
from stepwire.client.service import Options, Service
from stepwire.core.arrays import Floats
from stepwire.core.process import log
from stepwire.errors import DeadlineError, UnreachableError

_TRIAL_EPISODES = 5000


class RemoteSource(Source):
    def __init__(self, name: str, endpoint: Endpoint) -> None:
        super().__init__(name, endpoint)
        self.replicas = Replicas(endpoint)

    def describe(self, options: Options, goal: Goal) -> tuple[dict[str, Any], Problem]:
        """A horizon becomes the environment's time limit."""
        service = self.replicas.first()
        reads = self.endpoint.reads_files
        options = service.read_files(self.name, options) if reads else {**options}
        problem = goal.problem(service.describe(self.name, options))
        if problem.horizon and problem.horizon != problem.description.time_limit:
            options["time_limit"] = problem.horizon
            problem = goal.problem(service.describe(self.name, options))
        return options, problem

    def adjust_settings(
        self, options: Options, problem: Problem, given: Settings
    ) -> tuple[Settings, int]:
        services = self.replicas.present()
        for service in services.values() if len(services) > 1 or given.random_starts else ():
            with suppress(UnreachableError, DeadlineError):
                found = service.describe(self.name, _for_training(options, given))
                check_same_spaces(problem.description, found)
        return given, max(len(services), 1)

    def check_bounded(self, options: Options, problem: Problem) -> None:
        refuse_unbounded(self.replicas.first(), self.name, options, problem)

    def openers(self, run: Run) -> dict[str, Opener]:
        services = self.replicas.present()
        return {name: partial(self._open, run, service) for name, service in services.items()}

    def score(
        self, run: Run, options: Options, episodes: int | None, seed: int | None, replica: str = ""
    ) -> dict[str, Any]:
        service = self._service(replica)
        problem = run.settings.problem(service.describe(self.name, options))
        score: dict[str, Any] = {}
        if episodes != 0:
            budget = scoring.ScoringBudget.of(run, problem.description, episodes)
            if problem.description.device:
                log.info("scoring on the device, for up to %d episodes", budget.episodes)
                warm_up(run.problem, scoring.FirstEpisodes(run.policy, 1.0, 1, 0))
            seed = seeds.scoring(run.settings.seed if seed is None else seed)
            timeout = self.endpoint.timeout
            with service.open(self.name, options, budget.copies, timeout=timeout) as session:
                score = scoring.score(run, session, budget, seed)
        if _saw_no_reward(run):
            score["verdict"] = "training never saw a reward, so it had nothing to learn from"
        optimum = optimum_if_small(service, self.name, options, problem)
        return score | compare(run.policy, optimum)

    def time_step(self, options: Options, problem: Problem) -> float:
        description = problem.description
        if is_cheap(description) or description.device:
            return 0.0
        copies, timeout = description.copies_up_to(1), self.endpoint.timeout
        with self.replicas.first().open(self.name, options, copies, timeout=timeout) as session:
            return scoring.time_step(SessionEnv(session, problem, 0)) / copies

    def play(
        self, run: Run, policy: Policy, budget: scoring.ScoringBudget, seed: int, replica: str = ""
    ) -> Floats:
        service, timeout = self._service(replica), self.endpoint.timeout
        with service.open(self.name, run.options, budget.copies, timeout=timeout) as session:
            env = SessionEnv(session, run.problem, seed)
            return scoring.play(policy, env, budget, run.description.reward_window)[0]

    def tune(self, run: Run, replica: str) -> None:
        """A variant is kept only if it clearly scores better."""
        if not (is_cheap(run.description) and (variants := list(run.policy.variants()))):
            return
        first, seed = run.policy, seeds.scoring(run.settings.seed + 1)
        budget = scoring.ScoringBudget.of(run, run.description, _TRIAL_EPISODES)

        def trial(policy: Policy) -> Floats:
            return self.play(run, policy, budget, seed, replica)[0]

        to_beat, usual = max(interval(returns := trial(first)) or returns), run.settings
        for changes in variants:
            settings = usual.model_copy(update=changes)
            policy = type(first)(run.problem, settings, first.arrays)
            if (found := trial(policy).mean()) > to_beat:
                to_beat, run.settings, run.policy = found, settings, policy

    def close(self) -> None:
        self.replicas.close()

    def _service(self, replica: str) -> Service:
        return self.replicas.present().get(replica) or self.replicas.first()

    def _open(self, run: Run, service: Service, spec: SessionSpec, stack: ExitStack) -> SessionEnv:
        options = _for_training(run.options, run.settings)
        opened = service.open(self.name, options, spec.copies, timeout=self.endpoint.timeout)
        session: SessionLike = stack.enter_context(opened)
        check_same_spaces(run.description, session.description)
        if session.description.device and run.settings.record:
            session = stack.enter_context(closing(Recorder(session, run.path)))
        return SessionEnv(session, run.problem, spec.seed, spec.number)


def _saw_no_reward(run: Run) -> bool:
    with checkpoints.opened(run.path) as arrays:
        return bool(run.steps and "books" in arrays and arrays["books"][1] < 0)


def _for_training(options: Options, settings: Settings) -> Options:
    return {**options, "random_starts": True} if settings.random_starts else options
