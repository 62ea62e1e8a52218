"""Scores the policy now and then, so that a run keeps its best one."""

import math
from typing import Self

from agent_service.config.defaults import step_seconds
from agent_service.core import seeds
from agent_service.core.step import Step
from agent_service.evaluation.scoring import ScoringBudget
from agent_service.runs.run import Run
from agent_service.sources.base import Source
from agent_service.training.trainer import Trainer
from stepwire.core.arrays import Batch
from stepwire.core.process import log
from stepwire.errors import StepwireError

_TIMES = 10  # in a run
_FEWEST_EPISODES, _MOST_EPISODES = 4, 20
_SHARE, _FREE_SECONDS = 0.5, 0.2  # what it may cost: a share of training's steps, or this long


class Validator:
    """A callback. It plays the same episodes each time, and they are not those of the run's score.

    A later policy is preferred, unless an earlier one beat it by more than a standard error.
    """

    def __init__(self, run: Run, source: Source) -> None:
        self._run, self._source = run, source
        self._every = run.settings.steps / _TIMES
        self._due = self._next_after(run.steps)

    @classmethod
    def of(cls, run: Run, source: Source, trainer: Trainer) -> Self | None:
        """Only for a simulation that is known to run beside another copy of itself."""
        env, settings = run.description, run.settings
        has_room = env.independent_copies or settings.copies > 1
        wanted = trainer.learner.is_noisy and run.scoring_episodes != 0 and not source.is_logged
        return (
            cls(run, source) if wanted and has_room and not (env.exclusive or env.device) else None
        )

    def __call__(self, trainer: Trainer, step: Step[Batch]) -> None:
        if trainer.curve.steps >= self._due and not trainer.done():
            self._due = self._next_after(trainer.curve.steps)
            trainer.learner.finish()  # or updates would go on off the clock
            with trainer.off_the_clock():
                self.score(trainer)

    def score(self, trainer: Trainer) -> None:
        """If it cannot be scored, the latest policy is the one that is kept."""
        policy, run = trainer.learner.policy(), self._run
        try:
            budget = self._budget(trainer)
            seed = seeds.validation(run.settings.seed)
            totals = self._source.play(run, policy, budget, seed) if budget else None
        except StepwireError as error:
            log.warning("the policy of the moment was not scored: %s", error)
            totals = None
        if totals is None:
            trainer.best = None
            return
        # A discount that nobody declared is only a means of learning the plain return.
        plain = run.description.discount is None and run.problem.discount >= 0.95
        returns = totals[0 if plain else 1]
        mean, error_bar = returns.mean(), returns.std() / math.sqrt(len(returns))
        trainer.note(score=mean)
        if mean >= trainer.score_to_beat or not trainer.best:
            trainer.best = policy
        trainer.score_to_beat = max(trainer.score_to_beat, mean - error_bar)

    def _budget(self, trainer: Trainer) -> ScoringBudget | None:
        run, curve = self._run, trainer.curve
        longest = run.description.time_limit or 10 * curve.steps // max(curve.episodes, 1)
        length = min(longest, curve.steps / max(curve.episodes, 1))
        affordable = max(_SHARE * run.settings.steps, _FREE_SECONDS / step_seconds(run.description))
        episodes = min(int(affordable / _TIMES / length), _MOST_EPISODES)
        if episodes < _FEWEST_EPISODES:
            return None
        usual = ScoringBudget.of(run, run.description, episodes)
        return ScoringBudget(episodes, usual.copies, int(min(longest, affordable / _TIMES)))

    def _next_after(self, steps: int) -> float:
        return (steps // self._every + 1) * self._every
