"""Deep Q-learning (Mnih and others, 2015), with double, dueling and n-step targets."""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from agent_service.core.problem import Problem
from agent_service.core.step import States
from agent_service.neural.exploration import PersistentNoise
from agent_service.neural.learner import Minibatch, NeuralLearner, on_one_core
from agent_service.neural.networks import Parameters, Tensor
from agent_service.neural.optimiser import Metrics
from agent_service.neural.policy import GreedyPolicy, QModel, q_values
from agent_service.neural.replay_buffer import Sample
from stepwire.core.arrays import Batch

_EXPLORING_SHARE = 0.1  # of the run, over which epsilon falls
_WARM_EPSILON, _FINAL_EPSILON = 0.05, 0.02


def dqn_loss(
    parameters: Parameters, target: Parameters, batch: Minibatch,
    allowed: Tensor, allowed_after: Tensor, action_gap: Tensor,
) -> tuple[Tensor, Metrics]:  # fmt: skip
    """Half the mean square of Q(s, a) - y, where

        y = G + discount * Q'(s', argmax Q(s', .)) - action_gap * (max Q(s, .) - Q(s, a))

    Q' is the target network (van Hasselt, Guez and Silver, 2016). The last term is advantage
    learning (Baird, 1999). The masks are [row, branch, choice], and the actions [row, branch].
    """
    branches, frozen = allowed.shape[1], jax.lax.stop_gradient
    q = q_values(parameters, batch.before, branches)
    taken, best = _at(q, batch.actions), jnp.where(allowed, q, -jnp.inf).max(axis=2).sum(axis=1)
    q_after = q_values(frozen(parameters), batch.after, branches)
    greedy = jnp.where(allowed_after, q_after, -jnp.inf).argmax(axis=2)
    bootstrap = _at(q_values(target, batch.after, branches), greedy)
    y = batch.returns + batch.discounts * bootstrap - action_gap * (best - taken)
    loss = 0.5 * jnp.mean((taken - frozen(y)) ** 2)
    return loss, {"loss": loss, "value": best.mean()}


def _at(q: Tensor, choices: Tensor) -> Tensor:
    return (q * jax.nn.one_hot(choices, q.shape[2])).sum(axis=(1, 2))


class DQN(NeuralLearner):
    """Explores epsilon-greedily, with random actions that last."""

    class Hyperparameters(NeuralLearner.Hyperparameters):
        action_gap: Annotated[float, Field(ge=0, lt=1)] = 0.5
        """The weight of advantage learning, which widens the best action's lead."""

    policy_class, loss = GreedyPolicy, dqn_loss
    optional_settings = NeuralLearner.optional_settings | {"epsilon", "final_epsilon"}
    model: QModel

    @classmethod
    def usual_hyperparameters(cls, problem: Problem, steps: int) -> dict[str, Any]:
        ratio = min(max((8000 / steps) ** 0.5, 1 / 16), 2)
        usual = {"n_step": 5, "replay_ratio": round(ratio, 3)}
        if problem.has_images:
            usual |= {"batch_size": 64, "replay_ratio": round(0.42 * ratio, 3), "n_step": 3}
        return usual | super().usual_hyperparameters(problem, steps)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._noise = PersistentNoise(self.model.actions.exists.shape, self.random)

    @on_one_core
    def explore(self, states: States) -> Batch:
        allowed = self.model.actions.allowed(states.masks, len(states))
        q = q_values(self.parameters, self.model.inputs(states.observations), allowed.shape[1])
        exploring, noise = self._noise.draw(states, self._epsilon())
        q[exploring] = noise[exploring]
        return self.model.actions.decode(np.where(allowed, q, -np.inf).argmax(axis=2))

    def loss_arguments(self, sample: Sample) -> tuple[Any, ...]:
        rows = len(sample.returns)
        masks = (
            each["mask"] if each["mask"].size else None for each in (sample.before, sample.after)
        )
        allowed = (self.model.actions.allowed(each, rows) for each in masks)
        return *allowed, np.full(rows, self.hyper.action_gap, np.float32)

    def _epsilon(self) -> float:
        first, last = self.settings.epsilon, self.settings.final_epsilon
        if last is None:
            last = _FINAL_EPSILON if first is None else first
        if first is None:
            first = _WARM_EPSILON if self.is_warm else 1.0
        return first + (last - first) * min(self.clock.progress / _EXPLORING_SHARE, 1)
