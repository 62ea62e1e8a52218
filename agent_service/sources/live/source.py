"""`live`: an agent's log of its decisions in place of an environment."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from gymnasium import spaces

from agent_service.config.settings import Goal, Settings
from agent_service.core.problem import Problem
from agent_service.evaluation.intervals import interval_of
from agent_service.runs.export import Writers
from agent_service.runs.run import Run
from agent_service.sources.base import Opener, SessionSpec, Source
from agent_service.sources.live import options as live
from agent_service.sources.live.actor import LiveActor
from agent_service.sources.live.decision_log import DecisionLog, Entries
from agent_service.sources.offline import logged_env as logged
from stepwire.client.service import Options
from stepwire.core.spaces import Space
from stepwire.errors import InvalidInputError

_ENDLESS = 10**15  # steps
_IDLE_SECONDS = 0.1


class LiveSource(Source):
    is_logged = is_endless = True
    actor_class = LiveActor

    def describe(self, options: Options, goal: Goal) -> tuple[dict[str, Any], Problem]:
        given = live.Options.parse(options, "live option")
        seen: Space = spaces.Box(-np.inf, np.inf, (given.features or 1,))
        if given.states:
            seen = spaces.Discrete(given.states)
        description = logged.describe_decisions(seen, given.actions, clicks=given.clicks)
        if (problem := goal.problem(description)).objective != "discounted":
            raise InvalidInputError("each live decision stands alone, so leave out the objective")
        return dict(options), problem

    def adjust_settings(
        self, options: Options, problem: Problem, given: Settings
    ) -> tuple[Settings, int]:
        return logged.for_logged_steps(given, problem, _ENDLESS), 1

    def openers(self, run: Run) -> dict[str, Opener]:
        def open_log(spec: SessionSpec, stack: ExitStack) -> logged.LoggedEnv:
            decision_log = stack.enter_context(closing(DecisionLog(run)))
            return logged.LoggedEnv(_follow(decision_log, spec.steps), spec.copies)

        return {"the decision log": open_log}

    def score(
        self, run: Run, options: Options, episodes: int | None, seed: int | None, replica: str = ""
    ) -> dict[str, Any]:
        """What the learner's traffic has really earned, exploring included, and the baseline's."""
        sums = np.zeros((2, 3))
        for entries in _sealed(run):
            for power in range(3):
                sums[:, power] += np.bincount(entries.baseline, entries.decisions.rewards**power, 2)
        learner, baseline = (_earnings(*row) for row in sums.tolist())
        if learner:
            learner["mean_discounted_return"] = learner["mean_return"]
        return learner | ({"baseline": baseline} if baseline else {})

    @classmethod
    def own_files(cls, run: Run) -> Writers:
        return {"decisions.csv": partial(_write_decisions, run)}


def _write_decisions(run: Run, path: Path) -> None:
    """The sealed decisions, as a CSV file that `ads-log` reads."""
    with path.open("wb") as file:
        for entries in _sealed(run):
            _as_table(entries).write_csv(file, include_header=not file.tell())


def _as_table(entries: Entries) -> pl.DataFrame:
    decisions, seen = entries.decisions, entries.decisions.observations[0]
    if seen.ndim == 1:  # a kind of user is a name, not an amount
        table = pl.DataFrame({"state": seen}).select(state=pl.format("state {}", "state"))
    else:
        table = pl.DataFrame(seen, [f"feature_{k}" for k in range(seen.shape[1])], orient="row")
    masks = () if decisions.masks is None else decisions.masks
    allowed = [" ".join(map(str, np.flatnonzero(row))) for row in masks]
    return table.with_columns(
        action=decisions.actions,
        reward=decisions.rewards,
        propensity=decisions.propensities,
        allowed=pl.Series(allowed) if allowed else pl.lit(None, pl.String),
        baseline=entries.baseline.astype(np.uint8),
        decision_id=entries.ids,
        timestamp=entries.times,
    )


def _earnings(count: float, total: float, squares: float) -> dict[str, Any]:
    if not count:
        return {}
    interval = interval_of(count, total, squares)
    return {"episodes": int(count), "mean_return": total / count, "interval": interval}


def _sealed(run: Run) -> Iterator[Entries]:
    with closing(DecisionLog(run)) as decision_log:
        yield from decision_log.read(0, decision_log.seal())


def _follow(decision_log: DecisionLog, position: int) -> Iterator[logged.Decisions | None]:
    while True:
        if (sealed := decision_log.seal()) <= position:
            time.sleep(_IDLE_SECONDS)
            yield None
        for entries in decision_log.read(position, sealed):
            yield entries.decisions
        position = max(position, sealed)
