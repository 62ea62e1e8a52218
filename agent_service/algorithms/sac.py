"""Soft actor-critic (Haarnoja and others, 2018): soft Q-learning for continuous actions."""

from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box
from pydantic import Field

from agent_service.core.problem import Problem
from agent_service.core.step import States
from agent_service.neural.exploration import PersistentNoise
from agent_service.neural.learner import Minibatch, NeuralLearner, on_one_core
from agent_service.neural.networks import Parameters, Tensor, features, mlp
from agent_service.neural.optimiser import Metrics
from agent_service.neural.policy import CRITICS, ActorCriticModel, MeanPolicy, gaussian
from agent_service.neural.replay_buffer import Sample
from stepwire.core.arrays import Batch


def sac_loss(
    parameters: Parameters, target: Parameters, batch: Minibatch,
    noise: Tensor, caution: Tensor, target_entropy: Tensor,
) -> tuple[Tensor, Metrics]:  # fmt: skip
    """The sum of three losses, each of which moves only its own parameters:

        critics       (Q(s, a) - G - discount * (Q'(s', a') - T * log pi(a'|s')))^2 / 2
        actor         T * log pi(a|s) - Q(s, a), where a is drawn afresh
        temperature   log T * (entropy - target entropy)

    Q' is the target network. In a target and for the actor, the two critics are joined with some
    `caution`. `noise` is standard normal, as [row, s or s', action element]. The actor
    learns from half of the rows, since it changes more slowly than the critics.
    """
    frozen = jax.lax.stop_gradient(parameters)
    temperature = jnp.exp(frozen["log_temperature"])

    x_after = features(target, batch.after)
    actions, log_probs = squashed_sample(frozen, x_after, noise[:, 1])
    soft_value = _cautious(_critics(target, x_after, actions), caution) - temperature * log_probs
    y = batch.returns + batch.discounts * soft_value
    x = features(parameters, batch.before)
    q = _critics(parameters, x, batch.actions)
    critic_loss = sum(0.5 * jnp.mean((each - y) ** 2) for each in q)

    x = jax.lax.stop_gradient(x[: len(x) // 2])
    actions, log_probs = squashed_sample(parameters, x, noise[: len(x), 0])
    value = _cautious(_critics(frozen, x, actions), caution[: len(x)])
    actor_loss = jnp.mean(temperature * log_probs - value)

    entropy = jax.lax.stop_gradient(-log_probs.mean() / actions.shape[1])
    temperature_loss = parameters["log_temperature"] * (entropy - target_entropy.mean())
    metrics = {"loss": critic_loss, "value": q[0].mean(), "entropy": entropy}
    return critic_loss + actor_loss + temperature_loss, metrics


def squashed_sample(parameters: Parameters, x: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """a = tanh(u), for a Gaussian u, and log pi(a|s) = log N(u) - log(1 - a^2)."""
    mean, log_deviation = gaussian(parameters, x)
    u = mean + jnp.exp(log_deviation) * noise
    log_normal = -0.5 * noise**2 - log_deviation - 0.5 * np.log(2 * np.pi)
    log_slope = 2 * (np.log(2) - u - jax.nn.softplus(-2 * u))
    return jnp.tanh(u), (log_normal - log_slope).sum(axis=1)


def _cautious(q: list[Tensor], caution: Tensor) -> Tensor:
    """From the critics' mean, at a `caution` of 0, to the lower of them, at 1."""
    return (q[0] + q[1] - caution * jnp.abs(q[0] - q[1])) / 2


def _critics(parameters: Parameters, x: Tensor, actions: Tensor) -> list[Tensor]:
    joined = jnp.concat([x, actions], axis=1)
    return [mlp(parameters, critic, joined)[:, 0] for critic in CRITICS]


class SAC(NeuralLearner):
    """Explores by drawing from its actor, once random actions have given it steps to learn from."""

    class Hyperparameters(NeuralLearner.Hyperparameters):
        caution: Annotated[float, Field(ge=0, le=1)] | None = None
        """How far a value goes from the mean of the two critics towards the lower. Default: 0, and
        0.5 once an episode has terminated, since overrating an action can then end one."""
        entropy: float = 0.0
        """The entropy that the actor is held to at first, for each element of an action."""
        final_entropy: float = -1.5
        """The same, at the end of the run."""

    policy_class, loss = MeanPolicy, sac_loss
    action_spaces = (Box,)
    model: ActorCriticModel

    @classmethod
    def usual_hyperparameters(cls, problem: Problem, steps: int) -> dict[str, Any]:
        """With few steps, it learns faster from each, and more of them are random."""
        scarcity = 12_000 / steps
        haste = min(max(scarcity**0.5, 1), 2)
        usual = {
            "replay_ratio": round(haste * min(max(scarcity**0.25, 1 / 8), 1), 3),
            "learning_rate": round(haste * 2e-3, 5),
            "target_rate": round(min(max(500 / steps, 0.02), 0.1), 3),
            "learning_starts": min(max(steps // 10, min(steps // 2, 1500), 1), 10_000),
        }
        if problem.has_images:
            usual |= {"batch_size": 64, "replay_ratio": round(usual["replay_ratio"] / 4, 3)}
        return super().usual_hyperparameters(problem, steps) | usual

    def __post_init__(self) -> None:
        super().__post_init__()
        self._noise = PersistentNoise((self.model.actions.size,), self.random)

    @on_one_core
    def explore(self, states: States) -> Batch:
        if not (self.has_started or self.is_warm):
            return self.model.actions.decode(self._noise.draw(states, 1.0)[1])
        x = features(self.parameters, self.model.inputs(states.observations))
        mean, log_deviation = gaussian(self.parameters, x)
        return self.model.actions.decode(np.tanh(self.random.normal(mean, np.exp(log_deviation))))

    def loss_arguments(self, sample: Sample) -> tuple[Any, ...]:
        rows, hyper = len(sample.returns), self.hyper
        noise = self.random.standard_normal((rows, 2, self.model.actions.size), np.float32)
        caution = 0.5 * self.has_terminated if hyper.caution is None else hyper.caution
        entropy = hyper.entropy + (hyper.final_entropy - hyper.entropy) * self.clock.progress
        return noise, *(np.full(rows, each, np.float32) for each in (caution, entropy))
