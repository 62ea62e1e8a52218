"""`ads-log`: a user's click log in place of an environment. It is read here, by the client."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from agent_service.config.settings import Goal, Settings
from agent_service.core.exploration import evenly
from agent_service.core.problem import Problem
from agent_service.evaluation.off_policy import Estimator
from agent_service.runs.run import Run
from agent_service.sources.base import Opener, Source
from agent_service.sources.offline.encoding import Encoding
from agent_service.sources.offline.logged_env import Decisions, LoggedEnv, for_logged_steps
from agent_service.sources.offline.options import Options as LogOptions
from agent_service.sources.offline.table import LogTable
from stepwire.client.service import Options
from stepwire.errors import InvalidInputError

_OPTIMISTIC = "none: the policy learned from some of these rows, so its estimates are optimistic"
_MOST_VALUES = 1 << 22  # action values worked out at a time


class LogSource(Source):
    is_logged = reads_local_files = True

    def describe(self, options: Options, goal: Goal) -> tuple[dict[str, Any], Problem]:
        if self.endpoint.at or self.endpoint.image or self.endpoint.await_device:
            raise InvalidInputError("ads-log is read here, and needs no service")
        given = LogOptions.parse(options, "ads-log option")
        if given.encoding:
            encoding = Encoding.parse(given.encoding, "key")
        else:
            encoding = Encoding.of(LogTable(given.log), given.features, given.holdout)
        path = Path(given.log).expanduser().resolve()
        known = {"log": str(path), "encoding": encoding.model_dump()}
        return {**options, **known}, goal.problem(encoding.description())

    def adjust_settings(
        self, options: Options, problem: Problem, given: Settings
    ) -> tuple[Settings, int]:
        if not (rows := options["encoding"]["training_rows"]):
            raise InvalidInputError("no rows are left to learn from: lower holdout")
        return for_logged_steps(given, problem, rows), 1

    def openers(self, run: Run) -> dict[str, Opener]:
        return {"the log": lambda spec, _: LoggedEnv(_cycle(run, spec.steps), spec.copies)}

    def score(
        self, run: Run, options: Options, episodes: int | None, seed: int | None, replica: str = ""
    ) -> dict[str, Any]:
        learned, uniform = Estimator(), Estimator()
        at_once = _MOST_VALUES // run.problem.action_grid.count
        for batch in _decisions(options, held_out=True) if episodes != 0 else ():
            for first in range(0, len(batch.actions), at_once):
                _add_rows(run, batch.rows(slice(first, first + at_once)), learned, uniform)
        if not learned.rows:
            if episodes == 0 or options.get("holdout") == 0:
                return {}
            raise InvalidInputError("the log is too small to tell anything: no row is held out")
        estimates = {"learned": learned.summary(), "uniform": uniform.summary()}
        robust = estimates["learned"]["doubly_robust"]
        return {
            "rows": learned.rows,
            "episodes": learned.rows,
            "mean_return": robust["value"],
            "mean_discounted_return": robust["value"],
            "interval": robust["interval"],
            "logged": learned.logged(),
            "estimates": estimates,
            "verdict": _OPTIMISTIC if _overlaps(run.options, options) else learned.verdict(),
        }


def _overlaps(trained: Options, now: Options) -> bool:
    if "log" not in trained:
        return False
    first, second = (LogOptions.parse(each, "ads-log option") for each in (trained, now))
    return first.log == second.log and second.holdout > first.holdout


def _decisions(options: Options, *, held_out: bool) -> Iterator[Decisions]:
    given = LogOptions.parse(options, "ads-log option")
    encoding = Encoding.parse(given.encoding or {}, "key")
    return encoding.decisions(LogTable(given.log), given.holdout, held_out=held_out)


def _cycle(run: Run, steps: int) -> Iterator[Decisions]:
    """The rows from where the run left off, and from the top again if its budget is longer."""
    skip = steps % run.options["encoding"]["training_rows"]
    while True:
        batch = None
        for batch in _decisions(run.options, held_out=False):
            yield batch.rows(slice(skip, None))
            skip = max(skip - len(batch.actions), 0)
        if batch is None:
            raise InvalidInputError(f"{run.options['log']} no longer has rows to learn from")


def _add_rows(run: Run, batch: Decisions, learned: Estimator, uniform: Estimator) -> None:
    """The reward model is the run's own values, which never saw these rows."""
    policy, states = run.policy, (batch.observations, batch.masks)
    if not (probs := policy.probs(*states)):
        raise InvalidInputError("an estimate needs a policy that gives each action's probability")
    taken, q = (np.arange(len(batch.actions)), batch.actions), policy.action_values(*states)
    predicted = q.full() if q else np.zeros(probs.full().shape)
    allowed = np.isfinite(predicted) & (True if batch.masks is None else batch.masks)
    predicted = np.where(allowed, predicted, 0)
    if run.description.reward_levels:
        predicted = expit(predicted) if policy.log_odds else predicted.clip(0, 1)
    for estimator, each in (learned, probs.full()), (uniform, evenly(allowed)):
        expected = np.einsum("ij,ij->i", each, predicted)
        estimator.add(batch.rewards, each[taken] / batch.propensities, predicted[taken], expected)
